import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { readCauses } from '../../store/envs/intents.ts';
import { causeOf } from '../../triggers/cause.ts';
import { type Env, isExecutorRole } from '../../triggers/env.ts';
import { LOSES_DIGITS, losesDigits, Refusal } from '../../triggers/issues.ts';
import { shorten } from '../../triggers/labels.ts';
import type { ToolCall } from '../../triggers/matching/calls.ts';
import { readValue } from '../../triggers/paths.ts';
import { type AwaitRoom, CallTimeout, NotSent, resultText, type Tool, type ToolResult } from '../../triggers/world.ts';
import type { GatewayContext } from '../context.ts';
import { STORE_WAIT_MS } from '../detection/hold.ts';
import { applyLatency } from '../detection/intercepts.ts';
import { actorOf, traceLine } from '../detection/trace.ts';
import { type Reading, watchCall } from '../detection/watch.ts';
import type { ServedEnv } from '../envs/served-env.ts';
import { withinDepth } from '../sites/bodies.ts';
import { within } from '../timing.ts';
import { withAnswerRoom } from './answer-room.ts';
import { mayUse, stillDiscovering } from './listing.ts';
import { ownTools, toolError } from './own-tools.ts';

export interface ToolRequest {
  name: string;
  args: Record<string, unknown>;
  role: string;
  /** Set for MCP callers; the others came through /step. */
  session?: string;
  isMcp: boolean;
  response: ServerResponse;
}

const TOOL_TIMEOUT_MS = 600_000;

interface Callable {
  tool: Tool;
  run(awaitRoom: AwaitRoom): Promise<ToolResult>;
}

async function find(gateway: GatewayContext, env: Env, { name, args, role, session }: ToolRequest): Promise<Callable> {
  const { world, addresses } = gateway;
  const own = ownTools(env).find(({ tool }) => tool.name === name);
  const { offered, undiscovered } = own
    ? { offered: (await world.catalog(env)).byName.get(name), undiscovered: [] }
    : await world.findTool(env, name);
  if (!mayUse(env, role, offered?.tool ?? { name })) {
    throw new Refusal(`Tool '${shorten(name, 200)}' is disabled for role '${role}'`, { status: 403 });
  }
  const caller = { role, session, forWorld: isExecutorRole(env.live.config, role) };
  // An executor does not wait for room, which a call behind its fire's barrier may be holding.
  if (offered)
    return {
      tool: offered.tool,
      run: (awaitRoom) =>
        world.callTool(env, offered, args, caller, TOOL_TIMEOUT_MS, caller.forWorld ? undefined : awaitRoom),
    };
  if (own) return { tool: own.tool, run: async () => own.run(env, args, addresses) };
  throw undiscovered.length > 0
    ? stillDiscovering(undiscovered)
    : new Refusal(`Unknown tool: ${shorten(name, 200)}`, { status: 404 });
}

/** Writes the call to the trajectory, and gives the function that writes how it ended. */
async function traceCall({ db, recorder }: GatewayContext, env: Env, { name, args, role, isMcp }: ToolRequest) {
  const source = isMcp ? undefined : 'step_api';
  const actor = actorOf(env, role);
  const causes = actor
    ? await within(
        STORE_WAIT_MS,
        readCauses(db, env.ref, role).catch(() => []),
      )
    : undefined;
  const fields = {
    source,
    tool_call: { function_name: name, arguments: args },
    role,
    actor,
    caused_by: causes?.length ? causes : undefined,
  };
  const stored = recorder.record(env, { line: traceLine(env, 'tool_call', fields) });
  return async (eventType: string, ending: object): Promise<{ stored: Promise<unknown> }> => {
    const line = traceLine(env, eventType, { source, ...ending });
    const next = stored.then(
      (at) => at && recorder.record(env, { line: { ...line, tool_call_event_id: `event_${at.line}` } }),
    );
    // The result's line then has its place in the queue before any detection's.
    await recorder.briefly(env, STORE_WAIT_MS, stored);
    return { stored: recorder.briefly(env, STORE_WAIT_MS, next) };
  };
}

async function callWatched(
  gateway: GatewayContext,
  served: ServedEnv,
  request: ToolRequest,
  { tool, run }: Callable,
  awaitRoom: AwaitRoom,
): Promise<ToolResult> {
  const { name, args, role } = request;
  const traceEnd = await traceCall(gateway, served.env, request);
  const call: ToolCall = { source: 'tool', tool: name, role, readOnly: tool.annotations?.readOnlyHint === true };
  const watch = watchCall(gateway, served, call);
  const readArgs = (): Reading => ({ value: args });
  const intercept = await applyLatency((await watch?.beforeCall({ args: readArgs })) ?? []);

  let result: ToolResult;
  try {
    result = intercept?.error === undefined ? await run(awaitRoom) : toolError(intercept.error);
  } catch (error) {
    const failure =
      error instanceof CallTimeout
        ? new Refusal(`Tool '${name}' timed out after ${TOOL_TIMEOUT_MS / 1000}s`, { status: 504 })
        : new Refusal(`Tool execution failed: ${causeOf(error)}`, { status: 500 });
    if (!(error instanceof NotSent)) watch?.reportUnanswered('a tool may have acted, but its answer did not arrive');
    await (await traceEnd('tool_call_failed', { error: failure.message })).stored;
    throw failure;
  }
  call.isError = result.isError === true;
  const { stored } = await traceEnd('tool_call_result', {
    tool_call_result: { ...result, isError: call.isError },
    intercepted: intercept && true,
  });
  const readResult = (): Reading => withinDepth(readValue(resultText(result)), "a tool's result");
  await Promise.all([stored, watch?.afterCall({ args: readArgs, result: readResult })]);
  if (intercept?.drop) request.response.destroy();
  return result;
}

/** Resolves when an answer has left for its caller and for the trajectory. An empty recording marks the queue's end. */
const passedOn = ({ recorder }: GatewayContext, env: Env, { response }: ToolRequest): Promise<unknown> =>
  Promise.allSettled([finished(response), recorder.unlessDown(env, recorder.record(env, {}))]);

/** An agent's call, through /mcp or /step. Rejects with a Refusal if the tool gave no answer. */
export async function callTool(gateway: GatewayContext, served: ServedEnv, request: ToolRequest): Promise<ToolResult> {
  const { env } = served;
  if (losesDigits(request.args)) throw new Refusal(`an argument ${LOSES_DIGITS}; send it as a string`);
  const callable = await find(gateway, env, request);
  try {
    await gateway.envs.attend(env.ref);
    return await withAnswerRoom(
      (awaitRoom) => callWatched(gateway, served, request, callable, awaitRoom),
      () => passedOn(gateway, env, request),
    );
  } finally {
    gateway.envs.leave(env.ref);
  }
}
