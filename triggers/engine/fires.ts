import { fireLabel } from '../labels.ts';
import { nextOpening } from '../time/hours.ts';
import { formatInstant, type Micros } from '../time/instants.ts';
import type { EngineContext } from './context.ts';
import type { ActionPlan, Outcome, Step } from './journal.ts';
import { anchorDependents, reportUnanchored } from './marks.ts';
import type { Fire, TriggerState } from './state.ts';

const MAX_SEQUENCE_STEPS = 100;
/** Beside an action this slow, an ordinary activity's own cost is small. */
const SLOW_ACTION_MS = 250;
export const MAX_OVERLAPPING_FIRES = 100;

const FAILURES = {
  refused: ['action_failed', 'scenario', 'was refused'],
  unexpected: ['action_failed', 'scenario', 'was redirected, or not answered as it expects'],
  unavailable: ['action_failed', 'infrastructure', 'could not reach its upstream'],
  unverified: ['verify_failed', 'scenario', 'did not pass its verify'],
  unknown: ['outcome_unknown', 'infrastructure', 'was cut off or its upstream failed, and may or may not have landed'],
} as const;

/** "was refused (HTTP 404)". */
export const failureLabel = ({ result, status }: Pick<Outcome, 'result' | 'status'>): string =>
  `${FAILURES[result as keyof typeof FAILURES][2]}${status && result !== 'unverified' ? ` (HTTP ${status})` : ''}`;

const isSlow = ({ plan, slowActions }: TriggerState, index: number): boolean =>
  plan.actions[index]?.executor !== undefined || slowActions?.includes(index) === true;

export const actionAt = (trigger: TriggerState, fire: Fire): ActionPlan | undefined =>
  trigger.plan.actions[fire.index ?? trigger.resume?.index ?? 0];

/** The fires that are not waiting for their turn. */
export function currentFires(context: EngineContext, trigger: TriggerState): Fire[] {
  const overlaps = context.state.concurrentFires && trigger.plan.mayOverlap;
  return trigger.fires.slice(0, overlaps ? MAX_OVERLAPPING_FIRES : 1);
}

export const isRunning = (fire: Fire): boolean => fire.runningSince !== undefined;

export const isReady = (context: EngineContext, fire: Fire): boolean =>
  !isRunning(fire) && (fire.resumesAt ?? context.now) <= context.now;

export function stepOf(trigger: TriggerState, fire: Fire, index: number): Step {
  const resumed = trigger.resume?.index === index && trigger.resume;
  return { key: trigger.plan.key, fire: fire.number, index, cause: fire.cause, ...resumed };
}

export function labelOf({ plan, latest }: TriggerState, fire: Fire, actions: ActionPlan[]): string {
  const call = fire.mark ? formatInstant(fire.mark.at) : latest?.cause === fire.cause ? latest.label : 'a queued call';
  return fireLabel(
    plan.id,
    call,
    actions.slice(0, 10).map((action) => action.label),
  );
}

function begin(context: EngineContext, trigger: TriggerState, fire: Fire): void {
  if (fire.index !== undefined) return;
  const { id, type } = trigger.plan;
  fire.index = trigger.resume?.index ?? 0;
  context.setStatus(trigger, 'firing');
  if (!fire.mark)
    context.trace('trigger_fired', { trigger_id: id, ...(type === 'state' && { provoking_tool: null }) }, fire.cause);
  else if (fire.mark.first) context.trace('trigger_fired', { trigger_id: id });
}

/** Moves a ready fire on: to its end, to a wait, or to a running action. */
export function advance(context: EngineContext, trigger: TriggerState, fire: Fire): void {
  begin(context, trigger, fire);
  fire.resumesAt = undefined;
  fire.awaitsHours = undefined;
  context.touch(trigger);
  const action = actionAt(trigger, fire);
  if (!action) {
    succeed(context, trigger, fire);
    return;
  }
  const resumesAt = endOfDelay(context, trigger, fire, action) ?? startOfHours(context, trigger, fire, action);
  if (resumesAt === undefined) dispatch(context, trigger, fire, action);
  else {
    Object.assign(fire, { resumesAt, dueAt: resumesAt });
    context.tell(trigger, `${action.label} waits until ${formatInstant(resumesAt)}`);
  }
}

