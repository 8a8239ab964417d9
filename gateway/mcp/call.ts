import { finished } from 'node:stream/promises';
import type { Env } from '../../api/env.ts';
import type { Upstream } from '../../api/env-document.ts';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import { ownTools } from '../../envs/own-tools.ts';
import { causeOf } from '../../lib/cause.ts';
import { CallCancelled, CallTimeout, deliveryOfError, deliveryOfResult, NotSent } from '../../lib/delivery.ts';
import { LOSES_DIGITS, losesDigits, Refusal } from '../../lib/issues.ts';
import { speltJson } from '../../lib/python.ts';
import { within } from '../../lib/timing.ts';
import { readCauses } from '../../store/envs/intents.ts';
import { coerceArgs } from '../../triggers/coercion.ts';
import { isExecutorRole } from '../../triggers/config.ts';
import { shorten } from '../../triggers/labels.ts';
import type { ToolCall } from '../../triggers/matching/calls.ts';
import { roundingIn, toolError } from '../../upstreams/mcp-tools.ts';
import { dataAddress, hasOwnCopy, isReplacedOnReset } from '../../upstreams/sharing.ts';
import {
  type AwaitMemory,
  FAULT_META,
  resultText,
  type Tool,
  type ToolOutcome,
  type ToolResult,
} from '../../upstreams/world.ts';
import { applyLatency } from '../barrier/intercepts.ts';
import { STORE_WAIT_MS } from '../barrier/recorder.ts';
import { HUNG_UP, INTERCEPTED, NO_ANSWER, Rewriting } from '../barrier/rewrites.ts';
import { INLINE_BYTES } from '../barrier/threads.ts';
import { actorOf, traceLine } from '../barrier/trace.ts';
import { reportFault, reportUnanswered } from '../barrier/unserved.ts';
import { type Reading, type Watch, watchCall } from '../barrier/watch.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import { requireUnfinished } from '../callers.ts';
import type { GatewayContext } from '../context.ts';
import { OverLimit, Reported } from '../refusals.ts';
import { withAnswerMemory } from './answer-memory.ts';
import { mayUse, reportTroubles, stillDiscovering } from './listing.ts';
import { rewrittenResult } from './rewrite.ts';
import { type ClientCall, recipientOf } from './visit.ts';

export interface ToolRequest {
  name: string;
  args: Record<string, unknown>;
  role: string;
  session?: string;
  /** Set for MCP callers; the others came through /step. */
  client?: ClientCall;
  open: OpenCall;
}

export type ToolAnswer = ToolOutcome & { tool: Tool };

export const CALL_TIMEOUT_MS = 600_000;

interface Callable {
  tool: Tool;
  /** Where it may change data that other envs have too. */
  sharedAddress?: string;
  /** It may change data, and its server would finish it even after a reset. */
  isUnfenced?: boolean;
  /** If it were cancelled and still landed, that could be in the world's turn. */
  mustEnd?: boolean;
  run(awaitMemory: AwaitMemory, signal?: AbortSignal): Promise<ToolOutcome>;
}

interface Watched {
  served: ServedEnv;
  call: ToolCall;
  watch?: Watch;
  awaitMemory: AwaitMemory;
}

const answerOf = (result: ToolResult): ToolOutcome => ({ result, delivery: deliveryOfResult(result.isError) });

