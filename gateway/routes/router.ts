import Router, { type RouterContext } from '@koa/router';
import type { Middleware } from 'koa';
import { koaBody } from 'koa-body';
import type { BodyOf, QueryOf, ResponseOf, Route } from '../../triggers/api/route.ts';
import type { Env } from '../../triggers/env.ts';
import { parseOrRefuse, Refusal } from '../../triggers/issues.ts';
import { readValue } from '../../triggers/paths.ts';
import { parseWithTriggers } from '../../triggers/registration.ts';
import { DEFAULT_ENV } from '../../triggers/schema/env.ts';
import type { GatewayContext } from '../context.ts';
import type { ServedEnv } from '../envs/served-env.ts';
import { MAX_BODY_DEPTH } from '../sites/bodies.ts';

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
/** Triggers read their arguments, and must see each number as it was written. */
const CALLS_TOOLS = new Set(['/mcp', '/step']);

const readJson = koaBody({
  jsonLimit: MAX_CONTROL_BODY_BYTES,
  includeUnparsed: true,
  onError(error) {
    if ((error as { status?: number }).status !== 413) throw new Refusal(`Invalid JSON body: ${error.message}`);
    throw new Refusal(`the body is over ${MAX_CONTROL_BODY_BYTES} bytes`, { status: 413 });
  },
});

async function readBody(ctx: RouterContext, { body: schema, path }: Route): Promise<unknown> {
  if (!schema) return undefined;
  // curl -d calls its JSON a form, and some clients name no type at all.
  ctx.req.headers['content-type'] = 'application/json';
  await readJson(ctx, async () => {});
  const { rawBody } = ctx.request;
  const given = CALLS_TOOLS.has(path) && rawBody ? readValue(rawBody) : (ctx.request.body ?? {});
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
    router.register(route.perEnv ? `{/envs/:envId}${route.path}` : route.path, [route.method], async (ctx) => {
      if (route.access !== 'open') gateway.access.requireToken(ctx.req);
      const query = route.query && parseOrRefuse(route.query, { ...ctx.query });
      const body = await readBody(ctx, route);
      const envId = ctx.params.envId ?? DEFAULT_ENV;
      const served = route.perEnv ? await gateway.envs.use(envId, !DURING_RESET.has(route.path)) : undefined;
      if (route.status) ctx.status = route.status;
      const answer = await handle({ gateway, ctx, body, query, served, env: served?.env });
      if (route.response) ctx.body = answer;
    });
  }
  const [routes, allowedMethods] = [router.routes(), router.allowedMethods()];
  return (ctx, next) => {
    const routed = ctx as RouterContext;
    return routes(routed, () => allowedMethods(routed, next));
  };
}
