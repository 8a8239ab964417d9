// Scripted agents are asked to give a customer a last name, while an editor corrects the same customer's address.
import { type CheerioAPI, load } from 'cheerio';
import { CookieJar } from 'tough-cookie';
import { playAll } from '../overwriting.ts';

interface Page {
  url: string;
  $: CheerioAPI;
}

async function open(jar: CookieJar, url: string, form?: URLSearchParams): Promise<Page> {
  const headers = { cookie: await jar.getCookieString(url), origin: new URL(url).origin };
  const response = await fetch(url, { method: form ? 'POST' : 'GET', body: form, headers, redirect: 'manual' });
  for (const cookie of response.headers.getSetCookie()) await jar.setCookie(cookie, url);
  const [html, location] = [await response.text(), response.headers.get('location')];
  if (response.status >= 400) throw new Error(`${url} answered ${response.status}`);
  return location ? open(jar, new URL(location, url).href) : { url, $: load(html) };
}

function submit(jar: CookieJar, { url, $ }: Page, typed: Record<string, string>): Promise<Page> {
  const form = new URLSearchParams($('#content form').serialize());
  for (const [name, value] of Object.entries(typed)) form.set(name, value);
  return open(jar, url, form);
}

await playAll({
  example: 'django',
  record: { site: 'office', collection: 'auth_user', id: 3 },
  async agent({ sites }, lastName, isCareful) {
    const jar = new CookieJar();
    await submit(jar, await open(jar, `${sites.office}admin/`), { username: 'agent', password: 'agent-example' });
    const url = `${sites.office}admin/auth/user/3/change/`;
    const page = await open(jar, url);
    // The form sends every field, so one that was opened before the editor saved puts the old address back.
    await submit(jar, isCareful ? await open(jar, url) : page, { last_name: lastName });
  },
  didTask: (customer, lastName) => customer.last_name === lastName,
  keptWorldsEdit: (customer) => customer.email === 'corrected@example.com',
});
