import type { RouterContext } from '@koa/router';
import type { Env } from '../../api/env.ts';
import { DEFAULT_ENV } from '../../api/env-document.ts';
import { asRefusal } from '../../api/errors.ts';
import type { Route } from '../../api/route.ts';
import { type Handle, type Handler, jsonReader, readQuery, type Serve } from '../../api/router.ts';
import { BodyMemory } from '../../lib/memory.ts';
import { MAX_BODY_DEPTH } from '../../triggers/matching/readings.ts';
import { parseWithTriggers } from '../../triggers/registration.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import { requireKnownHost, requireOpen, requireOwnOrigin } from '../callers.ts';
import type { GatewayContext } from '../context.ts';
import { INVALID_JSON, readToolCall } from '../mcp/request.ts';
import { reportRefusal } from '../refusals.ts';

type EnvInput<R> = R extends { perEnv: true } ? { served: ServedEnv; env: Env } : unknown;

type ToolInput<R> = R extends { path: '/mcp' | '/step' } ? { open: OpenCall } : unknown;

export type Handlers<Table> = {
  [Name in keyof Table]: Handler<
    Table[Name],
    { gateway: GatewayContext } & EnvInput<Table[Name]> & ToolInput<Table[Name]>
  >;
};

const MAX_CONTROL_BODY_BYTES = 32 * 1024 * 1024;

/** These answer while their env is being reset; all others wait for it. */
const DURING_RESET = new Set(['/reset', '/clock/time']);
/** The agent's calls to tools. */
const CALLS_TOOLS = new Set(['/mcp', '/step']);

const readJson = jsonReader(MAX_CONTROL_BODY_BYTES, INVALID_JSON);

async function readDocument(ctx: RouterContext, { body: schema, path }: Route): Promise<unknown> {
  if (!schema) return undefined;
  // Some clients name no type at all.
  ctx.req.headers['content-type'] = 'application/json';
  // Users' data may nest deeper than our own documents.
  return parseWithTriggers(schema, (await readJson(ctx)) ?? {}, path === '/agentenv' ? MAX_BODY_DEPTH : undefined);
}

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
  const memory = new BodyMemory(env.ref);
  try {
    const given = route.body && (await readToolCall(gateway, env, ctx.req, memory));
    await handle({ open, body: route.body && parseWithTriggers(route.body, given, MAX_BODY_DEPTH) });
  } catch (error) {
    const refusal = asRefusal(error, gateway.log);
    await reportRefusal(gateway, env, ctx.req, refusal);
    throw refusal;
  } finally {
    memory.release();
  }
}

async function serveForEnv(gateway: GatewayContext, ctx: RouterContext, route: Route, handle: Handle): Promise<void> {
  const callsTools = CALLS_TOOLS.has(route.path);
  const body = callsTools ? undefined : await readDocument(ctx, route);
  const served = await gateway.envs.use(ctx.params.envId ?? DEFAULT_ENV, {
    awaitsReset: !DURING_RESET.has(route.path),
    isAgents: callsTools,
  });
  const handleInEnv: Handle = (input) => handle({ served, env: served.env, ...input });
  if (route.access === 'open') requireKnownHost(gateway, served.env, ctx.req);
  // The env's sites read its clock.
  if (route.access === 'open' && route.path !== '/clock/time') requireOpen(gateway, served.env, ctx.req);
  if (callsTools) return serveToolCall(gateway, served, ctx, route, handleInEnv);
  if (route.method === 'GET' && route.access !== 'open') await gateway.recorder.catchUp(served.env);
  served.controlCalls++;
  await handleInEnv({ body }).finally(() => served.controlCalls--);
}

export const serveEnvRoutes =
  (gateway: GatewayContext): Serve =>
  async (ctx, route, handle) => {
    if (route.access !== 'open') gateway.access.requireToken(ctx.req);
    const query = readQuery(ctx, route);
    const handleHere: Handle = (input) => handle({ gateway, query, ...input });
    if (route.perEnv) await serveForEnv(gateway, ctx, route, handleHere);
    else await handleHere({ body: await readDocument(ctx, route) });
  };