const aboutAction = (fire: Fire, { executor }: ActionPlan): object => ({
  action_index: fire.index,
  ...(executor?.name !== undefined && { executor: executor.name }),
});

function endOfDelay(context: EngineContext, trigger: TriggerState, fire: Fire, action: ActionPlan): Micros | undefined {
  if (!action.delay || fire.delayed === fire.index) return undefined;
  fire.delayed = fire.index;
  const length = context.lengths(trigger, `delay ${fire.index}`, action.delay)();
  context.log('delayed', trigger.plan.id, {
    ...aboutAction(fire, action),
    virtual_seconds: Math.round(length / 1000) / 1000,
  });
  return fire.base + length > context.now ? fire.base + length : undefined;
}

function startOfHours(
  context: EngineContext,
  trigger: TriggerState,
  fire: Fire,
  action: ActionPlan,
): Micros | undefined {
  const hours = action.executor?.hours;
  const opening = hours && context.state.clock ? nextOpening(hours, context.now) : context.now;
  if (opening <= context.now) return undefined;
  fire.awaitsHours = true;
  context.log('deferred', trigger.plan.id, { ...aboutAction(fire, action), until: formatInstant(opening) });
  return opening;
}

function dispatch(context: EngineContext, trigger: TriggerState, fire: Fire, action: ActionPlan): void {
  const { actions } = trigger.plan;
  const index = fire.index as number;
  fire.runningSince = context.state.wallMs;
  if (action.executor) {
    const { role } = action.executor;
    context.state.depths = [...context.state.depths.filter(([other]) => other !== role), [role, fire.depth ?? 0]];
  }
  const slow = isSlow(trigger, index);
  const steps = [stepOf(trigger, fire, index), ...(slow ? [] : followingSteps(context, trigger, fire))];
  context.pending.sequences.push({
    label: labelOf(trigger, fire, actions.slice(index, index + steps.length)),
    steps,
    isSlow: slow,
  });
}

/** Steps that need no decision of ours in between, so that a queue drains without a round trip for each. */
function followingSteps(context: EngineContext, trigger: TriggerState, head: Fire): Step[] {
  // A new t0 may drop a time trigger's backlog, so its later fires are not promised.
  const serial = !head.mark && currentFires(context, trigger).length === 1;
  const steps: Step[] = [];
  for (const fire of serial ? trigger.fires.slice(0, MAX_SEQUENCE_STEPS) : [head]) {
    for (let index = fire === head ? (head.index as number) + 1 : 0; index < trigger.plan.actions.length; index++) {
      if (trigger.plan.actions[index]?.delay || isSlow(trigger, index) || steps.length >= MAX_SEQUENCE_STEPS)
        return steps;
      steps.push(stepOf(trigger, fire, index));
    }
  }
  return steps;
}

export function applyOutcome(
  context: EngineContext,
  trigger: TriggerState,
  outcome: Outcome & { at: number },
  seq: number,
): void {
  const fire = trigger.fires.find(({ number }) => number === outcome.fire);
  if (!fire) return;
  const { id, actions } = trigger.plan;
  if (outcome.traced) context.trace(outcome.traced, { trigger_id: id, action_index: outcome.index }, seq);
  for (const kind of outcome.events) context.log(kind, id, { action_index: outcome.index }, seq);
  if (!trigger.plan.isHeld) context.reportDelay(id, fire.runningSince, outcome.startedAt);
  fire.runningSince = undefined;
  const others = trigger.slowActions?.filter((index) => index !== outcome.index);
  trigger.slowActions = outcome.at - outcome.startedAt > SLOW_ACTION_MS ? [...(others ?? []), outcome.index] : others;
  context.touch(trigger);
  tellOutcome(context, trigger, outcome);
  if (outcome.result !== 'ok') {
    fail(context, trigger, fire, outcome);
    return;
  }
  fire.index = outcome.index + 1;
  if (fire.index === actions.length) succeed(context, trigger, fire);
  const next = trigger.fires.find(({ number }) => number === outcome.next?.fire);
  if (!next) return;
  begin(context, trigger, next);
  if (next.index === outcome.next?.index) next.runningSince = context.state.wallMs;
}

