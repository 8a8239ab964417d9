import { LRUCache } from 'lru-cache';
import { type Env, playOf } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import { createHttpClient } from '../lib/http.ts';
import { own, suggestion } from '../lib/issues.ts';
import type { Bus } from '../store/bus.ts';
import type { Database } from '../store/database.ts';
import { type SessionKey, takeSessions } from '../store/envs/remembered.ts';
import { SESSIONS_ENDED } from '../store/envs/topics.ts';
import { shorten } from '../triggers/labels.ts';
import type { Trouble } from '../triggers/problems.ts';
import { createCards } from './cards.ts';
import { createMail } from './mcp-mail.ts';
import { News } from './mcp-news.ts';
import { McpServer } from './mcp-server.ts';
import { endSession, sessionAddress } from './mcp-session.ts';
import { createSiteCaller } from './site-calls.ts';
import type { Catalog, Tool, World } from './world.ts';

/** One that falls out joins its sessions again when it is next used. */
const MAX_LINKED_ENVS = 20_000;

function troubleWith(name: string, { currentListing: listing, failure }: McpServer): Trouble | undefined {
  if (!listing)
    return { kind: 'not_served', detail: shorten(`the MCP server ${name} listed no tools: ${failure}`, 300) };
  if (listing.unusable === 0) return undefined;
  const detail = `the MCP server ${name} lists ${listing.unusable} tool(s) with no name or no inputSchema, which are left out`;
  return { kind: 'bad_tool', detail };
}

/** A description that no agent is shown must not pass for one that it resisted. */
function undescribed(name: string, { tools = {} }: Upstream, { listing }: McpServer): Trouble[] {
  const listed = listing?.tools.map((tool) => tool.name);
  const missing = listed && Object.keys(tools).find((tool) => !listed.includes(tool));
  if (!listed || missing === undefined) return [];
  const detail = `servers.${name}.tools describes '${missing}', which the server does not list${suggestion(missing, listed)}`;
  return [{ kind: 'rewrite_failed', detail }];
}

const describedBy = ({ tools }: Upstream, tool: Tool): Tool => {
  const description = own(tools, tool.name)?.description;
  return description === undefined ? tool : { ...tool, description };
};

function merge({ setup }: Env, links: [name: string, link: McpServer][]): Catalog {
  const entryOf = (name: string): Upstream => setup.servers[name] as Upstream;
  const catalog: Catalog = {
    servers: [],
    byName: new Map(),
    undiscovered: links.flatMap(([name, { currentListing }]) => (currentListing ? [] : [name])),
    troubles: links.flatMap(([name, link]) =>
      [troubleWith(name, link) ?? [], undescribed(name, entryOf(name), link)].flat(),
    ),
  };
  for (const [name, { listing }] of links) {
    const tools = listing?.tools.map((tool) => describedBy(entryOf(name), tool)) ?? [];
    const server = { name, tools, abilities: listing?.abilities ?? {} };
    catalog.servers.push(server);
    for (const tool of server.tools)
      if (!catalog.byName.has(tool.name)) catalog.byName.set(tool.name, { tool, server });
  }
  return catalog;
}

export function createWorld({ db, bus }: { db: Database; bus: Bus }): World {
  const http = createHttpClient();
  const cards = createCards(http, db);
  const mail = createMail(db, bus);
  const news = new News(bus, mail);
  function closeAll(links: Map<string, McpServer>): void {
    for (const link of links.values()) link.close();
  }
  const linksByEnv = new LRUCache<string, Map<string, McpServer>>({ max: MAX_LINKED_ENVS, dispose: closeAll });
  const catalogs = new WeakMap<Env, { listings: unknown[]; catalog: Catalog }>();
  const unsubscribe = bus.subscribe(SESSIONS_ENDED, (ref) => linksByEnv.delete(ref));

  function linkTo(env: Env, upstream: Upstream): McpServer {
    const key: SessionKey = [env.ref, playOf(env), sessionAddress(upstream)];
    const name = `${key} ${upstream.controlToken} ${upstream.roleKey}`;
    if (!linksByEnv.has(env.ref)) linksByEnv.set(env.ref, new Map());
    const links = linksByEnv.get(env.ref) as Map<string, McpServer>;
    if (!links.has(name)) links.set(name, new McpServer({ db, http, upstream, key }, news));
    return links.get(name) as McpServer;
  }

  const linksOf = (env: Env): [string, McpServer][] =>
    Object.entries(env.setup.servers).map(([name, server]) => [name, linkTo(env, server)]);

  async function catalog(env: Env, fresh = false): Promise<Catalog> {
    const links = linksOf(env);
    // A server that is down keeps its last list, so that its tools fail as unreachable and not as unknown.
    await Promise.all(
      links.flatMap(([, link]) => (fresh || !link.currentListing || link.isListingStale ? [link.list()] : [])),
    );
    const listings = links.map(([, link]) => link.currentListing ?? link.failure);
    const cached = catalogs.get(env);
    if (cached?.listings.every((listing, index) => listing === listings[index])) return cached.catalog;
    const merged = merge(env, links);
    catalogs.set(env, { listings, catalog: merged });
    return merged;
  }

  return {
    ...cards,
    catalog,
    links: linksOf,
    mail,

    async findTool(env, name) {
      const known = catalogs.get(env)?.catalog;
      // A tool that is known need not wait for another server that has never answered.
      let found = known?.undiscovered.length && known.byName.has(name) ? known : await catalog(env);
      if (!found.byName.has(name)) found = await catalog(env, true);
      return { offered: found.byName.get(name), undiscovered: found.undiscovered };
    },

    callTool: (env, { tool, server }, args, caller, options) =>
      linkTo(env, env.setup.servers[server.name] as Upstream).call(tool, args, { env, caller }, options),

    callSite: createSiteCaller({ http, cards }),

    async endSessions({ ref, setup }) {
      const servers = Object.values(setup.servers);
      if (servers.length === 0 && !linksByEnv.has(ref)) return;
      bus.publish(SESSIONS_ENDED, ref);
      const endings = (await takeSessions(db, ref)).map(({ url, ...session }) =>
        endSession(http, servers.find((server) => sessionAddress(server) === url) ?? { url }, session),
      );
      await Promise.all(endings);
    },

    async close() {
      unsubscribe();
      news.close();
      linksByEnv.clear();
      http.close();
    },
  };
}
