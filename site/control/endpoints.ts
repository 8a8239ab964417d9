import { bind } from '../api/binding.ts';
import { userOf } from '../api/call.ts';
import { jsonReply, type Reply } from '../api/reply.ts';
import type { Id } from '../collections/baseline.ts';
import { messageOf, SiteError } from '../errors.ts';
import { readBody, readLoad } from '../http/body.ts';
import type { Endpoint, Endpoints } from '../http/dispatch.ts';
import type { Visit } from '../http/visit.ts';
import { CARD_PATH, MCP_PATH, RPC_PATH, SESSION_PATH, STATE_PATH } from '../paths.ts';
import { declares, type Runtime } from '../runtime.ts';
import { cardOf } from './card.ts';
import { answerRpc } from './data-plane.ts';
import { createMcpEndpoint } from './mcp.ts';
import { type Operation, stateOf, syncTime, websiteOperations } from './operations.ts';
import { failingChecks } from './readiness.ts';

const controlError = (status: number, code: string, message: string): Reply =>
  jsonReply({ ok: false, error: { code, message } }, status);

const operationEndpoint =
  ({ method, request, run }: Operation): Endpoint =>
  async (ctx, visit) => {
    try {
      const { value, encoding } =
        method === 'GET' ? { value: ctx.query, encoding: 'text' as const } : await readBody(ctx);
      return jsonReply(await run(bind(request, value, encoding), visit));
    } catch (error) {
      if (error instanceof SiteError && error.status < 500)
        return controlError(error.status, error.code, error.message);
      return controlError(500, 'extension_failed', messageOf(error));
    }
  };

const sessionReply = (user: Id | null, { role }: Visit, issue: boolean): Reply => ({
  ...jsonReply({ user, role, signed_in: user !== null }),
  session: issue ? user : undefined,
});

const sessionEndpoints: Record<string, Endpoint> = {
  GET: (_, visit) => {
    const user = userOf(visit.session, visit.universe.copy(visit.sid));
    return sessionReply(user, visit, visit.session === undefined && user !== null);
  },
  DELETE: (_, visit) => sessionReply(null, visit, true),
};

/** Everything that a site serves without declaring it. */
export async function createEndpoints(runtime: Runtime): Promise<Endpoints> {
  const { controlToken } = runtime.deployment;
  const guarded =
    (endpoint: Endpoint): Endpoint =>
    (ctx, visit) => {
      if (!controlToken || visit.credentials.controlToken) return endpoint(ctx, visit);
      const refusal = controlError(401, 'unauthorized', 'this needs the control token, as "Authorization: Bearer …"');
      return { ...refusal, headers: [['WWW-Authenticate', 'Bearer']] };
    };

  const operations = websiteOperations(runtime);
  const card = jsonReply(cardOf(runtime, operations));
  const endpoints: Endpoints = new Map();
  endpoints.set(CARD_PATH, { GET: () => card });
  endpoints.set(RPC_PATH, {
    POST: guarded(async (ctx, { universe }) => answerRpc(await readLoad(ctx), runtime.universes, universe)),
  });
  for (const operation of [...Object.values(operations), syncTime]) {
    endpoints.set(operation.endpoint, { [operation.method]: guarded(operationEndpoint(operation)) });
  }
  endpoints.set(runtime.healthPath, {
    GET: async (_, { universe }) => {
      const failing = await failingChecks(runtime, universe);
      return failing.length === 0
        ? jsonReply({ status: 'ok' })
        : jsonReply({ status: 'starting', waiting_for: failing }, 503);
    },
  });
  if (!declares(runtime, SESSION_PATH)) endpoints.set(SESSION_PATH, sessionEndpoints);
  if (!declares(runtime, STATE_PATH)) {
    endpoints.set(STATE_PATH, {
      GET: guarded((ctx, { universe, sid }) => jsonReply(stateOf(universe, sid, ctx.query.only === 'diff'))),
    });
  }
  if (runtime.tools.length > 0) endpoints.set(MCP_PATH, { POST: await createMcpEndpoint(runtime) });
  return endpoints;
}
