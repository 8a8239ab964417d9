import type { Trouble } from '../problems.ts';
import { formatInstant, type Micros, resolveMoment } from '../time/instants.ts';
import type { EngineContext } from './context.ts';
import type { Schedule } from './journal.ts';
import { FINISHED, type TriggerState } from './state.ts';

export const MAX_CATCH_UP = 1000;

const scheduleOf = (trigger: TriggerState): Schedule => trigger.plan.schedule as Schedule;

const dependentsOf = (context: EngineContext, anchor: TriggerState): TriggerState[] =>
  [...context.timed].filter(
    (trigger) => scheduleOf(trigger).after?.anchor === anchor.plan.id && trigger.status === 'armed',
  );

export function isBeyondUntil(context: EngineContext, trigger: TriggerState, mark: Micros): boolean {
  const { until } = scheduleOf(trigger);
  const { clock } = context.state;
  return until !== undefined && clock !== null && mark > resolveMoment(until, clock.t0);
}

/** Sets the first mark of a trigger that has no anchor, from the clock's t0. */
export function placeFirstMark(context: EngineContext, trigger: TriggerState): void {
  const { at, after, every, count } = scheduleOf(trigger);
  const { clock } = context.state;
  if (after) return;
  delete trigger.draws?.every;
  trigger.marksMade = trigger.fireCount + trigger.fires.length;
  const exhausted = trigger.marksMade >= (every ? (count ?? Number.POSITIVE_INFINITY) : 1);
  if (!clock || exhausted) trigger.nextMark = undefined;
  else if (at) trigger.nextMark = resolveMoment(at, clock.t0);
  else if (every) trigger.nextMark = clock.t0 + context.lengths(trigger, 'every', every)();
  context.touch(trigger);
}

/** After a new t0, or none. Anchored marks and counts survive; a backlog does not. */
export function restartMarks(context: EngineContext): void {
  for (const trigger of context.timed) {
    if (scheduleOf(trigger).after) continue;
    const dropped = trigger.nextMark;
    trigger.fires = trigger.fires.filter((fire) => fire.index !== undefined);
    placeFirstMark(context, trigger);
    if (trigger.fires.length === 0) context.setStatus(trigger, 'armed');
    if (dropped === undefined || !context.state.clock) continue;
    context.log('reanchored', trigger.plan.id, {
      generation: context.state.clockGeneration,
      dropped_mark: formatInstant(dropped),
    });
  }
}

export const isDue = (context: EngineContext, trigger: TriggerState): boolean =>
  context.state.clock !== null &&
  trigger.status === 'armed' &&
  trigger.nextMark !== undefined &&
  trigger.nextMark <= context.now;

/** Queues a fire for each missed mark, in order. Returns whether more are due than one batch holds. */
export function catchUp(context: EngineContext, trigger: TriggerState): boolean {
  const { every, count = Number.POSITIVE_INFINITY } = scheduleOf(trigger);
  const nextLength = every && context.lengths(trigger, 'every', every);
  const marks: Micros[] = [];
  while (isDue(context, trigger) && marks.length < MAX_CATCH_UP) {
    const mark = trigger.nextMark as Micros;
    trigger.nextMark = undefined;
    if (isBeyondUntil(context, trigger, mark)) break;
    marks.push(mark);
    trigger.marksMade = (trigger.marksMade ?? 0) + 1;
    if (nextLength && trigger.marksMade < count) trigger.nextMark = mark + nextLength();
  }
  const capped = isDue(context, trigger);
  const cause = context.state.applied;
  for (const [index, at] of marks.entries()) {
    trigger.fires.push({
      number: ++trigger.firesBegun,
      cause,
      base: at,
      dueAt: at,
      mark: { at, capped, first: index === 0 },
    });
  }
  context.setStatus(trigger, marks.length > 0 ? 'firing' : 'fired');
  if (marks.length > 0) {
    trigger.detectedAt = context.state.wallMs;
    const [first, last] = [marks[0], marks.at(-1)].map((mark) => formatInstant(mark as Micros));
    const batch = { due: marks.length, capped, first_mark: first, last_mark: last };
    context.log('detected', trigger.plan.id, { provoking: { source: 'clock' }, ...batch });
  }
  return capped;
}

const awaitsAnchor = (trigger: TriggerState): boolean => trigger.nextMark === undefined && !trigger.marksMade;

/** After a successful fire. */
export function anchorDependents(context: EngineContext, anchor: TriggerState): void {
  if (!context.state.clock) {
    const detail = 'the anchor fired while the clock was unset';
    for (const { plan } of reportUnanchored(context, anchor, detail))
      context.problem({ kind: 'clock_not_set', detail: `${detail}, so its mark was not placed` }, plan.id);
    return;
  }
  for (const trigger of dependentsOf(context, anchor).filter(awaitsAnchor)) {
    trigger.nextMark = context.now + (scheduleOf(trigger).after?.offset ?? 0);
    context.touch(trigger);
    context.log('anchored', trigger.plan.id, { anchor: anchor.plan.id, mark: formatInstant(trigger.nextMark) });
  }
}

export function reportUnanchored(context: EngineContext, anchor: TriggerState, detail: string): TriggerState[] {
  const waiting = dependentsOf(context, anchor).filter(awaitsAnchor);
  for (const { plan } of waiting) context.log('not_anchored', plan.id, { anchor: anchor.plan.id, detail });
  return waiting;
}

/** Why a trigger cannot fire as things stand. Setting the clock, or registering the anchor, mends it. */
export function whyStranded(context: EngineContext, trigger: TriggerState): Trouble | undefined {
  const { schedule, after = schedule?.after?.anchor } = trigger.plan;
  if (after === undefined && context.state.clockGeneration === 0)
    return { kind: 'clock_not_set', detail: 'the clock was never set, so its mark was not placed' };
  const isWaiting = schedule ? awaitsAnchor(trigger) : !FINISHED.includes(trigger.status);
  if (after === undefined || !isWaiting || context.byId.has(after)) return undefined;
  return { kind: 'not_anchored', detail: `its anchor '${after}' is not registered, so it could never fire` };
}

/** A call matched a deadline's `unless`. With an anchor, that counts only once the anchor has started firing. */
export function cancelDeadline(context: EngineContext, deadline: TriggerState, cause: number): void {
  const { after } = scheduleOf(deadline);
  const isOpen = !after || deadline.nextMark !== undefined || context.byId.get(after.anchor)?.fires.length;
  if (deadline.status !== 'armed' || !isOpen) return;
  context.setStatus(deadline, 'cancelled');
  context.log('cancelled', deadline.plan.id, {}, cause);
  const cancelled = [deadline];
  for (const anchor of cancelled) {
    for (const trigger of dependentsOf(context, anchor)) {
      context.setStatus(trigger, 'cancelled');
      context.log('cancelled', trigger.plan.id, { anchor: anchor.plan.id });
      cancelled.push(trigger);
    }
  }
}
