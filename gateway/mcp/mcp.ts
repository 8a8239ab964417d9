// Each request gets a server of its own and the session id carries the role, so any gateway can take any request.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { CallToolRequestSchema, type CallToolResult, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { asRefusal } from '../../api/errors.ts';
import { toolError } from '../../envs/own-tools.ts';
import { isObject } from '../../lib/issues.ts';
import { coalesced } from '../../lib/timing.ts';
import { EnvCache } from '../cache/cache.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import type { GatewayContext } from '../context.ts';
import { reportRefusal } from '../refusals.ts';
import { callTool } from './call.ts';
import { listTools, visibleTools } from './listing.ts';

const SESSION_HEADER = 'mcp-session-id';
// Building a validator costs more than the call that it would serve.
const options = { capabilities: { tools: { listChanged: true } }, jsonSchemaValidator: new AjvJsonSchemaValidator() };

function callerOf(
  { access }: GatewayContext,
  { env }: ServedEnv,
  request: IncomingMessage,
): { role: string; session?: string } {
  const sessionId = request.headers[SESSION_HEADER];
  return typeof sessionId === 'string' ? access.readSession(env, sessionId) : { role: access.roleOf(request, env) };
}

export async function serveMcp(
  gateway: GatewayContext,
  served: ServedEnv,
  open: OpenCall,
  message?: unknown,
): Promise<void> {
  const { access, log } = gateway;
  const { request, response } = open;
  const opens = isObject(message) && message.method === 'initialize';
  if (opens) delete request.headers[SESSION_HEADER];
  const caller = callerOf(gateway, served, request);
  if (opens) response.setHeader(SESSION_HEADER, access.openSession(served.env, caller.role));

  const server = new Server({ name: 'stagecue', version: '1' }, options);
  server.setRequestHandler(ListToolsRequestSchema, async () => ({
    tools: await listTools(gateway, served.env, caller.role),
  }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params: { name, arguments: args = {} } }) => {
    const result = await callTool(gateway, served, { ...caller, name, args, isMcp: true, open }).catch(
      async (error) => {
        const refusal = asRefusal(error, log);
        await reportRefusal(gateway, served.env, request, refusal);
        return toolError(refusal.message);
      },
    );
    return result as CallToolResult;
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  await server.connect(transport);
  response.once('close', () => void server.close());
  if (request.method === 'GET') {
    // It only listens, so a reset has no cause to end it.
    open.outlivesResets = true;
    await announceChanges(gateway, served, caller.role, server, response);
  }
  // A client that has left would leave the transport waiting to answer it.
  await Promise.race([
    transport.handleRequest(request, response, message),
    new Promise((resolve) => response.once('close', resolve)),
  ]);
}

/** Tells a listening client when a rule or the clock changes the tools that its role sees. */
async function announceChanges(
  { envs, world }: GatewayContext,
  served: ServedEnv,
  role: string,
  server: Server,
  response: ServerResponse,
): Promise<void> {
  const names = async (): Promise<string> =>
    visibleTools(await world.catalog(served.env), served.env, role)
      .map(({ name }) => name)
      .join('\n');
  let announced: string | undefined;
  const compare = coalesced(async () => {
    const [before, now] = [announced, await names()];
    announced = now;
    if (before !== undefined && before !== now) await server.sendToolListChanged().catch(() => {});
  });
  const { ref } = served.env;
  const end = (): void => void server.close();
  envs.changes.on(ref, compare).on(EnvCache.STOPPING, end);
  response.once('close', () => envs.changes.off(ref, compare).off(EnvCache.STOPPING, end));
  await compare();
}
