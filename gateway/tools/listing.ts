import type { ToolDescription } from '../../triggers/api/shapes.ts';
import type { Env } from '../../triggers/env.ts';
import { Refusal } from '../../triggers/issues.ts';
import { isAllowed } from '../../triggers/permissions.ts';
import { pythonRepr } from '../../triggers/python.ts';
import type { Tool, World } from '../../triggers/world.ts';
import { ownTools } from './own-tools.ts';

export const mayUse = ({ live }: Env, role: string, tool: Pick<Tool, 'name' | '_meta'>): boolean =>
  isAllowed(live.rules, role, tool.name, tool._meta?.['agentenv.io/hiddenByDefault'] === true);

export const stillDiscovering = (servers: string[]): Refusal =>
  new Refusal(`Tool discovery has not completed: the MCP servers ${pythonRepr(servers)} have not answered`, {
    status: 503,
  });

/** Refuses while a server is missing, since a client that is handed part of the list would keep it. */
export async function visibleTools(world: World, env: Env, role: string): Promise<Tool[]> {
  const { byName, undiscovered } = await world.catalog(env);
  if (undiscovered.length > 0) throw stillDiscovering(undiscovered);
  const own = ownTools(env).filter(({ tool }) => !byName.has(tool.name));
  return [...byName.values(), ...own].map(({ tool }) => tool).filter((tool) => mayUse(env, role, tool));
}

export const describeTool = ({ name, description = '', inputSchema }: Tool): ToolDescription => ({
  name,
  description,
  parameters: inputSchema,
});