function tellOutcome(context: EngineContext, trigger: TriggerState, { events, index }: Outcome): void {
  const { actions } = trigger.plan;
  const label = actions[index]?.label;
  for (const event of events) {
    if (event === 'verify_ok') context.tell(trigger, `verified ${label}`);
    if (event === 'action_skipped') context.tell(trigger, `skipped ${label}, as its 'if' did not hold`);
    // A fire of one action says as much by ending.
    if (event === 'action_ok' && actions.length > 1) context.tell(trigger, `did ${label}`);
  }
}

function succeed(context: EngineContext, trigger: TriggerState, fire: Fire): void {
  trigger.fireCount++;
  trigger.firedAt = context.state.wallMs;
  trigger.resume = undefined;
  const mark = fire.mark && { mark: formatInstant(fire.mark.at), capped: fire.mark.capped };
  context.log('fired', trigger.plan.id, { fire_count: trigger.fireCount, ...mark });
  context.tell(trigger, 'fired', `${labelOf(trigger, fire, trigger.plan.actions)}: fired`);
  end(context, trigger, fire);
  if (trigger.fires.length === 0) {
    context.setStatus(trigger, trigger.plan.repeat || trigger.nextMark !== undefined ? 'armed' : 'fired');
  }
  anchorDependents(context, trigger);
}

function fail(context: EngineContext, trigger: TriggerState, fire: Fire, outcome: Outcome): void {
  const { result, canResume = false } = outcome;
  const { id, repeat, schedule } = trigger.plan;
  const index = fire.index as number;
  const [kind, cause] = FAILURES[result as keyof typeof FAILURES];
  context.countFailure(trigger);
  context.log('failed', id, { action_index: index, ...(result === 'unknown' && { detail: 'outcome unknown' }) });
  const detail = `action ${index} (${actionAt(trigger, fire)?.label}) ${failureLabel(outcome)}`;
  context.problem({ kind, cause, detail }, id, labelOf(trigger, fire, []));
  end(context, trigger, fire);

  const isPassing = result === 'unavailable' || result === 'unknown';
  const hasMarksLeft = trigger.fires.length > 0 || trigger.nextMark !== undefined;
  const mayHaveLanded = result === 'unknown' || result === 'unexpected';
  const goesOn = schedule ? isPassing && hasMarksLeft : repeat || !mayHaveLanded || canResume;
  if (!goesOn) {
    trigger.fires = [];
    context.setStatus(trigger, 'failed');
    reportUnanchored(context, trigger, 'the anchor failed for good');
    return;
  }
  if (trigger.fires.length === 0) context.setStatus(trigger, 'armed');
  if (schedule || repeat) return;
  const step = stepOf(trigger, fire, index);
  const verifyFirst = mayHaveLanded || result === 'unverified' || Boolean(step.verifyFirst);
  // After a plain yes or no, an upstream that keeps keys would only give the same answer again.
  const firstFire = step.firstFire ?? (mayHaveLanded || result === 'unavailable' ? fire.number : undefined);
  trigger.resume = { index, verifyFirst, ...(firstFire && { firstFire }) };
}

function end(context: EngineContext, trigger: TriggerState, fire: Fire): void {
  trigger.fires.splice(trigger.fires.indexOf(fire), 1);
  context.forgetValues(trigger, fire.cause);
  context.touch(trigger);
}
