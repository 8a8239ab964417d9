// The tools that a session offers: the env's, one for its sites, and one that ends the episode.
import { z } from 'zod';
import { type Env, startingClock, startingRules } from '../../api/env.ts';
import type { ToolDescription } from '../../api/shapes.ts';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import { document, Refusal } from '../../lib/issues.ts';
import { DEFAULT_ROLE } from '../../triggers/schema/fields.ts';
import type { GatewayContext } from '../context.ts';
import { describeTool, visibleTools } from '../mcp/listing.ts';
import { jsonSchemaOf, type OfferedTool } from './protocol.ts';
import { siteTools } from './site-tool.ts';

export const endTurnArguments = document({ response: z.string().nullish().describe('Your answer to the user') });

export const END_TURN: OfferedTool = {
  name: 'end_turn',
  description: 'Ends your work on the task. Call it once, when you are done. No tool works after it.',
  input_schema: jsonSchemaOf(endTurnArguments),
};

export async function offeredTools(
  gateway: GatewayContext,
  env: Env,
  listed: ToolDescription[],
): Promise<OfferedTool[]> {
  if (listed.some(({ name }) => name === END_TURN.name))
    throw new Refusal(`a server has a tool named '${END_TURN.name}', which OpenEnv needs; disable it`, { status: 409 });
  const tools = listed.map(({ parameters, ...tool }) => ({ ...tool, input_schema: parameters }));
  return [...tools, ...(await siteTools(gateway, env)), END_TURN];
}

/** What a new rollout would offer. Clients keep this list for every episode, so one with gaps is refused. */
export async function toolsBeforeReset(gateway: GatewayContext, env: Env): Promise<OfferedTool[]> {
  const catalog = await gateway.world.catalog(asAgentsSeeIt(env), true);
  if (catalog.troubles.length > 0)
    throw new Refusal(catalog.troubles.map(({ detail }) => detail).join('; '), { status: 502 });
  const atStart = { ...env, live: { ...env.live, rules: startingRules(env.setup), clock: startingClock(env.setup) } };
  return offeredTools(gateway, env, visibleTools(catalog, atStart, DEFAULT_ROLE).map(describeTool));
}
