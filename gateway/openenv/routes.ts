// OpenEnv's routes, under an env's `openenv_url`.
import Router, { type RouterContext } from '@koa/router';
import type { Middleware } from 'koa';
import getRawBody from 'raw-body';
import { z } from 'zod';
import type { Env } from '../../api/env.ts';
import { tooLarge } from '../../api/errors.ts';
import { parseOrRefuse, Refusal } from '../../lib/issues.ts';
import { readValue } from '../../triggers/paths.ts';
import type { GatewayContext } from '../context.ts';
import { MAX_MESSAGE_BYTES, SCHEMAS } from './protocol.ts';
import { answerRpc, callInSession, type RpcMethods, toolList } from './rpc.ts';
import type { Sessions } from './sessions.ts';
import { serveSocket } from './socket.ts';
import { SPLIT, taskAt, taskNames } from './tasks.ts';
import { toolsBeforeReset } from './tools.ts';

/** The version of OpenEnv's HTTP standard, which its validator reads. */
const STANDARD_VERSION = '1.0.0';

const inSplit = z.object({ split: z.string() });
const atIndex = inSplit.extend({ index: z.int().min(0) });
const inRange = inSplit.extend({ start: z.int().nullish(), stop: z.int().nullish() });

type Handler = (env: Env, ctx: RouterContext) => unknown;

const notFound = (): Refusal =>
  new Refusal("no such route; an env's openenv_url is in the answer to GET /api/envs/<id>", { status: 404 });

/** As a frame is read, so that each number reaches the tool as it was written. */
async function readBody({ req }: RouterContext): Promise<unknown> {
  const text = await getRawBody(req, { limit: MAX_MESSAGE_BYTES, encoding: true }).catch((error) => {
    throw error.status === 413 ? tooLarge(MAX_MESSAGE_BYTES) : new Refusal('the body ended early');
  });
  return readValue(text);
}

/** Each can be given to `reset` as it is. */
const taskEntry = (task: string, index: number): object => ({ task, split: SPLIT, index });

function taskRoutes({ db }: GatewayContext): Record<string, Handler> {
  const withTasks =
    <Body extends { split: string }>(
      schema: z.ZodType<Body>,
      answer: (names: string[], body: Body, env: Env) => object,
    ): Handler =>
    async (env, ctx) => {
      const body = parseOrRefuse(schema, await readBody(ctx));
      return answer(await taskNames(db, env, body.split), body, env);
    };
  return {
    'GET /list_environments': ({ id }) => [id],
    'GET /:name/splits': () => [{ name: SPLIT, type: SPLIT }],
    'POST /:name/tasks': withTasks(inSplit, (names, _, { id }) => ({ tasks: names.map(taskEntry), env_name: id })),
    'POST /:name/num_tasks': withTasks(inSplit, (names) => ({ num_tasks: names.length })),
    'POST /:name/task': withTasks(atIndex, (names, { index }) => ({ task: taskEntry(taskAt(names, index), index) })),
    'POST /:name/task_range': withTasks(inRange, (names, { start, stop }) => ({
      tasks: names.map(taskEntry).slice(start ?? undefined, stop ?? undefined),
    })),
  };
}

const rpcMethods = (gateway: GatewayContext, sessions: Sessions, env: Env): RpcMethods => ({
  'openenv/session/create': async () => ({ result: { session_id: sessions.open(env).id } }),
  async 'openenv/session/close'({ session_id }) {
    await sessions.find(env, session_id).close();
    return { result: { session_id, closed: true } };
  },
  'tools/list': async ({ session_id }) =>
    toolList(
      await (session_id === undefined
        ? toolsBeforeReset(gateway, env)
        : sessions.find(env, session_id).inTurn((session) => session.listTools())),
    ),
  'tools/call': async (params) =>
    sessions.find(env, params.session_id).inTurn((session) => callInSession(session, params)),
});

function openApiOf(title: string, routes: string[]): object {
  const paths = routes.map((route) => {
    const [method = '', path = ''] = route.split(' ');
    const parameters = path.includes(':name')
      ? [{ name: 'name', in: 'path', required: true, schema: { type: 'string' } }]
      : [];
    return [path.replace(':name', '{name}'), { [method.toLowerCase()]: { parameters } }];
  });
  return { openapi: '3.1.0', info: { title, version: STANDARD_VERSION }, paths: Object.fromEntries(paths) };
}

export function openEnvRoutes(gateway: GatewayContext, sessions: Sessions): Middleware {
  const { access, envs, log } = gateway;
  const routes: Record<string, Handler> = {
    'GET /health': () => ({ status: 'healthy' }),
    'GET /metadata': ({ id }) => ({ name: id, description: `The tasks of the Stagecue env '${id}'` }),
    'GET /schema': () => SCHEMAS,
    'GET /openapi.json': ({ id }) => openApiOf(id, Object.keys(routes)),
    'POST /mcp': async (env, ctx) => answerRpc(await readBody(ctx), rpcMethods(gateway, sessions, env), log),
    'GET /ws': (env, ctx) => {
      const id = ctx.query.session_id;
      serveSocket(ctx, () => (id === undefined ? sessions.open(env) : sessions.find(env, id)), log);
    },
    ...taskRoutes(gateway),
  };
  const router = new Router({ sensitive: true });
  for (const [route, handle] of Object.entries(routes)) {
    const [method = '', path] = route.split(' ');
    router.register(`/openenv/:envId/:key${path}`, [method], async (ctx) => {
      const { envId = '', key = '', name = envId } = ctx.params;
      const { env } = await envs.use(envId, { awaitsReset: false }).catch((error) => {
        throw error.status === 404 ? notFound() : error;
      });
      if (!access.isOpenEnvKey(key, env) || name !== envId) throw notFound();
      const answer = await handle(env, ctx);
      if (answer !== undefined) ctx.body = answer;
    });
  }
  const dispatch = router.routes();
  return (ctx) => dispatch(ctx as RouterContext, () => Promise.reject(notFound()));
}
