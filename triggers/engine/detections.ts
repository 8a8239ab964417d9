import { pythonRandom } from '../../lib/python.ts';
import { fireLabel } from '../labels.ts';
import type { EngineContext } from './context.ts';
import { actionAt, currentFires, isRunning } from './fires.ts';
import { CHECK_INDEX, type Detection, type Outcome, type Plan } from './journal.ts';
import { cancelDeadline } from './marks.ts';
import { FINISHED, type Sequence, type TriggerState } from './state.ts';

/** Executors may provoke each other this many times in a row. */
export const MAX_CHAIN_DEPTH = 10;
export const MAX_QUEUED_FIRES = 50_000;

interface Cause {
  cause: number;
  label: string;
}

export function applyDetection(context: EngineContext, detection: Detection, seq: number): void {
  const cause = { cause: seq, label: detection.label };
  const registered = (keys: number[]): TriggerState[] =>
    keys.toSorted((a, b) => a - b).flatMap((key) => context.triggers.get(key) ?? []);
  // Before the fires, so that an anchor's own call cannot cancel its deadline.
  for (const deadline of registered(detection.cancels)) cancelDeadline(context, deadline, seq);
  const depth = chainDepth(context, detection.role);
  for (const trigger of registered(detection.fires)) {
    if (accepts(context, trigger, seq) && withinLimits(context, trigger, depth, seq))
      queueFire(context, trigger, cause, depth);
    else context.forgetValues(trigger, seq);
  }
  for (const trigger of registered(detection.checks)) startCheck(context, trigger, cause);
}

/** 0 for an agent's call; for an executor's, one more than the fire that instructed it. */
function chainDepth(context: EngineContext, role: string): number {
  const latest = context.state.depths.find(([instructed]) => instructed === role)?.[1];
  if (latest === undefined) return 0;
  const running = [...context.active].flatMap((trigger) =>
    currentFires(context, trigger).filter(
      (fire) => isRunning(fire) && actionAt(trigger, fire)?.executor?.role === role,
    ),
  );
  return 1 + Math.max(latest, ...running.map((fire) => fire.depth ?? 0));
}

/** Whether the `count`th matching call fires. It depends on nothing else, so every run picks the same calls. */
export function isChosen({ nth, chance }: Pick<Plan, 'nth' | 'chance'>, count: number): boolean {
  if (nth && !nth.includes(count)) return false;
  return !chance || pythonRandom((chance.seed % 2 ** 20) * 2 ** 32 + count)() < chance.probability;
}

function isTooEarly(context: EngineContext, { plan: { id, after } }: TriggerState, seq: number): boolean {
  if (after === undefined) return false;
  const anchor = context.byId.get(after);
  if (anchor?.fireCount) return false;
  // Whether such a call counts is a matter of timing, so it must not go unseen.
  if (anchor?.fires.some((fire) => fire.cause !== seq))
    context.log('too_early', id, { anchor: after, detail: `a call matched while '${after}' was still firing` });
  return true;
}

function accepts(context: EngineContext, trigger: TriggerState, seq: number): boolean {
  if (FINISHED.includes(trigger.status)) {
    context.pending.finished.push(trigger.plan.key);
    return false;
  }
  if (isTooEarly(context, trigger, seq)) return false;
  trigger.matches = (trigger.matches ?? 0) + 1;
  context.touch(trigger);
  return isChosen(trigger.plan, trigger.matches) && (trigger.plan.repeat || trigger.fires.length === 0);
}

function withinLimits(context: EngineContext, trigger: TriggerState, depth: number, seq: number): boolean {
  const { id, actions } = trigger.plan;
  if (depth > MAX_CHAIN_DEPTH && actions.some((action) => action.executor)) {
    const detail = `executors provoked each other ${MAX_CHAIN_DEPTH} times in a row, so the chain stops here`;
    context.log('chain_stopped', id, { depth, limit: MAX_CHAIN_DEPTH, detail }, seq);
    return false;
  }
  let queued = 0;
  for (const { fires } of context.active) queued += fires.length;
  if (queued < MAX_QUEUED_FIRES) return true;
  const detail = `the env already has ${MAX_QUEUED_FIRES} fires waiting, so this one was dropped`;
  context.countFailure(trigger);
  context.log('failed', id, { detail, dropped: 1 });
  context.problem({ kind: 'fire_dropped', detail }, id);
  return false;
}

function queueFire(context: EngineContext, trigger: TriggerState, cause: Cause, depth: number): void {
  const queued = trigger.fires.length;
  trigger.fires.push({
    number: ++trigger.firesBegun,
    cause: cause.cause,
    base: context.now,
    ...(depth > 0 && { depth }),
  });
  trigger.detectedAt = context.state.wallMs;
  trigger.latest = cause;
  context.setStatus(trigger, queued > 0 ? 'queued' : 'firing');
  context.log('detected', trigger.plan.id, queued > 0 ? { queued } : {}, cause.cause);
}

export function checkSequence({ plan, checksBegun = 0 }: TriggerState, { cause, label }: Cause): Sequence {
  return {
    label: fireLabel(plan.id, label, ['check']),
    steps: [{ key: plan.key, fire: checksBegun, index: CHECK_INDEX, cause }],
  };
}

function startCheck(context: EngineContext, trigger: TriggerState, cause: Cause): void {
  if (FINISHED.includes(trigger.status)) context.pending.finished.push(trigger.plan.key);
  if (trigger.status !== 'armed' || isTooEarly(context, trigger, cause.cause)) return;
  if (trigger.check) {
    // The running check may have read the world before this write.
    trigger.check.again = cause;
    return;
  }
  trigger.check = { ...cause, since: context.state.wallMs };
  trigger.checksBegun = (trigger.checksBegun ?? 0) + 1;
  context.touch(trigger);
  context.pending.sequences.push(checkSequence(trigger, cause));
}

export function applyCheckOutcome(context: EngineContext, trigger: TriggerState, outcome: Outcome, seq: number): void {
  if (!trigger.check) return;
  const { again, since, ...cause } = trigger.check;
  context.reportDelay(trigger.plan.id, since, outcome.startedAt);
  trigger.check = undefined;
  context.touch(trigger);
  if (outcome.events.includes('eval_error')) {
    context.countFailure(trigger);
    context.log('eval_error', trigger.plan.id, {}, seq);
    const detail = 'its check could not be run, so a fire may have been missed';
    const blamed = outcome.result === 'unavailable' ? 'infrastructure' : 'scenario';
    context.problem({ kind: 'eval_error', cause: blamed, detail }, trigger.plan.id);
  } else context.tell(trigger, outcome.result === 'ok' ? 'check passed' : 'check not met');
  if (outcome.result === 'ok') queueFire(context, trigger, cause, 0);
  else if (again) startCheck(context, trigger, again);
}
