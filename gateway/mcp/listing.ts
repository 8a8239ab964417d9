import type { Card } from '../../api/card.ts';
import type { Env } from '../../api/env.ts';
import type { Upstream } from '../../api/env-document.ts';
import type { ToolDescription } from '../../api/shapes.ts';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import { ownTools } from '../../envs/own-tools.ts';
import { sameAddress } from '../../envs/upstreams.ts';
import { Refusal } from '../../lib/issues.ts';
import { pythonRepr } from '../../lib/python.ts';
import { isExecutorRole } from '../../triggers/config.ts';
import { isAllowed } from '../../triggers/permissions.ts';
import type { Trouble } from '../../triggers/problems.ts';
import type { Catalog, Tool } from '../../upstreams/world.ts';
import { STORE_WAIT_MS } from '../barrier/recorder.ts';
import type { GatewayContext } from '../context.ts';
import type { Visit } from './visit.ts';

/** A site's card lists the tools of its /mcp endpoint, which may be a hidden server though the site is not hidden. */
export function withoutHiddenTools({ setup }: Env, upstream: Upstream, card: Card): Card {
  const servers = Object.values(setup.servers).filter((server) => sameAddress(server, upstream));
  if (servers.length === 0 || servers.some(({ hidden }) => !hidden)) return card;
  return { ...card, capabilities: { ...card.capabilities, tools: null } } as Card;
}

/** The sessions with the servers are the agent's, so an executor's client has no say in what they are told. */
export function greetServers({ gateway, served: { env }, role, capabilities }: Visit): void {
  if (Object.keys(capabilities).length === 0 || isExecutorRole(env.live.config, role)) return;
  for (const [, link] of gateway.world.links(asAgentsSeeIt(env))) link.expect(capabilities);
}

export const reportTroubles = ({ recorder }: GatewayContext, env: Env, troubles: Trouble[]): Promise<unknown> =>
  recorder.briefly(env, STORE_WAIT_MS, Promise.all(troubles.map((trouble) => recorder.report(env, trouble))));

export const mayUse = ({ live }: Env, role: string, tool: Pick<Tool, 'name' | '_meta'>): boolean =>
  isAllowed(live.rules, role, tool.name, tool._meta?.['agentenv.io/hiddenByDefault'] === true);

export const stillDiscovering = (servers: string[]): Refusal =>
  new Refusal(`Tool discovery has not completed: the MCP servers ${pythonRepr(servers)} have not answered`, {
    status: 503,
  });

export function visibleTools({ byName }: Catalog, env: Env, role: string): Tool[] {
  const own = ownTools(env).filter(({ tool }) => !byName.has(tool.name));
  return [...byName.values(), ...own].map(({ tool }) => tool).filter((tool) => mayUse(env, role, tool));
}

/** For the agent. A server or a tool that is missing costs only itself, and marks the env. */
export async function listTools(gateway: GatewayContext, env: Env, role: string): Promise<Tool[]> {
  const catalog = await gateway.world.catalog(asAgentsSeeIt(env), true);
  await reportTroubles(gateway, env, catalog.troubles);
  return visibleTools(catalog, env, role);
}

export const describeTool = ({ name, description = '', inputSchema }: Tool): ToolDescription => ({
  name,
  description,
  parameters: inputSchema,
});
