import { parse as parseCookies } from 'cookie';
import type { Context } from 'koa';
import type { Caller } from '../api/call.ts';
import { MAIN_SID } from '../collections/universe.ts';
import type { Runtime } from '../runtime.ts';
import { matchesSecret } from './secrets.ts';

export const DEFAULT_ROLE = 'default';

/** What a request's headers say about it. */
export interface Visit extends Caller {
  rollout?: string;
  /** The path under which a gateway serves the site, or "". */
  prefix: string;
  /** Set when the sid cookie must change. */
  newSid?: string;
}

const HOST = /^[\w.:[\]-]+$/;
// Browsers read a backslash as a slash, so "/\host" would lead off the site.
const PREFIX = /^(\/[^/\\?#\s\p{C}]+)+$/u;

export const cleanSid = (given: string | string[] | undefined): string =>
  ([given].flat().at(-1) ?? '').replace(/[^A-Za-z0-9_-]/g, '').slice(0, 128) || MAIN_SID;

const header = (ctx: Context, name: string): string | undefined => (ctx.req.headers[name] as string) || undefined;
const firstValue = (ctx: Context, name: string): string => header(ctx, name)?.split(',', 1)[0]?.trim() ?? '';

export const trustedRole = (claimed: string | undefined, ctx: Context, { deployment }: Runtime): string =>
  claimed && claimed !== DEFAULT_ROLE && matchesSecret(header(ctx, 'agentenv-role-key'), deployment.roleKey)
    ? claimed
    : DEFAULT_ROLE;

function prefixOf(ctx: Context): string {
  let prefix = firstValue(ctx, 'x-forwarded-prefix');
  while (prefix.endsWith('/')) prefix = prefix.slice(0, -1);
  return PREFIX.test(prefix) ? prefix : '';
}

function originOf(ctx: Context): string {
  const host = [firstValue(ctx, 'x-forwarded-host'), firstValue(ctx, 'host')].find((each) => HOST.test(each));
  const scheme = firstValue(ctx, 'x-forwarded-proto').toLowerCase() === 'https' ? 'https' : 'http';
  return `${scheme}://${host ?? 'localhost'}`;
}

export function readVisit(ctx: Context, runtime: Runtime): Visit {
  const { sessions, universes } = runtime;
  const rollout = header(ctx, 'agentenv-rollout');
  const cookieHeader = header(ctx, 'cookie');
  const cookies = cookieHeader ? parseCookies(cookieHeader) : undefined;
  const prefix = prefixOf(ctx);

  // An agent that chose its own sid would work in a copy that nobody grades.
  const mayChooseSid = header(ctx, 'agentenv-gateway') === undefined;
  const inCookie = mayChooseSid ? cookies?.[sessions.sidCookie] : undefined;
  const inQuery = mayChooseSid && ctx.querystring.includes('sid') ? ctx.query.sid : undefined;
  const chosen = inQuery ?? inCookie;
  const sid = chosen === undefined ? MAIN_SID : cleanSid(chosen);

  return {
    rollout,
    universe: universes.open(rollout),
    sid,
    newSid: inQuery !== undefined && sid !== cleanSid(inCookie) ? sid : undefined,
    time: 0,
    session: sessions.read(cookies?.[sessions.cookie], rollout),
    role: trustedRole(header(ctx, 'agentenv-role'), ctx, runtime),
    actor: header(ctx, 'agentenv-actor') === 'world' ? 'world' : 'agent',
    idempotencyKey: header(ctx, 'idempotency-key'),
    prefix,
    publicUrl: originOf(ctx) + prefix,
    headers: ctx.req.headers,
    mayStream: ctx.method === 'GET',
  };
}
