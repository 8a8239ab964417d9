import { pythonRandom } from '../../lib/python.ts';
import { problemCause, problemOf, type Trouble } from '../problems.ts';
import { virtualStamp, virtualTime } from '../time/clock.ts';
import { formatWallTime, type Micros } from '../time/instants.ts';
import type { Interval } from './journal.ts';
import { type Effects, type EngineState, FINISHED, type Status, type TriggerState } from './state.ts';

export const MAX_PROBLEMS = 100;
const LATE_AFTER_SECONDS = 10;

type Pending = Pick<Effects, 'events' | 'trajectory' | 'forget' | 'finished' | 'sequences' | 'headlines'> & {
  changed: Set<TriggerState>;
};

const nothingPending = (): Pending => ({
  events: [],
  trajectory: [],
  forget: [],
  finished: [],
  sequences: [],
  headlines: [],
  changed: new Set(),
});

/** The engine's state with its indexes, and the effects not yet handed over. */
export class EngineContext {
  readonly state: Omit<EngineState, 'triggers'>;
  /** In order of registration. */
  readonly triggers = new Map<number, TriggerState>();
  readonly byId = new Map<string, TriggerState>();
  /** Time triggers that are not finished. */
  readonly timed = new Set<TriggerState>();
  /** Other triggers that have an `after`. */
  readonly anchored = new Set<TriggerState>();
  /** Triggers with a fire or a check under way. */
  readonly active = new Set<TriggerState>();
  pending: Pending = nothingPending();

  constructor({ triggers, ...state }: EngineState) {
    this.state = state;
    for (const trigger of triggers) this.add(trigger);
    this.pending.changed.clear();
  }

  /** Virtual time, or wall time while the clock is unset. */
  get now(): Micros {
    const { clock, wallMs } = this.state;
    return clock ? virtualTime(clock, wallMs) : wallMs * 1000;
  }

  add(trigger: TriggerState): void {
    this.triggers.set(trigger.plan.key, trigger);
    this.byId.set(trigger.plan.id, trigger);
    if (trigger.plan.schedule && !FINISHED.includes(trigger.status)) this.timed.add(trigger);
    if (trigger.plan.after !== undefined) this.anchored.add(trigger);
    this.touch(trigger);
  }

  delete(trigger: TriggerState): void {
    this.triggers.delete(trigger.plan.key);
    this.byId.delete(trigger.plan.id);
    for (const index of [this.timed, this.anchored, this.active, this.pending.changed]) index.delete(trigger);
  }

  /** Call after any change to a trigger. */
  touch(trigger: TriggerState): void {
    this.pending.changed.add(trigger);
    if (trigger.fires.length > 0 || trigger.check) this.active.add(trigger);
    else this.active.delete(trigger);
  }

  setStatus(trigger: TriggerState, status: Status): void {
    trigger.status = status;
    this.touch(trigger);
    if (!FINISHED.includes(status)) return;
    trigger.nextMark = undefined;
    this.timed.delete(trigger);
    this.pending.finished.push(trigger.plan.key);
  }

  log(kind: string, triggerId: string | null, extra: object = {}, source?: number): void {
    const { applied, clock, wallMs } = this.state;
    const fields = {
      ts: formatWallTime(wallMs),
      kind,
      trigger_id: triggerId,
      ...virtualStamp(clock, wallMs),
      ...extra,
    };
    this.pending.events.push({ number: ++this.state.logged, entry: applied, source, fields });
  }

  trace(eventType: string, extra: object, source?: number): void {
    const { applied, clock, wallMs } = this.state;
    const stamp = { event_type: eventType, timestamp_utc: formatWallTime(wallMs), ...virtualStamp(clock, wallMs) };
    this.pending.trajectory.push({ entry: applied, source, fields: { ...stamp, source: 'trigger_engine', ...extra } });
  }

  tell({ plan }: TriggerState, what: string, story?: string): void {
    const last = this.pending.headlines.at(-1);
    // Each headline costs an event in history, so a fire's end joins what came just before it.
    if (story && last && !last.story && last.text.startsWith(`${plan.id}: `))
      Object.assign(last, { text: `${last.text}, and ${what}`, story });
    else this.pending.headlines.push({ text: `${plan.id}: ${what}`, story });
  }

  countFailure(trigger: TriggerState): void {
    trigger.failureCount++;
    trigger.lastFailureAt = this.state.wallMs;
    this.touch(trigger);
  }

  /** Anything recorded here makes the run unfit for grading, until the env is reset. */
  problem(trouble: Trouble, triggerId: string | null, fire?: string): void {
    const { problems, wallMs } = this.state;
    const failed = (subject: string): string => `FAILED ${subject}: ${trouble.detail}`;
    const subject = triggerId ?? trouble.kind;
    this.pending.headlines.push({ text: failed(subject), isFailure: true, story: failed(fire ?? subject) });
    const added = problemOf(trouble, triggerId, wallMs);
    const same = problems.find(
      (old) => old.kind === added.kind && old.trigger_id === triggerId && problemCause(old) === added.cause,
    );
    if (same) same.count++;
    // A flood of one cause must not hide another.
    else if (problems.filter((old) => problemCause(old) === added.cause).length < MAX_PROBLEMS) problems.push(added);
  }

  /** Work that waited long for Temporal or a worker no longer comes when the scenario meant it to. */
  reportDelay(triggerId: string | null, dueMs: number | null | undefined, doneMs: number): void {
    if (doneMs - (dueMs ?? doneMs) <= LATE_AFTER_SECONDS * 1000) return;
    const detail = `an action, a check or a timer waited over ${LATE_AFTER_SECONDS} s for a worker, so its fire came late`;
    this.log('outage', triggerId, { detail });
    this.problem({ kind: 'outage', detail }, triggerId);
  }

  forgetValues(trigger: TriggerState, cause: number): void {
    if (trigger.plan.usesValues) this.pending.forget.push([cause, trigger.plan.key]);
  }

  /** Successive lengths of an interval. The trigger counts its draws, so they go on where they left off. */
  lengths(trigger: TriggerState, purpose: string, { length, seed }: Interval): () => Micros {
    if (seed === undefined) return () => length;
    trigger.draws ??= {};
    const { draws } = trigger;
    const random = pythonRandom(seed, draws[purpose]);
    return () => {
      draws[purpose] = (draws[purpose] ?? 0) + 1;
      return Math.round(-Math.log(1 - random()) * length);
    };
  }

  takePending(): Pending {
    const { pending } = this;
    this.pending = nothingPending();
    return pending;
  }
}
