// What the gateway itself tells browsers: two cookies of its own, and the way back under a site's prefix.
import type { IncomingMessage } from 'node:http';
import { parse as parseCookies } from 'cookie';
import { PASS } from '../../envs/access.ts';
import type { Addresses, SiteAddress } from '../../envs/addresses.ts';
import type { GatewayContext } from '../context.ts';
import type { Visit } from './visit.ts';

const BROWSER_TAG = 'stagecue_rollout';
const OURS = /(^|;)\s*stagecue_(pass|rollout)=[^;]*/g;
/** Under a real host name, nothing may say that this is a test. */
const UNMARKED_TAG = '_bxid';
const UNMARKED = /(^|;)\s*_bxid=[^;]*/g;
const YEAR_SECONDS = 365 * 86_400;

export interface OwnCookies {
  pass?: string;
  browserTag?: string;
}

const tagName = ({ isProxied }: SiteAddress): string => (isProxied ? UNMARKED_TAG : BROWSER_TAG);

/** Takes our cookies off a request, so that no site sees them. */
export function takeOwnCookies({ headers }: IncomingMessage, address: SiteAddress): OwnCookies {
  if (!headers.cookie?.includes(address.isProxied ? UNMARKED_TAG : 'stagecue_')) return {};
  const cookies = parseCookies(headers.cookie);
  headers.cookie = headers.cookie.replace(address.isProxied ? UNMARKED : OURS, '').replace(/^;\s*/, '');
  if (!headers.cookie) delete headers.cookie;
  return { pass: cookies[PASS], browserTag: cookies[tagName(address)] };
}

export const passCookie = (pass: string, prefix: string): string =>
  `${PASS}=${pass}; Path=${prefix || '/'}; HttpOnly; SameSite=Lax`;

export const wantsPage = ({ headers }: IncomingMessage): boolean => headers.accept?.includes('text/html') === true;

/**
 * Under the prefix or a real host name, every env has the same origin, and so the same localStorage. Marks a rollout whose browser
 * has been in another, and gives the cookie by which the next will know.
 */
export function tagBrowser(
  { access, recorder }: GatewayContext,
  { env, request, address }: Visit,
  given?: string,
): string | undefined {
  if (given === undefined && !wantsPage(request)) return undefined;
  const own = access.browserTag(env);
  if (given === own) return undefined;
  if (env.setup.rollout && given !== undefined && access.isBrowserTag(given)) {
    const detail =
      "its browser had been in another env or rollout, whose storage its pages can read; use a fresh profile, or the rollout's hosts";
    void recorder.report(env, { kind: 'browser_shared', detail });
  }
  return `${tagName(address)}=${own}; Path=/; Max-Age=${YEAR_SECONDS}; HttpOnly; SameSite=Lax`;
}

/** A page under a site's prefix has asked for a path from the root, such as /static/app.css. Gives that prefix. */
export function prefixOfReferer(addresses: Addresses, { headers }: IncomingMessage): string | undefined {
  const referer = URL.parse(headers.referer ?? '');
  const isOurs = referer && [headers.host, headers['x-forwarded-host']].includes(referer.host);
  return isOurs ? addresses.parse(referer.pathname.replaceAll('%', '_')).site?.prefix : undefined;
}
