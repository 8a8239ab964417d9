import { CallTimeout } from '../../lib/delivery.ts';
import { PageTooLong } from '../../lib/html.ts';
import { PATIENCE_MS, retrying } from '../../lib/retry.ts';
import { passesCheck, type ReadStep } from '../../triggers/checks.ts';
import { RegexTimeout } from '../../triggers/regex/search.ts';
import type { Check, CheckStep } from '../../triggers/schema/checks.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../triggers/schema/trigger.ts';
import { render, TemplateError, type Values } from '../../triggers/templates.ts';
import { CannotSend } from '../../upstreams/caller.ts';
import { callSite, renderRequest } from './kinds/http.ts';
import { type CallResult, MissingUpstream, type StepContext } from './kinds/kind.ts';
import { callTool } from './kinds/tool.ts';

/** The answer says neither that the check is true nor that it is false. */
class UpstreamFailed extends Error {}
class TurnedAway extends Error {}

/** Faults in the step itself, which no second try would cure. */
export const isLasting = (error: unknown): boolean =>
  [TemplateError, MissingUpstream, RegexTimeout, TurnedAway, CannotSend, PageTooLong].some(
    (kind) => error instanceof kind,
  );

function call(
  context: StepContext,
  { tool, args = {}, http }: CheckStep,
  values: Values,
  role: string | undefined,
): Promise<CallResult> {
  const caller = { role: http?.as ?? role, forWorld: true };
  if (!http) return callTool(context, tool as string, render(args, values) as object, caller, DEFAULT_TIMEOUT_SECONDS);
  return callSite(context, http.app, {
    method: http.method ?? 'GET',
    ...renderRequest(http, values),
    isCheck: true,
    caller,
    timeoutMs: DEFAULT_TIMEOUT_SECONDS * 1000,
  });
}

/** The step at which a check ended, with its answer and what it extracted. */
export interface LastRead {
  step: CheckStep;
  answer: CallResult;
  value?: unknown;
}

/** Rejects if the check could not be run. Checks only read, so one that gets no answer is sent again. */
export async function readCheck(
  context: StepContext,
  check: Check,
  role?: string,
  onValue?: (value: unknown) => void,
): Promise<{ passed: boolean; last: LastRead }> {
  let last!: LastRead;
  const mayRetry = (error: unknown): boolean =>
    !isLasting(error) && !(error instanceof CallTimeout || error instanceof UpstreamFailed);
  const read: ReadStep = async (step, values) => {
    const answer = await retrying(() => call(context, step, values, role), {
      forMs: PATIENCE_MS,
      signal: context.signal,
      mayRetry,
    });
    if (answer.result === 'unavailable' || answer.result === 'unknown') throw new UpstreamFailed(answer.reason);
    if (answer.verifyDecides || answer.isShutOut) throw new TurnedAway(answer.reason);
    last = { step, answer };
    return answer.result === 'ok' ? answer.text : undefined;
  };
  const passed = await passesCheck(check, context.values, read, (value) => {
    last.value = value;
    onValue?.(value);
  });
  return { passed, last };
}

export const runCheck = async (...given: Parameters<typeof readCheck>): Promise<boolean> =>
  (await readCheck(...given)).passed;
