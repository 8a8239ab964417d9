// Turns a call into the request that is sent, with its JSON or its form.
import { isDeepStrictEqual } from 'node:util';
import { type Browser, isRead, isReadableHtml, type Page, type PageRequest } from './browser.ts';
import { CannotSend, type SiteCall } from './caller.ts';
import { inLowerCase } from './credentials.ts';
import {
  bestFitting,
  encodeForm,
  type Form,
  fillIn,
  formsIn,
  hasField,
  isSentTo,
  namesMultipart,
  urlEncoded,
} from './forms.ts';

const FORM_PAGE = "the request for the page in 'form_from'";
const CHOOSE = 'name one with form_from: {path, select}';

export const fetchFormPage = async (browser: Browser, { formFrom }: SiteCall): Promise<Page | undefined> =>
  formFrom && browser.prepare(FORM_PAGE, { method: 'GET', path: browser.site.basePath + formFrom.target });

async function chooseForm(page: Page, { method, form: given = {}, formFrom }: SiteCall, url: URL): Promise<Form> {
  if (page.status >= 300) throw new CannotSend(`${FORM_PAGE} was answered with HTTP ${page.status}`);
  const failure = (cause: string): Error => new CannotSend(`the page in 'form_from' ${cause}`);
  // Its fields would go back in another encoding than they came in, and be saved so.
  if (/charset="?(?!"|utf-?8)/i.test(page.headers['content-type'] ?? '')) throw failure('is not in UTF-8');
  const all = await formsIn(page.text, page.url, formFrom?.select);
  if (all.length === 0) throw failure(formFrom?.select ? "has no form that matches 'select'" : 'has no form');
  const names = Object.keys(given);
  const sentThere = all.filter((form) => isSentTo(form, url));
  const candidates = [
    formFrom?.select ? all : [],
    sentThere.filter(({ isPost }) => isPost !== isRead(method)),
    // A script may be what sends it.
    all.filter((form) => names.length > 0 && names.every((name) => hasField(form, name))),
  ].find((forms) => forms.length > 0);
  if (!candidates) throw failure(`has no form that is sent to 'path'; ${CHOOSE}`);
  const [first, ...others] = bestFitting(candidates, given) as [Form, ...Form[]];
  if (others.every((other) => isDeepStrictEqual(fillIn(other, given, url), fillIn(first, given, url)))) return first;
  throw failure(`has ${others.length + 1} forms that fit; ${CHOOSE}`);
}

/** `isSignedIn` requests come from a page of the site, as forms do. */
export async function requestFor(
  browser: Browser,
  call: SiteCall,
  formPage: Page | undefined,
  isSignedIn: boolean,
): Promise<PageRequest> {
  const { method, target, body, form: given, caller } = call;
  const path = browser.site.basePath + target;
  const url = browser.urlOf(path);
  const headers = inLowerCase(call.headers);
  if (caller.idempotencyKey) headers['idempotency-key'] = caller.idempotencyKey;
  if (!given && !formPage) {
    if (body !== undefined) headers['content-type'] ??= 'application/json';
    return { method, path, headers, body: JSON.stringify(body), referer: isSignedIn ? url : undefined };
  }
  const form = formPage && (await chooseForm(formPage, call, url));
  const fields = fillIn(form, given ?? {}, url);
  const referer = formPage?.url ?? url;
  if (isRead(method)) {
    const query = urlEncoded(fields.filter(({ name }) => !url.searchParams.has(name)));
    return { method, path: query ? `${path}${path.includes('?') ? '&' : '?'}${query}` : path, headers, referer };
  }
  const encoded = encodeForm(fields, form?.isMultipart || namesMultipart(headers));
  return { method, path, headers: { ...headers, 'content-type': encoded.type }, body: encoded.body, referer };
}

/** This is how most sites turn down what was typed into a form, with a 200. */
export async function showsFormAgain({ method, form, formFrom }: SiteCall, page: Page): Promise<boolean> {
  if (!(form ?? formFrom) || isRead(method) || page.status !== 200 || !isReadableHtml(page)) return false;
  return (await formsIn(page.text, page.url)).some((shown) => shown.isPost && isSentTo(shown, page.url));
}
