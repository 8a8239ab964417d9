import type { Env } from '../../api/env.ts';
import type { ToolDescription } from '../../api/shapes.ts';
import { ownTools } from '../../envs/own-tools.ts';
import { Refusal } from '../../lib/issues.ts';
import { pythonRepr } from '../../lib/python.ts';
import { isAllowed } from '../../triggers/permissions.ts';
import type { Catalog, Tool } from '../../upstreams/world.ts';
import { STORE_WAIT_MS } from '../barrier/hold.ts';
import type { GatewayContext } from '../context.ts';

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
export async function listTools({ world, recorder }: GatewayContext, env: Env, role: string): Promise<Tool[]> {
  const catalog = await world.catalog(env);
  await recorder.briefly(
    env,
    STORE_WAIT_MS,
    Promise.all(catalog.troubles.map((trouble) => recorder.report(env, trouble))),
  );
  return visibleTools(catalog, env, role);
}

export const describeTool = ({ name, description = '', inputSchema }: Tool): ToolDescription => ({
  name,
  description,
  parameters: inputSchema,
});
