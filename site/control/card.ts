import { jsonSchemaOf } from '../api/binding.ts';
import type { JsonObject } from '../json.ts';
import { CLOCK_URI, MCP_PATH, RPC_PATH, SESSION_PATH, STATE_PATH, WEBSITE_URI } from '../paths.ts';
import { declares, type Runtime } from '../runtime.ts';
import { DATA_OPERATIONS } from './data-plane.ts';
import { type Operation, syncTime } from './operations.ts';

/** What a Stagecue gateway may rely on, beyond website/v1. */
export const STAGECUE_FEATURES = { rollouts: true, envs: true, idempotency: true };

function extension(uri: string, params: JsonObject, operations: Record<string, Operation>): JsonObject {
  const methods = Object.entries(operations).map(([name, { method, endpoint, request }]) => [
    name,
    { method, endpoint, request: jsonSchemaOf(request) },
  ]);
  return { uri, description: null, required: null, params: { ...params, methods: Object.fromEntries(methods) } };
}

export function cardOf(runtime: Runtime, operations: Record<string, Operation>): JsonObject {
  const { routes, tools } = runtime;
  const website = {
    domains: runtime.options.domains ?? [],
    health: runtime.healthPath,
    routes: routes.map(({ method, path, name, roles }) => ({
      method,
      path: path.cardPath,
      name,
      roles: roles ?? null,
    })),
    session_cookie: runtime.sessions.cookie,
    session_path: SESSION_PATH,
    state: declares(runtime, STATE_PATH) ? undefined : { path: STATE_PATH },
    stagecue: STAGECUE_FEATURES,
  };
  return {
    name: runtime.name,
    protocolVersion: '1.0',
    url: RPC_PATH,
    preferredTransport: 'JSONRPC',
    additionalInterfaces: tools.length > 0 ? [{ url: MCP_PATH, transport: 'mcp' }] : [],
    children_environments: null,
    capabilities: {
      operations: DATA_OPERATIONS,
      tools: tools.length > 0 ? tools.map(({ listing }) => listing) : null,
      extensions: [
        extension(WEBSITE_URI, website, operations),
        extension(CLOCK_URI, { endpoint: syncTime.endpoint }, { sync_time: syncTime }),
      ],
    },
  };
}
