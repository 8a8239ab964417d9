import type { Upstream } from '../../../api/env-document.ts';
import { NotSent } from '../../../lib/delivery.ts';
import { pythonRepr } from '../../../lib/python.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../../triggers/schema/trigger.ts';
import { render } from '../../../triggers/templates.ts';
import type { Caller } from '../../../upstreams/caller.ts';
import { resultText } from '../../../upstreams/world.ts';
import { asWrite, type CallResult, forLog, MissingUpstream, type Prepared, RESULTS, type StepContext } from './kind.ts';

export async function callTool(
  context: StepContext,
  name: string,
  args: object,
  caller: Caller,
  timeoutSeconds: number,
  isAction = false,
): Promise<CallResult> {
  const { world, env } = context;
  const { offered, undiscovered } = await world.findTool(env, name);
  if (!offered && undiscovered.length > 0)
    throw new NotSent(`the MCP servers ${pythonRepr(undiscovered)} have not answered`);
  if (!offered) throw new MissingUpstream(`unknown tool ${pythonRepr(name)}`);
  await context.confirmLease();
  const send = async (): Promise<CallResult> => {
    const { result, delivery } = await world.callTool(env, offered, args, caller, { timeoutMs: timeoutSeconds * 1000 });
    const reason = result.isError ? `${name} returned an error` : undefined;
    return { result: RESULTS[delivery], reason, text: resultText(result) };
  };
  const { tool, server } = offered;
  if (!isAction || tool.annotations?.readOnlyHint) return send();
  return asWrite(context, env.setup.servers[server.name] as Upstream, server.abilities, send);
}

export function prepareTool(action: ActionOf<'tool'>, context: StepContext): Prepared {
  const { tool, args = {}, as, timeout_seconds = DEFAULT_TIMEOUT_SECONDS } = action;
  const rendered = render(args, context.values) as object;
  const detail = { tool, args: forLog(context, args), as };
  return {
    detail,
    about: detail,
    traced: { kind: 'internal_tool_call', fields: { tool, arguments: detail.args, as: as ?? null } },
    send: () =>
      callTool(
        context,
        tool,
        rendered,
        { role: as, forWorld: true, idempotencyKey: context.key },
        timeout_seconds,
        true,
      ),
    async isIdempotent() {
      const { offered } = await context.world.findTool(context.env, tool);
      const { idempotentHint, readOnlyHint } = offered?.tool.annotations ?? {};
      return action.idempotent ?? Boolean(idempotentHint || readOnlyHint || offered?.server.abilities.idempotency);
    },
  };
}
