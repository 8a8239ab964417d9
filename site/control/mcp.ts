import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { checkRole } from '../api/call.ts';
import { errorReply, FAULT_HEADER, JSON_TYPE, type Reply } from '../api/reply.ts';
import type { Tool } from '../api/tools.ts';
import { wallTime } from '../clock.ts';
import { InvalidParams } from '../errors.ts';
import { readBody } from '../http/body.ts';
import { CLAIMS, checkClaim, trustedRole } from '../http/credentials.ts';
import type { Endpoint } from '../http/dispatch.ts';
import { SENT } from '../http/pages.ts';
import type { Visit } from '../http/visit.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { Runtime } from '../runtime.ts';
import { STAGECUE_FEATURES } from './card.ts';

function resultOf({ status, type, body = '', headers }: Reply): CallToolResult {
  const text = body.toString();
  const content = [{ type: 'text' as const, text }];
  const fault = headers?.find(([name]) => name === FAULT_HEADER)?.[1];
  if (fault) return { content, isError: true, _meta: { 'agentenv.io/fault': fault } };
  if (status >= 400) return { content, isError: true };
  const value: unknown = type === JSON_TYPE ? JSON.parse(text) : undefined;
  return isObject(value) ? { content, structuredContent: value } : { content };
}

function metaValue(meta: JsonObject, name: string): string | undefined {
  const value = meta[`agentenv.io/${name}`] ?? undefined;
  if (value === undefined || typeof value === 'string') return value;
  throw new InvalidParams(`_meta["agentenv.io/${name}"] must be a string`);
}

/** The first claim in a message or batch, named as it was sent. */
function claimIn(message: unknown): string | undefined {
  const metas = [message].flat().map((each) => isObject(each) && isObject(each.params) && each.params._meta);
  const keys = CLAIMS.map((name) => `agentenv.io/${name}`);
  const key = keys.find((name) => metas.some((meta) => isObject(meta) && meta[name] != null));
  return key && `_meta["${key}"]`;
}

/** MCP over streamable HTTP, with no sessions: every call says for itself who makes it. */
export async function createMcpEndpoint(runtime: Runtime): Promise<Endpoint> {
  // The MCP library takes longer to load than the rest of a site, and many sites have no tools.
  const { Server } = await import('@modelcontextprotocol/sdk/server/index.js');
  const { StreamableHTTPServerTransport } = await import('@modelcontextprotocol/sdk/server/streamableHttp.js');
  const { AjvJsonSchemaValidator } = await import('@modelcontextprotocol/sdk/validation/ajv');
  const { CallToolRequestSchema, ErrorCode, ListToolsRequestSchema, McpError } = await import(
    '@modelcontextprotocol/sdk/types.js'
  );
  const { name, tools, universes, callRoute } = runtime;
  const listing = tools.map((tool) => ({
    ...tool.listing,
    annotations: { readOnlyHint: tool.route.method === 'GET' },
  }));
  const serverOptions = {
    capabilities: { tools: {}, experimental: { stagecue: STAGECUE_FEATURES } },
    // Shared, since making one costs more than all the rest of a call.
    jsonSchemaValidator: new AjvJsonSchemaValidator(),
  };

  async function call(tool: Tool, args: JsonObject, meta: JsonObject, visit: Visit): Promise<Reply> {
    const claimedRole = metaValue(meta, 'role');
    const role = claimedRole ? trustedRole(claimedRole, visit.credentials) : visit.role;
    checkRole(tool.route, role);
    const universe = universes.open({
      env: metaValue(meta, 'env') ?? visit.scope.env,
      rollout: metaValue(meta, 'rollout') ?? visit.scope.rollout,
    });
    const sameUniverse = universe === visit.universe;
    return callRoute(tool.route, tool.bind(args), {
      ...visit,
      universe,
      role,
      time: (sameUniverse && visit.time) || ((await universe.clock?.read()) ?? wallTime()).time,
      session: sameUniverse ? visit.session : undefined,
      actor: (metaValue(meta, 'actor') ?? visit.actor) === 'world' ? 'world' : 'agent',
      idempotencyKey: metaValue(meta, 'idempotencyKey') ?? visit.idempotencyKey,
    });
  }

  return async (ctx, visit) => {
    const { value: message } = await readBody(ctx);
    const claim = claimIn(message);
    if (claim) checkClaim(claim, visit.credentials, runtime.deployment);
    const server = new Server({ name, version: '1.0' }, serverOptions);
    server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: listing }));
    server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
      const tool = tools.find(({ route }) => route.name === params.name);
      if (!tool) throw new McpError(ErrorCode.InvalidParams, `unknown tool: ${params.name}`);
      return resultOf(await call(tool, params.arguments ?? {}, params._meta ?? {}, visit).catch(errorReply));
    });
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
    ctx.respond = false;
    ctx.res.once('close', () => void server.close());
    await server.connect(transport);
    await transport.handleRequest(ctx.req, ctx.res, message);
    return SENT;
  };
}
