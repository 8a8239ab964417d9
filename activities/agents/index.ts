import { a2aLink } from './a2a-link.ts';
import type { Agent, AgentLink } from './agent.ts';
import { commandLink } from './command.ts';
import { httpLink } from './http.ts';
import type { Backstage } from './sandbox/backstage.ts';

/** Starts nothing. */
export async function linkTo(agent: Agent, backstage: () => Promise<Backstage>): Promise<AgentLink> {
  if (agent.a2a !== undefined) return a2aLink(agent.a2a, agent);
  if (agent.http !== undefined) return httpLink(agent.http, agent);
  return commandLink(agent.command as string[], agent, backstage);
}
