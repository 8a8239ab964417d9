import { parse as parseCookies } from 'cookie';
import type { Context } from 'koa';
import type { Caller } from '../api/call.ts';
import type { Scope } from '../collections/scope.ts';
import { MAIN_SID } from '../collections/universe.ts';
import type { Runtime } from '../runtime.ts';
import { CLAIMS, type Credentials, checkClaim, takeCredentials, trustedRole } from './credentials.ts';
import { routingPath } from './target.ts';

/** What a request's target and headers say about it. */
export interface Visit extends Caller {
  /** Decoded, except for %2F and %25. */
  path: string;
  scope: Scope;
  credentials: Credentials;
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
  const { sessions, universes, deployment } = runtime;
  const path = routingPath(ctx.url);
  const credentials = takeCredentials(ctx.req, deployment);
  const claim = CLAIMS.find((name) => header(ctx, `agentenv-${name}`));
  if (claim) checkClaim(`the header agentenv-${claim}`, credentials, deployment);
  const scope = { env: header(ctx, 'agentenv-env'), rollout: header(ctx, 'agentenv-rollout') };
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
    path,
    scope,
    credentials,
    universe: universes.open(scope),
    sid,
    newSid: inQuery !== undefined && sid !== cleanSid(inCookie) ? sid : undefined,
    time: 0,
    session: sessions.read(cookies?.[sessions.cookie], scope),
    role: trustedRole(header(ctx, 'agentenv-role'), credentials),
    actor: header(ctx, 'agentenv-actor') === 'world' ? 'world' : 'agent',
    idempotencyKey: header(ctx, 'idempotency-key'),
    prefix,
    publicUrl: originOf(ctx) + prefix,
    headers: ctx.req.headers,
    mayStream: ctx.method === 'GET',
  };
}
