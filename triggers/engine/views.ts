import { problemOf } from '../problems.ts';
import type { Problem, TriggerProgress } from '../shapes.ts';
import { wallTimeOf } from '../time/clock.ts';
import { formatInstant, formatWallTime, type Micros } from '../time/instants.ts';
import { type EngineContext, MAX_PROBLEMS } from './context.ts';
import { MAX_OVERLAPPING_FIRES } from './fires.ts';
import { isBeyondUntil, isDue, whyStranded } from './marks.ts';
import type { Fire, Summary, TriggerState } from './state.ts';

const NEVER = Number.POSITIVE_INFINITY;

export const begunFires = (trigger: TriggerState): Fire[] =>
  trigger.fires.slice(0, MAX_OVERLAPPING_FIRES).filter((fire) => fire.index !== undefined);

const wallOrNull = (ms: number | undefined): string | null => (ms === undefined ? null : formatWallTime(ms));

export function progressOf(trigger: TriggerState): TriggerProgress {
  const begun = begunFires(trigger);
  const waits = begun
    .flatMap((fire) => fire.resumesAt ?? [])
    .sort((a, b) => a - b)
    .map((instant) => ({ resumes_at: formatInstant(instant) }));
  return {
    status: trigger.status,
    detected_at: wallOrNull(trigger.detectedAt),
    fired_at: wallOrNull(trigger.firedAt),
    fire_count: trigger.fireCount,
    failure_count: trigger.failureCount,
    last_failure_at: wallOrNull(trigger.lastFailureAt),
    pending: trigger.fires.length - begun.length,
    running: begun.length,
    waiting: waits.length > 0,
    evaluating: trigger.check !== undefined,
    resumes_at: waits[0]?.resumes_at ?? null,
    next_mark: trigger.nextMark === undefined ? null : formatInstant(trigger.nextMark),
    waits,
    ...((trigger.plan.nth || trigger.plan.chance) && { match_count: trigger.matches ?? 0 }),
  };
}

function strandedIn(context: EngineContext): Problem[] {
  const stranded: Problem[] = [];
  for (const trigger of [...context.timed, ...context.anchored]) {
    const trouble = whyStranded(context, trigger);
    if (trouble && stranded.push(problemOf(trouble, trigger.plan.id, context.state.wallMs)) === MAX_PROBLEMS) break;
  }
  return stranded;
}

export function summaryOf(context: EngineContext): Summary {
  const { clock, logBase, problems } = context.state;
  let busy = false;
  let nextEvent: Micros = NEVER;
  let wake: Micros = NEVER;
  for (const trigger of context.active) {
    busy ||= trigger.check !== undefined;
    for (const { runningSince, resumesAt } of begunFires(trigger)) {
      busy ||= runningSince !== undefined;
      if (resumesAt !== undefined && resumesAt > context.now) nextEvent = Math.min(nextEvent, resumesAt);
    }
  }
  for (const trigger of clock ? context.timed : []) {
    const { nextMark } = trigger;
    if (nextMark === undefined) continue;
    busy ||= isDue(context, trigger);
    if (trigger.status === 'armed') wake = Math.min(wake, nextMark);
    if (trigger.status === 'armed' && !isBeyondUntil(context, trigger, nextMark))
      nextEvent = Math.min(nextEvent, nextMark);
  }
  wake = Math.min(wake, nextEvent);
  const wakeAtMs = clock ? wallTimeOf(clock, wake) : Math.ceil(wake / 1000);
  return {
    busy,
    nextEventAt: clock && nextEvent < NEVER ? nextEvent : null,
    wakeAtMs: wakeAtMs < NEVER ? Math.max(wakeAtMs, context.state.wallMs) : null,
    logBase,
    problems: [...problems.map((problem) => ({ ...problem })), ...strandedIn(context)],
  };
}
