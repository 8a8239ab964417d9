import { pythonRandom } from '../../lib/python.ts';
import { fireLabel } from '../labels.ts';
import { actionAt, currentFires, isRunning } from './fires.ts';
import { CHECK_INDEX, type Detection, type Outcome, type Plan } from './journal.ts';
import type { Ledger } from './ledger.ts';
import { cancelDeadline } from './marks.ts';
import { type Job, SPENT, type TriggerState } from './state.ts';

/** Executors may provoke each other this many times in a row. */
export const MAX_CHAIN_DEPTH = 10;
export const MAX_QUEUED_FIRES = 50_000;

interface Cause {
  cause: number;
  label: string;
}

export function applyDetection(ledger: Ledger, detection: Detection, seq: number): void {
  const cause = { cause: seq, label: detection.label };
  const registered = (keys: number[]): TriggerState[] =>
    keys.toSorted((a, b) => a - b).flatMap((key) => ledger.triggers.get(key) ?? []);
  // Before the fires, so that an anchor's own call cannot cancel its deadline.
  for (const deadline of registered(detection.cancels)) cancelDeadline(ledger, deadline, seq);
  const depth = chainDepth(ledger, detection.role);
  for (const trigger of registered(detection.fires)) {
    if (accepts(ledger, trigger) && withinLimits(ledger, trigger, depth, seq)) queueFire(ledger, trigger, cause, depth);
    else ledger.forgetValues(trigger, seq);
  }
  for (const trigger of registered(detection.checks)) startCheck(ledger, trigger, cause);
}

/** 0 for an agent's call; for an executor's, one more than the fire that instructed it. */
function chainDepth(ledger: Ledger, role: string): number {
  const latest = ledger.state.depths.find(([instructed]) => instructed === role)?.[1];
  if (latest === undefined) return 0;
  const running = [...ledger.active].flatMap((trigger) =>
    currentFires(ledger, trigger).filter((fire) => isRunning(fire) && actionAt(trigger, fire)?.executor?.role === role),
  );
  return 1 + Math.max(latest, ...running.map((fire) => fire.depth ?? 0));
}

/** Whether the `count`th matching call fires. It depends on nothing else, so every run picks the same calls. */
export function isChosen({ nth, chance }: Pick<Plan, 'nth' | 'chance'>, count: number): boolean {
  if (nth && !nth.includes(count)) return false;
  return !chance || pythonRandom((chance.seed % 2 ** 20) * 2 ** 32 + count)() < chance.probability;
}

function accepts(ledger: Ledger, trigger: TriggerState): boolean {
  if (SPENT.includes(trigger.status)) {
    ledger.pending.spent.push(trigger.plan.key);
    return false;
  }
  trigger.matches = (trigger.matches ?? 0) + 1;
  ledger.touch(trigger);
  return isChosen(trigger.plan, trigger.matches) && (trigger.plan.repeat || trigger.fires.length === 0);
}

function withinLimits(ledger: Ledger, trigger: TriggerState, depth: number, seq: number): boolean {
  const { id, actions } = trigger.plan;
  if (depth > MAX_CHAIN_DEPTH && actions.some((action) => action.executor)) {
    const detail = `executors provoked each other ${MAX_CHAIN_DEPTH} times in a row, so the chain stops here`;
    ledger.log('chain_stopped', id, { depth, limit: MAX_CHAIN_DEPTH, detail }, seq);
    return false;
  }
  let queued = 0;
  for (const { fires } of ledger.active) queued += fires.length;
  if (queued < MAX_QUEUED_FIRES) return true;
  const detail = `the env already has ${MAX_QUEUED_FIRES} fires waiting, so this one was dropped`;
  ledger.countFailure(trigger);
  ledger.log('failed', id, { detail, dropped: 1 });
  ledger.problem({ kind: 'fire_dropped', detail }, id);
  return false;
}

function queueFire(ledger: Ledger, trigger: TriggerState, cause: Cause, depth: number): void {
  const queued = trigger.fires.length;
  trigger.fires.push({
    number: ++trigger.firesBegun,
    cause: cause.cause,
    base: ledger.now,
    ...(depth > 0 && { depth }),
  });
  trigger.detectedAt = ledger.state.wallMs;
  trigger.latest = cause;
  ledger.setStatus(trigger, queued > 0 ? 'queued' : 'firing');
  ledger.log('detected', trigger.plan.id, queued > 0 ? { queued } : {}, cause.cause);
}

export function checkJob({ plan, checksBegun = 0 }: TriggerState, { cause, label }: Cause): Job {
  return {
    label: fireLabel(plan.id, label, ['check']),
    steps: [{ key: plan.key, fire: checksBegun, index: CHECK_INDEX, cause }],
  };
}

function startCheck(ledger: Ledger, trigger: TriggerState, cause: Cause): void {
  if (SPENT.includes(trigger.status)) ledger.pending.spent.push(trigger.plan.key);
  if (trigger.status !== 'armed') return;
  if (trigger.check) {
    // The running check may have read the world before this write.
    trigger.check.again = cause;
    return;
  }
  trigger.check = { ...cause, since: ledger.state.wallMs };
  trigger.checksBegun = (trigger.checksBegun ?? 0) + 1;
  ledger.touch(trigger);
  ledger.pending.jobs.push(checkJob(trigger, cause));
}

export function applyCheckOutcome(ledger: Ledger, trigger: TriggerState, outcome: Outcome, seq: number): void {
  if (!trigger.check) return;
  const { again, since, ...cause } = trigger.check;
  ledger.noteDelay(trigger.plan.id, since, outcome.startedAt);
  trigger.check = undefined;
  ledger.touch(trigger);
  if (outcome.events.includes('eval_error')) {
    ledger.countFailure(trigger);
    ledger.log('eval_error', trigger.plan.id, {}, seq);
    const detail = 'its check could not be run, so a fire may have been missed';
    const blamed = outcome.result === 'unavailable' ? 'infrastructure' : 'scenario';
    ledger.problem({ kind: 'eval_error', cause: blamed, detail }, trigger.plan.id);
  }
  if (outcome.result === 'ok') queueFire(ledger, trigger, cause, 0);
  else if (again) startCheck(ledger, trigger, again);
}
