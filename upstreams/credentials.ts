import type { Upstream } from '../api/env-document.ts';
import type { Identity } from '../api/identities.ts';

/** Shorter parts of a header or a cookie are words such as `Bearer` and `en`. */
const MIN_TOKEN_LENGTH = 8;
const NAMES_THE_USER = /(user(_?name)?|login|email)\]?$/i;

export const identityOf = ({ identities = {} }: Upstream, name: string | undefined): Identity | undefined =>
  name !== undefined && Object.hasOwn(identities, name) ? identities[name] : undefined;

export const inLowerCase = (headers: Record<string, string> = {}): Record<string, string> =>
  Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));

export function identityHeaders({ headers, basic }: Identity = {}): Record<string, string> {
  const pair = basic && Buffer.from(`${basic.user}:${basic.password}`).toString('base64');
  return { ...inLowerCase(headers), ...(pair && { authorization: `Basic ${pair}` }) };
}

/** What a site may repeat in an answer, and no log may hold. */
export function secretsOf({ identities = {}, roleKey }: Upstream, cookies: string[]): string[] {
  const all = Object.values(identities);
  const headers = all.flatMap((identity) => Object.values(identityHeaders(identity)));
  const tokens = [...headers.flatMap((value) => value.split(/[\s;,="]+/)), ...cookies];
  const typed = all.flatMap(({ login }) => Object.entries(login?.form ?? {}));
  return [
    ...headers.map((value) => value.replace(/^\w+ +/, '')),
    ...tokens.filter((token) => token.length >= MIN_TOKEN_LENGTH),
    ...typed.flatMap(([field, value]) => (NAMES_THE_USER.test(field) ? [] : value)),
    ...all.flatMap(({ basic }) => basic?.password ?? []),
    ...(roleKey ? [roleKey] : []),
  ];
}
