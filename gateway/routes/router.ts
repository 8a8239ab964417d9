import Router, { type RouterContext } from '@koa/router';
import type { Middleware } from 'koa';
import { koaBody } from 'koa-body';
import type { Env } from '../../api/env.ts';
import { DEFAULT_ENV } from '../../api/env-document.ts';
import type { BodyOf, QueryOf, ResponseOf, Route } from '../../api/route.ts';
import { parseOrRefuse } from '../../lib/issues.ts';
import { Share } from '../../lib/memory.ts';
import { MAX_BODY_DEPTH } from '../../triggers/matching/readings.ts';
import { parseWithTriggers } from '../../triggers/registration.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import { requireKnownHost, requireOpen, requireOwnOrigin } from '../callers.ts';
import type { GatewayContext } from '../context.ts';
import { invalidJson, readToolCall, tooLarge } from '../mcp/request.ts';
import { asRefusal, noteRefusal } from '../refusals.ts';

type EnvInput<R> = R extends { perEnv: true } ? { served: ServedEnv; env: Env } : unknown;

type ToolInput<R> = R extends { path: '/mcp' | '/step' } ? { open: OpenCall } : unknown;

type Input<R> = { gateway: GatewayContext; ctx: RouterContext; body: BodyOf<R>; query: QueryOf<R> } & EnvInput<R> &
  ToolInput<R>;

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
/** The agent's calls to tools. */
const CALLS_TOOLS = new Set(['/mcp', '/step']);

const parseJson = koaBody({
  jsonLimit: MAX_CONTROL_BODY_BYTES,
  onError(error) {
    throw (error as { status?: number }).status === 413 ? tooLarge(MAX_CONTROL_BODY_BYTES) : invalidJson(error.message);
  },
});

async function readDocument(ctx: RouterContext, { body: schema, path }: Route): Promise<unknown> {
  if (!schema) return undefined;
  // curl -d calls its JSON a form, and some clients name no type at all.
  ctx.req.headers['content-type'] = 'application/json';
  await parseJson(ctx, async () => {});
  // Users' data may nest deeper than our own documents.
  return parseWithTriggers(schema, ctx.request.body ?? {}, path === '/agentenv' ? MAX_BODY_DEPTH : undefined);
}

type Handle = (input: object) => Promise<void>;

/** The env is found before the body is read, so that a reset in between cuts the call off. */
async function serveToolCall(
  gateway: GatewayContext,
  served: ServedEnv,
  ctx: RouterContext,
  route: Route,
  handle: Handle,
): Promise<void> {
  const { env } = served;
  requireOwnOrigin(gateway, env, ctx.req);
  const open = served.calls.open(ctx.req, ctx.res);
  const share = new Share(env.ref);
  try {
    const given = route.body && (await readToolCall(gateway, env, ctx.req, share));
    await handle({ open, body: route.body && parseWithTriggers(route.body, given, MAX_BODY_DEPTH) });
  } catch (error) {
    const refusal = asRefusal(error, gateway.log);
    await noteRefusal(gateway, env, ctx.req, refusal);
    throw refusal;
  } finally {
    share.release();
  }
}

async function serveForEnv(gateway: GatewayContext, ctx: RouterContext, route: Route, handle: Handle): Promise<void> {
  const callsTools = CALLS_TOOLS.has(route.path);
  const body = callsTools ? undefined : await readDocument(ctx, route);
  const served = await gateway.envs.use(ctx.params.envId ?? DEFAULT_ENV, !DURING_RESET.has(route.path));
  const handleInEnv: Handle = (input) => handle({ served, env: served.env, ...input });
  if (route.access === 'open') requireKnownHost(gateway, served.env, ctx.req);
  // The env's sites read its clock.
  if (route.access === 'open' && route.path !== '/clock/time') requireOpen(gateway, served.env, ctx.req);
  if (callsTools) return serveToolCall(gateway, served, ctx, route, handleInEnv);
  served.controlCalls++;
  await handleInEnv({ body }).finally(() => served.controlCalls--);
}

/** Each route checks the token itself, so no spelling of its path gets round that. */
export function routeTable<Table extends Record<string, Route>>(
  gateway: GatewayContext,
  table: Table,
  handlers: Handlers<Table>,
): Middleware {
  const router = new Router({ sensitive: true });
  for (const [name, route] of Object.entries(table)) {
    const handler = handlers[name] as (input: object) => unknown;
    const path = route.perEnv ? `{/envs/:envId}${route.path}` : route.path;
    router.register(path, [route.method], async (ctx) => {
      if (route.access !== 'open') gateway.access.requireToken(ctx.req);
      const query = route.query && parseOrRefuse(route.query, { ...ctx.query });
      const handle: Handle = async (input) => {
        if (route.status) ctx.status = route.status;
        const answer = await handler({ gateway, ctx, query, ...input });
        if (route.response) ctx.body = answer;
      };
      await (route.perEnv
        ? serveForEnv(gateway, ctx, route, handle)
        : handle({ body: await readDocument(ctx, route) }));
    });
  }
  const [routes, allowedMethods] = [router.routes(), router.allowedMethods()];
  return (ctx, next) => {
    const routed = ctx as RouterContext;
    return routes(routed, () => allowedMethods(routed, next));
  };
}
