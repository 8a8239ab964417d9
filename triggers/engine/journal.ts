// Everything that happens to an env is an entry in its journal, numbered without gaps by Postgres.
// The engine is a pure function of that sequence, so running a step again can never change a decision.
import type { Trouble } from '../problems.ts';
import type { Clock } from '../time/clock.ts';
import type { Hours } from '../time/hours.ts';
import type { Micros, Moment } from '../time/instants.ts';

/** A fixed length, or the mean of seeded exponential draws. */
export interface Interval {
  length: Micros;
  seed?: number;
}

/** What the engine needs to know of an action. Its arguments stay in Postgres. */
export interface ActionPlan {
  label: string;
  delay?: Interval;
  executor?: { name?: string; role: string; hours?: Hours };
}

export interface Schedule {
  at?: Moment;
  after?: { anchor: string; offset: Micros };
  every?: Interval;
  count?: number;
  until?: Moment;
}

export interface Plan {
  key: number;
  id: string;
  type: 'action' | 'website' | 'state' | 'time';
  actions: ActionPlan[];
  repeat?: boolean;
  /** A barrier holds its calls, so its fires cannot come late unnoticed. */
  isHeld?: boolean;
  schedule?: Schedule;
  /** The trigger that must have fired before a call counts for this one. A time trigger's is in its schedule. */
  after?: string;
  nth?: number[];
  chance?: { probability: number; seed: number };
  /** Its detections store values for its templates. */
  usesValues?: boolean;
  /** Its fires may overlap when `concurrent_fires` is on. */
  mayOverlap?: boolean;
}

export const CHECK_INDEX = -1;

/** One action of one fire, or one run of a state trigger's check. */
export interface Step {
  key: number;
  /** Counts the trigger's fires, or its checks. */
  fire: number;
  index: number;
  /** The entry that provoked it. */
  cause: number;
  /** An earlier fire sent this action and could not verify it. */
  verifyFirst?: boolean;
  /** The fire that first sent this action, if that may have reached the upstream. Its idempotency key is kept. */
  firstFire?: number;
}

export const stepId = ({ key, fire, index }: Pick<Step, 'key' | 'fire' | 'index'>): string =>
  `${key}.${fire}.${index === CHECK_INDEX ? 'check' : index}`;

export type StepEvent = 'verify_ok' | 'verify_failed' | 'action_ok' | 'action_skipped' | 'action_failed' | 'eval_error';

export interface StepResult {
  /**
   * `refused`: the upstream said no, or a check did not pass. `unavailable`: it could not be reached.
   * `unverified`: it said yes and the verify did not agree. `unknown`: it may or may not have happened.
   * `unexpected`: nor does its answer say, being a redirect or not what the action expects.
   */
  result: 'ok' | 'refused' | 'unavailable' | 'unverified' | 'unknown' | 'unexpected';
  /** Though it may have landed, a later fire cannot double it: it has a verify, or is idempotent. */
  canResume?: boolean;
  /** The HTTP status of an action that failed. */
  status?: number;
  events: StepEvent[];
  /** The kind of trajectory line that the step leaves, if any. */
  traced?: 'internal_tool_call' | 'internal_http_call';
}

export interface Outcome extends StepResult, Pick<Step, 'key' | 'fire' | 'index'> {
  type: 'outcome';
  /** When the worker that ended it took it up. */
  startedAt: number;
  /** The step that the same worker went straight on to. */
  next?: Pick<Step, 'fire' | 'index'>;
}

export interface Detection {
  type: 'detection';
  label: string;
  role: string;
  /** Keys of the triggers that matched, of the deadlines whose `unless` matched, and of state triggers to check. */
  fires: number[];
  cancels: number[];
  checks: number[];
}

/** Something that went wrong outside the engine. */
export interface Incident extends Trouble {
  type: 'incident';
  triggers: string[];
}

export type EntryBody =
  | Detection
  | Outcome
  | Incident
  | { type: 'rewritten'; label: string; triggers: string[] }
  | { type: 'register'; plans: Plan[] }
  | { type: 'remove'; keys: number[] }
  | { type: 'clear'; forgetProblems?: boolean }
  | { type: 'settings'; concurrentFires: boolean }
  /** `restart` is a new t0; without it the clock was advanced or changed its rate. */
  | { type: 'clock'; clock: Clock | null; restart: boolean }
  | { type: 'tick' };

export type Stamped = EntryBody & { at: number };
export type Entry = Stamped & { seq: number };

/**
 * Fields for log lines, by the line's kind. They are stored beside an entry and joined in when the log is read,
 * so that they never pass through workflow history.
 */
export type Details = Record<string, object>;