async function find(gateway: GatewayContext, env: Env, request: ToolRequest): Promise<Callable> {
  const { name, args, role, session, client } = request;
  const { world, addresses } = gateway;
  const own = ownTools(env).find(({ tool }) => tool.name === name);
  const { offered, undiscovered } = own
    ? { offered: (await world.catalog(asAgentsSeeIt(env))).byName.get(name), undiscovered: [] }
    : await world.findTool(asAgentsSeeIt(env), name);
  if (!mayUse(env, role, offered?.tool ?? { name })) {
    throw new Refusal(`Tool '${shorten(name, 200)}' is disabled for role '${role}'`, { status: 403 });
  }
  const caller = { role, session, forWorld: isExecutorRole(env.live.config, role) };
  if (offered) {
    const upstream = env.setup.servers[offered.server.name] as Upstream;
    const isWrite = !offered.tool.annotations?.readOnlyHint;
    const isShared = isWrite && !hasOwnCopy(env, upstream, offered.server.abilities);
    return {
      tool: offered.tool,
      sharedAddress: isShared ? dataAddress(upstream) : undefined,
      isUnfenced: isWrite && !offered.server.abilities.rollouts && !isReplacedOnReset(upstream),
      mustEnd: isWrite && upstream.perRollout?.hasState,
      run: (awaitMemory, signal) =>
        world.callTool(env, offered, args, caller, {
          timeoutMs: CALL_TIMEOUT_MS,
          // An executor does not wait for memory, which a call behind its fire's barrier may be holding.
          awaitMemory: caller.forWorld ? undefined : awaitMemory,
          requester: client?.requester,
          signal,
        }),
    };
  }
  if (own) return { tool: own.tool, run: async () => answerOf(own.run(env, args, addresses)) };
  throw undiscovered.length > 0
    ? stillDiscovering(undiscovered)
    : new Refusal(`Unknown tool: ${shorten(name, 200)}`, { status: 404 });
}

