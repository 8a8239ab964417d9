import type { Env } from '../../api/env.ts';
import type { TOOL_ROUTES } from '../../api/env-routes.ts';
import { change } from '../../envs/change.ts';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import { ownTools } from '../../envs/own-tools.ts';
import { Refusal } from '../../lib/issues.ts';
import { changeRules, type RoleRules, type RuleChange, rulesOf } from '../../triggers/permissions.ts';
import type { ServerTools } from '../../upstreams/world.ts';
import type { GatewayContext } from '../context.ts';
import { callTool } from '../mcp/call.ts';
import { describeTool, listTools } from '../mcp/listing.ts';
import { serveMcp } from '../mcp/mcp.ts';
import type { Handlers } from './router.ts';

async function writeRule(gateway: GatewayContext, env: Env, rule: RuleChange): Promise<RoleRules & { role: string }> {
  const changed = await change(gateway, env, ({ live }) => ({
    live: { ...live, rules: changeRules(live.rules, rule) },
  }));
  return { role: rule.role, ...rulesOf(changed.env.live.rules, rule.role) };
}

function clashesAmong(servers: ServerTools[]): Record<string, string[]> {
  const offeredBy = new Map<string, string[]>();
  for (const server of servers) {
    for (const { name } of server.tools) offeredBy.set(name, [...(offeredBy.get(name) ?? []), server.name]);
  }
  return Object.fromEntries([...offeredBy].filter(([, names]) => names.length > 1));
}

export const toolHandlers: Handlers<typeof TOOL_ROUTES> = {
  async step({ gateway, served, ctx, open, body: { action, tool_name: name, arguments: args = {} } }) {
    const role = gateway.access.roleOf(ctx.req, served.env);
    if (action === 'list_tools') return { tools: (await listTools(gateway, served.env, role)).map(describeTool) };
    if (name === undefined) throw new Refusal("Missing or invalid 'tool_name' field");
    const { result } = await callTool(gateway, served, { name, args, role, open });
    return { ...result, isError: result.isError === true, changelog_id: null };
  },

  async mcp({ gateway, served, ctx, open, body }) {
    await serveMcp(gateway, served, open, body);
    ctx.respond = false;
  },

  async mcpStream({ gateway, served, ctx, open }) {
    await serveMcp(gateway, served, open);
    ctx.respond = false;
  },

  // A session holds nothing that could be freed.
  mcpEnd() {},

  async tools({ gateway, env }) {
    const { servers } = await gateway.world.catalog(asAgentsSeeIt(env), true);
    const own = ownTools(env).map(({ tool }) => tool);
    const listed = own.length > 0 ? [...servers, { name: 'gateway', tools: own }] : servers;
    const { rules } = env.live;
    return {
      mcp_servers: listed.map(({ name, tools }) => ({ name, tools: tools.map(describeTool) })),
      changelog_id: null,
      roles: Object.fromEntries(Object.keys(rules).map((role) => [role, rulesOf(rules, role)])),
      tool_name_clashes: clashesAmong(servers),
    };
  },

  enableTools: ({ gateway, env, body }) => writeRule(gateway, env, { ...body, action: 'enable' }),
  disableTools: ({ gateway, env, body }) => writeRule(gateway, env, { ...body, action: 'disable' }),
};
