// The SDK server that answers one HTTP request, in any revision.

import { type Implementation, Server, type ServerCapabilities, type ServerContext } from '@modelcontextprotocol/server';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/server/validators/ajv';
import { asRefusal } from '../../api/errors.ts';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import type { RpcAnswer, RpcCall, RpcParams } from '../../lib/json-rpc.ts';
import { OUR_NAME } from '../../upstreams/mcp-stateless.ts';
import { toolError } from '../../upstreams/mcp-tools.ts';
import type { ServerLink } from '../../upstreams/world.ts';
import { reportRefusal } from '../refusals.ts';
import { callTool } from './call.ts';
import { listTools } from './listing.ts';
import { isOfferMethod, openServers, serveOffer } from './offers.ts';
import { withQuestionDeadline } from './questions.ts';
import type { ClientCall, Visit } from './visit.ts';

/** Runs the work of one request, with the client's end of it as its revision has that. */
export type RunCall = (
  call: RpcCall,
  context: ServerContext,
  work: (client: ClientCall) => Promise<RpcAnswer>,
) => Promise<RpcAnswer>;

// Building a validator costs more than the call that it would serve.
const jsonSchemaValidator = new AjvJsonSchemaValidator();

/** The requests whose answers say what the servers offer. For all others, whether they do is found out when they are asked. */
const INTRODUCTIONS = ['initialize', 'server/discover', 'subscriptions/listen'];
const EVERYTHING = { tools: {}, prompts: {}, resources: {}, completions: {}, logging: {} };

function capabilitiesOf(servers: [string, ServerLink][]): ServerCapabilities {
  // Rules and the clock change the tools too.
  const merged: Record<string, object> = { tools: { listChanged: true } };
  for (const [, { handshake }] of servers) {
    for (const name of Object.keys(EVERYTHING)) {
      const options = handshake?.capabilities?.[name];
      const had = Object.entries(merged[name] ?? {}).filter(([, isOn]) => isOn);
      if (options) merged[name] = { ...options, ...Object.fromEntries(had) };
    }
  }
  return merged;
}

function instructionsOf(servers: [string, ServerLink][]): string | undefined {
  if (servers.length === 1) return servers[0]?.[1].handshake?.instructions;
  const parts = servers.flatMap(([name, { handshake }]) =>
    handshake?.instructions ? `# ${name}\n\n${handshake.instructions}` : [],
  );
  return parts.join('\n\n') || undefined;
}

async function serveTool(visit: Visit, server: Server, params: RpcParams, client: ClientCall): Promise<RpcAnswer> {
  const { gateway, served, open, role, session } = visit;
  const { name, arguments: args = {} } = params as { name: string; arguments?: Record<string, unknown> };
  try {
    const { result, error, tool } = await callTool(gateway, served, { role, session, name, args, open, client });
    return error ? { error } : { result: server.projectCallToolResult(result as never, tool.outputSchema) };
  } catch (error) {
    const refusal = asRefusal(error, gateway.log);
    await reportRefusal(gateway, served.env, open.request, refusal);
    return { result: { ...toolError(refusal.message) } };
  }
}

async function serve(visit: Visit, server: Server, call: RpcCall, client: ClientCall): Promise<RpcAnswer> {
  if (call.method === 'tools/call') return serveTool(visit, server, call.params as RpcParams, client);
  if (call.method !== 'tools/list') return serveOffer(visit, call, client);
  return { result: { tools: await listTools(visit.gateway, visit.served.env, visit.role) } };
}

/** It has handlers for these methods only, since it lives for one request. An env's only server lends it its name. */
export async function createServer(visit: Visit, methods: string[], run: RunCall): Promise<Server> {
  const links = visit.gateway.world.links(asAgentsSeeIt(visit.served.env));
  const introduction = methods.find((method) => INTRODUCTIONS.includes(method));
  const servers = introduction && (await openServers(visit, introduction));
  const name = (links.length === 1 && links[0]?.[1].handshake?.serverInfo) || OUR_NAME;
  const offered = servers
    ? { capabilities: capabilitiesOf(servers), instructions: instructionsOf(servers) }
    : { capabilities: EVERYTHING };
  const server = new Server(name as Implementation, { ...offered, jsonSchemaValidator });
  for (const method of servers ? [] : methods) {
    if (method !== 'tools/call' && method !== 'tools/list' && !isOfferMethod(method)) continue;
    server.setRequestHandler(method, async ({ params }, context) => {
      const call = { method, params: params as RpcParams };
      const { result, error } = await run(call, context, (client) =>
        withQuestionDeadline(visit, () => serve(visit, server, call, client)),
      );
      if (error) throw Object.assign(new Error(error.message), error);
      return result as never;
    });
  }
  return server;
}