/** Writes the call to the trajectory, and gives the function that writes how it ended. */
async function traceCall({ db, recorder }: GatewayContext, env: Env, { name, args, role, client }: ToolRequest) {
  const source = client ? undefined : 'step_api';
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

/** Large ones go as text, which another thread can be given. */
function argsOf({ args, open }: ToolRequest, tool: Tool): Reading {
  const value = coerceArgs(args, tool.inputSchema);
  const isSmall = Number(open.request.headers['content-length']) <= INLINE_BYTES;
  return { source: isSmall ? { value } : { text: speltJson(value) } };
}

/** A call that is cancelled may still land, and then gives no answer to judge. So one that triggers wait for runs to its end. */
async function send(
  { envs }: GatewayContext,
  env: Env,
  { open, client }: ToolRequest,
  callable: Callable,
  { served, watch, awaitMemory }: Watched,
): Promise<ToolOutcome> {
  const { sharedAddress, isUnfenced, run } = callable;
  if (open.isCut) throw new NotSent('its env was reset');
  if (client?.cancelled.aborted) throw new NotSent('its caller cancelled it');
  const isAwaited = callable.mustEnd || (watch && (watch.mayWait || watch.watchers.length > 0));
  open.isSent = true;
  if (sharedAddress) envs.reportSharedWrite(env, sharedAddress);
  if (isUnfenced) open.unfencedWrites++;
  try {
    return await run(awaitMemory, isAwaited ? undefined : client?.cancelled);
  } catch (error) {
    if (isUnfenced && error instanceof CallCancelled) served.calls.hasStrayWrite = true;
    throw error;
  } finally {
    if (isUnfenced) open.unfencedWrites--;
    if (sharedAddress) envs.reportSharedWrite(env, sharedAddress);
  }
}

async function callWatched(
  gateway: GatewayContext,
  env: Env,
  request: ToolRequest,
  callable: Callable,
  watched: Watched,
): Promise<ToolAnswer> {
  const { name, open, client } = request;
  const { call, watch } = watched;
  const traceEnd = await traceCall(gateway, env, request);
  const args = (): Reading => argsOf(request, callable.tool);
  const intercept = await applyLatency((await watch?.beforeCall({ args })) ?? []);
  const stated = intercept?.error === undefined ? undefined : answerOf(toolError(intercept.error));

  let answer: ToolOutcome;
  try {
    if (!stated) await watch?.awaitTurn(open);
    answer = stated ?? (await send(gateway, env, request, callable, watched));
  } catch (error) {
    const failure =
      error instanceof CallTimeout
        ? new Reported(`Tool '${name}' timed out after ${CALL_TIMEOUT_MS / 1000}s`, { status: 504 })
        : new Reported(`Tool execution failed: ${causeOf(error)}`, { status: 500 });
    const delivery = deliveryOfError(error);
    // What failed for another reason is not the agent's doing, even if it had cancelled it.
    const wasAbandoned = error instanceof CallCancelled || (delivery === 'not-sent' && client?.cancelled.aborted);
    await reportUnanswered(gateway, env, {
      call,
      watch: error instanceof CallCancelled ? undefined : watch,
      delivery,
      wasAbandoned,
    });
    await new Rewriting(gateway, env, call, watch?.rewrites ?? []).apply(async () =>
      wasAbandoned ? HUNG_UP : NO_ANSWER,
    );
    if (delivery === 'unknown') await watch?.checkState();
    await (await traceEnd('tool_call_failed', { error: failure.message })).stored;
    throw failure;
  }
  const { result, delivery } = answer;
  const fault = result._meta?.[FAULT_META];
  if (fault) await reportFault(gateway, env, call, fault);
  const troubles = [answer.trouble ?? [], (client && roundingIn(name, result)) ?? []].flat();
  if (troubles.length > 0) await reportTroubles(gateway, env, troubles);
  call.isError = result.isError === true;
  const traceResult = (given: ToolResult, rewrittenBy?: string[]): Promise<{ stored: Promise<unknown> }> =>
    traceEnd('tool_call_result', {
      tool_call_result: { ...given, isError: call.isError },
      intercepted: intercept && true,
      rewritten_by: rewrittenBy,
    });
  const isReplaced = stated !== undefined || intercept?.drop;
  const recipient = client?.recipient ?? recipientOf(open.response);
  const hasLeft = (): boolean => recipient.hasLeft() || client?.cancelled.aborted === true;
  if (isReplaced || hasLeft()) watch?.forgoRewrites();
  // With a rewrite, the line waits until it can hold what the agent saw.
  const traced = watch?.mayRewrite ? undefined : await traceResult(result);
  const readers = { args, result: (): Reading => ({ source: { text: resultText(result) } }) };
  const detected = await watch?.afterCall(readers, delivery, !stated);
  watch?.end();
  await Promise.all([traced?.stored, watch?.hold(detected)]);
  if (watch && !traced) {
    const rewriting = new Rewriting(gateway, env, call, watch.rewrites);
    const changed = await rewriting.apply(async (changes) => {
      const outcome = isReplaced ? INTERCEPTED : await rewrittenResult(gateway, env, callable.tool, result, changes);
      return hasLeft() ? HUNG_UP : outcome;
    });
    if (changed) answer = { result: changed, delivery };
    const { stored } = await traceResult(answer.result, changed && rewriting.applied);
    await Promise.all([stored, rewriting.log()]);
    void rewriting.confirm(recipient.served);
  }
  if (intercept?.drop && client) client.drop();
  else if (intercept?.drop) open.response.destroy();
  return { ...answer, tool: callable.tool };
}

/** Resolves when an answer has left for its caller and for the trajectory. An empty recording marks the queue's end. */
const passedOn = ({ recorder }: GatewayContext, env: Env, { open }: ToolRequest): Promise<unknown> =>
  Promise.allSettled([finished(open.response), recorder.unlessDown(env, recorder.record(env, {}))]);

/** An agent's call, through /mcp or /step. Rejects with a Refusal if the tool gave no answer. */
export const callTool = (gateway: GatewayContext, served: ServedEnv, request: ToolRequest): Promise<ToolAnswer> =>
  findAndCall(gateway, served, request).finally(request.open.keep());

async function findAndCall(gateway: GatewayContext, served: ServedEnv, request: ToolRequest): Promise<ToolAnswer> {
  const { env } = served;
  if (losesDigits(request.args)) throw new OverLimit(`an argument ${LOSES_DIGITS}; send it as a string`);
  const callable = await find(gateway, env, request);
  const { name, role, open } = request;
  requireUnfinished(served.env, role);
  const call: ToolCall = {
    source: 'tool',
    tool: name,
    role,
    readOnly: callable.tool.annotations?.readOnlyHint === true,
  };
  const watch = watchCall(gateway, served, call);
  open.isWrite ||= !call.readOnly;
  const work = (awaitMemory: AwaitMemory): Promise<ToolAnswer> =>
    callWatched(gateway, env, request, callable, { served, call, watch, awaitMemory }).finally(() => watch?.end());
  return gateway.envs.trackCall(served, open, () => withAnswerMemory(work, () => passedOn(gateway, env, request)));
}
