import { z } from 'zod';
import { isHtml } from '../api/reply.ts';
import { CARD_PATH, RPC_PATH, toggleSlash } from '../paths.ts';
import { plainRoute } from './card.ts';
import { Skipped, type Subject } from './check.ts';
import { cookieName, expect, isSidCookie, isSuccess, nonce, outcomeOf, readJson } from './probe.ts';

const isWithin = (host: string, domain: string): boolean =>
  domain.startsWith('*.') ? host.endsWith(domain.slice(1)) : host === domain;

export async function anyHost({ probe, card }: Subject): Promise<string> {
  const answer = await probe.get('/', { host: `conformance-${nonce()}.invalid` });
  const { location = '', 'content-type': type } = answer.headers;
  const target = answer.status >= 300 && answer.status < 400 && URL.parse(location)?.hostname;
  if (target && card.domains.some((domain) => isWithin(target, domain))) return `it redirects to ${target}`;
  expect(answer.status === 200, `under an unknown host name, ${outcomeOf(answer)}`);
  expect(isHtml(type), `GET / is ${type ?? 'untyped'}, not text/html`);
  return 'GET / is a page under an unknown host name';
}

const readiness = z.object({
  ready: z.boolean(),
  problems: z.string().array().optional(),
  waited_s: z.number().nullish(),
  timeout_s: z.number().nullish(),
});

export async function health({ probe, card }: Subject): Promise<string> {
  if (card.methods.ready) {
    const { ready, problems = [] } = readJson(await probe.control(card.methods.ready), readiness);
    expect(ready, `it is not ready: ${problems.join(', ') || 'no cause given'}`);
    return 'it is ready';
  }
  const answer = await probe.get(card.health as string);
  expect(answer.status === 200, outcomeOf(answer));
  return outcomeOf(answer);
}

export async function reservedPaths({ probe }: Subject): Promise<string> {
  for (const path of [RPC_PATH, `${RPC_PATH}/`, `${RPC_PATH}/conformance-${nonce()}`, CARD_PATH, `${CARD_PATH}/`]) {
    const answer = await probe.get(path);
    expect(!isSuccess(answer) || !isHtml(answer.headers['content-type']), `${outcomeOf(answer)} with a page`);
  }
  return 'no reserved path answers with a page';
}

export async function forwarded({ probe, card }: Subject): Promise<string> {
  const [internal, outside] = [`internal-${nonce()}.invalid`, `site-${nonce()}.example`];
  const route = plainRoute(card);
  for (const path of route ? ['/', toggleSlash(route.path)] : ['/']) {
    const answer = await probe.get(path, {
      host: internal,
      'x-forwarded-host': outside,
      'x-forwarded-proto': 'https',
    });
    const { location = '' } = answer.headers;
    expect(!(answer.text + location).includes(internal), `${answer.request} shows the internal host name`);
    expect(!location.startsWith(`http://${outside}`), `${answer.request} redirects from https to http`);
  }
  return 'pages and redirects keep to the forwarded host and scheme';
}

export async function cookies({
  probe,
  card: { session_path: path, session_cookie: session },
}: Subject): Promise<string> {
  if (path) await probe.get(path);
  const all = probe.seen.flatMap(({ headers }) => headers['set-cookie'] ?? []);
  if (all.length === 0) throw new Skipped('no answer set a cookie');
  for (const cookie of all) {
    const has = (attribute: string): boolean => new RegExp(`;\\s*${attribute}\\s*=`, 'i').test(cookie);
    expect(!has('domain'), `${cookieName(cookie)} has a Domain, so it is lost under another host name`);
    expect(!has('expires') || has('max-age'), `${cookieName(cookie)} has Expires without Max-Age`);
  }
  const issued = probe.seen
    .filter(({ request }) => request.split('?')[0] === `GET ${path}`)
    .flatMap(({ headers }) => headers['set-cookie']?.map(cookieName) ?? [])
    .filter((name) => !isSidCookie(name));
  expect(!session || issued.length === 0 || issued.includes(session), `${path} sets ${issued}, not ${session}`);
  return 'cookies depend on neither the host name nor the clock';
}
