import { LRUCache } from 'lru-cache';
import type { Env } from '../../triggers/env.ts';
import type { Upstream } from '../../triggers/schema/env.ts';
import { type Caller, type Catalog, callerHeaders, type World, withRolloutParam } from '../../triggers/world.ts';
import { createCards } from './cards.ts';
import { createHttpClient } from './http.ts';
import { type Listing, McpServer } from './mcp-server.ts';

const MAX_SESSIONS = 5000;

const callMeta = (env: Env, { role, session, forWorld, idempotencyKey }: Caller): Record<string, unknown> => ({
  'agentenv.io/role': role,
  'agentenv.io/session': session,
  'agentenv.io/rollout': env.setup.rollout && env.id,
  'agentenv.io/actor': forWorld ? 'world' : undefined,
  'agentenv.io/idempotencyKey': idempotencyKey,
});

function merge(names: string[], listings: (Listing | undefined)[]): Catalog {
  const catalog: Catalog = {
    servers: [],
    byName: new Map(),
    undiscovered: names.filter((_, index) => !listings[index]),
  };
  for (const [index, name] of names.entries()) {
    const server = { name, tools: [], abilities: {}, ...listings[index] };
    catalog.servers.push(server);
    for (const tool of server.tools)
      if (!catalog.byName.has(tool.name)) catalog.byName.set(tool.name, { tool, server });
  }
  return catalog;
}

export function createWorld(): World {
  const http = createHttpClient();
  const sessions = new LRUCache<string, McpServer>({ max: MAX_SESSIONS, dispose: (server) => void server.close() });
  const catalogs = new WeakMap<Env, { listings: (Listing | undefined)[]; catalog: Catalog }>();

  function sessionWith(upstream: Upstream): McpServer {
    const key = `${upstream.url} ${upstream.controlToken} ${upstream.roleKey}`;
    if (!sessions.has(key)) sessions.set(key, new McpServer(upstream, http));
    return sessions.get(key) as McpServer;
  }

  async function catalog(env: Env, fresh = false): Promise<Catalog> {
    const servers = Object.values(env.setup.servers).map(sessionWith);
    // A server that is down keeps its last list, so that its tools fail as unreachable and not as unknown.
    await Promise.allSettled(servers.flatMap((server) => (fresh || !server.listing ? [server.list()] : [])));
    const listings = servers.map((server) => server.listing);
    const cached = catalogs.get(env);
    if (cached?.listings.every((listing, index) => listing === listings[index])) return cached.catalog;
    const merged = merge(Object.keys(env.setup.servers), listings);
    catalogs.set(env, { listings, catalog: merged });
    return merged;
  }

  return {
    ...createCards(http),
    catalog,

    async findTool(env, name) {
      const known = catalogs.get(env)?.catalog;
      // A tool that is known need not wait for another server that has never answered.
      let found = known?.undiscovered.length && known.byName.has(name) ? known : await catalog(env);
      if (!found.byName.has(name)) found = await catalog(env, true);
      return { offered: found.byName.get(name), undiscovered: found.undiscovered };
    },

    callTool: (env, { tool, server }, args, caller, timeoutMs, awaitRoom) =>
      sessionWith(env.setup.servers[server.name] as Upstream).call(
        tool.name,
        args,
        callMeta(env, caller),
        timeoutMs,
        awaitRoom,
      ),

    async callSite(env, upstream, { method, target, body, caller, control, timeoutMs }) {
      const headers = callerHeaders(env, upstream, caller);
      if (control && upstream.controlToken) headers.authorization = `Bearer ${upstream.controlToken}`;
      if (body !== undefined) headers['content-type'] = 'application/json';
      const request = { method, headers, body: JSON.stringify(body), timeoutMs };
      const answer = await http.send(upstream.url, withRolloutParam(env, upstream, target), request);
      return { status: answer.status, text: answer.body.toString() };
    },

    async close() {
      await Promise.all([...sessions.values()].map((server) => server.close()));
      http.close();
    },
  };
}
