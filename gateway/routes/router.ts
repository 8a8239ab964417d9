import Router, { type RouterContext } from '@koa/router';
import type { Middleware } from 'koa';
import { koaBody } from 'koa-body';
import { NO_ROOM, type Share, withShare } from '../../store/memory.ts';
import type { BodyOf, QueryOf, ResponseOf, Route } from '../../triggers/api/route.ts';
import type { Env } from '../../triggers/env.ts';
import { parseOrRefuse, Refusal } from '../../triggers/issues.ts';
import { readValue } from '../../triggers/paths.ts';
import { parseWithTriggers } from '../../triggers/registration.ts';
import { DEFAULT_ENV } from '../../triggers/schema/env.ts';
import type { GatewayContext } from '../context.ts';
import type { ServedEnv } from '../envs/served-env.ts';
import { MAX_ARGS_BYTES, MAX_BODY_DEPTH } from '../sites/bodies.ts';

type EnvInput<R> = R extends { perEnv: true } ? { served: ServedEnv; env: Env } : unknown;

type Input<R> = { gateway: GatewayContext; ctx: RouterContext; body: BodyOf<R>; query: QueryOf<R> } & EnvInput<R>;

/** A handler for each route of a table. One whose route has no `response` writes its own answer. */
export type Handlers<Table> = {
  [Name in keyof Table]: (
    input: Input<Table[Name]>,
  ) => Table[Name] extends { response: unknown }
    ? ResponseOf<Table[Name]> | Promise<ResponseOf<Table[Name]>>
    : void | Promise<void>;
};

export const MAX_CONTROL_BODY_BYTES = 32 * 1024 * 1024;

/** These answer while their env is being reset; all others wait for it. */
const DURING_RESET = new Set(['/reset', '/clock/time']);
/** Their bodies carry users' data, which may nest deeper than our own documents. */
const CARRIES_DATA = new Set(['/mcp', '/step', '/agentenv']);
/** The agent sends these. Triggers read their arguments, and must see each number as it was written. */
const CALLS_TOOLS = new Set(['/mcp', '/step']);

const tooLarge = (limit: number): Refusal => new Refusal(`the body is over ${limit} bytes`, { status: 413 });
const invalidJson = (cause: string): Refusal => new Refusal(`Invalid JSON body: ${cause}`);

const parseJson = koaBody({
  jsonLimit: MAX_CONTROL_BODY_BYTES,
  onError(error) {
    throw (error as { status?: number }).status === 413 ? tooLarge(MAX_CONTROL_BODY_BYTES) : invalidJson(error.message);
  },
});

async function readDocument(ctx: RouterContext): Promise<unknown> {
  // curl -d calls its JSON a form, and some clients name no type at all.
  ctx.req.headers['content-type'] = 'application/json';
  await parseJson(ctx, async () => {});
  return ctx.request.body ?? {};
}

async function readToolCall({ req }: RouterContext, share: Share): Promise<unknown> {
  req.headers['content-type'] = 'application/json';
  const body = await share.read(req, MAX_ARGS_BYTES);
  if (!Buffer.isBuffer(body)) {
    req.resume();
    if (body === 'no room') throw new Refusal(NO_ROOM, { status: 503 });
    throw body === 'too large' ? tooLarge(MAX_ARGS_BYTES) : invalidJson('it ended early');
  }
  const text = new TextDecoder().decode(body) || '{}';
  const value = readValue(text);
  try {
    // What is not JSON comes back as text, and only the parser can say what is wrong with it.
    return value === text ? JSON.parse(text) : value;
  } catch (error) {
    throw invalidJson((error as Error).message);
  }
}

async function readBody(ctx: RouterContext, { body: schema, path }: Route, share: Share): Promise<unknown> {
  if (!schema) return undefined;
  const given = await (CALLS_TOOLS.has(path) ? readToolCall(ctx, share) : readDocument(ctx));
  return parseWithTriggers(schema, given, CARRIES_DATA.has(path) ? MAX_BODY_DEPTH : undefined);
}

/** Each route checks the token itself, so no spelling of its path gets round that. */
export function routeTable<Table extends Record<string, Route>>(
  gateway: GatewayContext,
  table: Table,
  handlers: Handlers<Table>,
): Middleware {
  const router = new Router({ sensitive: true });
  for (const [name, route] of Object.entries(table)) {
    const handle = handlers[name] as (input: object) => unknown;
    const serve = async (ctx: RouterContext, share: Share): Promise<void> => {
      if (route.access !== 'open') gateway.access.requireToken(ctx.req);
      const query = route.query && parseOrRefuse(route.query, { ...ctx.query });
      const body = await readBody(ctx, route, share);
      const envId = ctx.params.envId ?? DEFAULT_ENV;
      const served = route.perEnv ? await gateway.envs.use(envId, !DURING_RESET.has(route.path)) : undefined;
      if (route.status) ctx.status = route.status;
      const answer = await handle({ gateway, ctx, body, query, served, env: served?.env });
      if (route.response) ctx.body = answer;
    };
    const path = route.perEnv ? `{/envs/:envId}${route.path}` : route.path;
    router.register(path, [route.method], (ctx) => withShare((share) => serve(ctx, share)));
  }
  const [routes, allowedMethods] = [router.routes(), router.allowedMethods()];
  return (ctx, next) => {
    const routed = ctx as RouterContext;
    return routes(routed, () => allowedMethods(routed, next));
  };
}
