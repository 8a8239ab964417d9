import type { Problem, TriggerProgress } from '../shapes.ts';
import type { Clock } from '../time/clock.ts';
import type { Micros } from '../time/instants.ts';
import type { Plan, Step } from './journal.ts';

export type Status = TriggerProgress['status'];

export const FINISHED: readonly Status[] = ['fired', 'failed', 'cancelled'];

export interface Fire {
  number: number;
  cause: number;
  /** What its delays count from. */
  base: Micros;
  /** The action that it is at. Absent until it starts. */
  index?: number;
  /** The wall time at which its action was handed out, until that has an outcome. */
  runningSince?: number;
  resumesAt?: Micros;
  /** Its wait is for an executor's working hours, not for a delay. */
  awaitsHours?: boolean;
  /** The last action whose delay has been drawn. */
  delayed?: number;
  /** How many executors provoked each other on the way to it. */
  depth?: number;
  /** Set on fires of time triggers. `first` marks the head of a catch-up batch. */
  mark?: { at: Micros; capped: boolean; first: boolean };
  /** When time made it due: its mark, or the end of its last wait. */
  dueAt?: Micros;
}

export interface TriggerState {
  plan: Plan;
  status: Status;
  /** Oldest first. */
  fires: Fire[];
  firesBegun: number;
  fireCount: number;
  failureCount: number;
  detectedAt?: number;
  firedAt?: number;
  lastFailureAt?: number;
  /** The latest detection, for the Temporal UI. */
  latest?: { cause: number; label: string };
  /** Matching calls so far, for `nth` and `probability`. */
  matches?: number;
  /** Where a one-shot that failed picks up. */
  resume?: { index: number; verifyFirst: boolean; firstFire?: number };
  /** The actions that were slow when they last ran. */
  slowActions?: number[];
  checksBegun?: number;
  /** `again` is a write that came during the check. */
  check?: { cause: number; label: string; since: number; again?: { cause: number; label: string } };
  nextMark?: Micros;
  marksMade?: number;
  /** Random draws used, by what they were for. */
  draws?: Record<string, number>;
}

export const armed = (plan: Plan): TriggerState => ({
  plan,
  status: 'armed',
  fires: [],
  firesBegun: 0,
  fireCount: 0,
  failureCount: 0,
});

/** Stored as a checkpoint between workflow runs. */
export interface EngineState {
  format: 1;
  /** The last journal entry applied. */
  applied: number;
  /** The latest wall time seen in an entry. */
  wallMs: number;
  /** Events ever logged, and how many of them came before the last clear. */
  logged: number;
  logBase: number;
  clock: Clock | null;
  clockGeneration: number;
  concurrentFires: boolean;
  triggers: TriggerState[];
  /** By executor role: the depth of the fire that last instructed it. */
  depths: [role: string, depth: number][];
  problems: Problem[];
}

export const initialState = (): EngineState => ({
  format: 1,
  applied: 0,
  wallMs: 0,
  logged: 0,
  logBase: 0,
  clock: null,
  clockGeneration: 0,
  concurrentFires: false,
  triggers: [],
  depths: [],
  problems: [],
});

export interface Summary {
  /** An action or check is running, or is due. */
  busy: boolean;
  /** The next mark or end of a wait, in virtual time. */
  nextEventAt: Micros | null;
  /** The wall time at which the engine next has something to do unprompted. */
  wakeAtMs: number | null;
  logBase: number;
  problems: Problem[];
}

export interface LogLine {
  /** The entry being applied when it was written, which tells a repeated write from a new one. */
  entry: number;
  /** The entry whose details complete it. */
  source?: number;
  fields: Record<string, unknown>;
}

/** Steps of one trigger that may run back to back, for as long as each succeeds. */
export interface Sequence {
  label: string;
  steps: Step[];
  /** It is one action that is expected to be slow. */
  isSlow?: boolean;
}

/** What has happened, in a few words, for the Temporal UI. */
export interface Headline {
  text: string;
  isFailure?: boolean;
  /** For the end of a fire and for a failure: the whole of it in one line. */
  story?: string;
}

/** What applying some entries gave rise to. */
export interface Effects {
  applied: number;
  events: (LogLine & { number: number })[];
  trajectory: LogLine[];
  progress: [key: number, progress: TriggerProgress][];
  /** Template values that no fire needs any more. */
  forget: [cause: number, key: number][];
  /** Triggers that can never fire again, which gateways can stop matching. */
  finished: number[];
  sequences: Sequence[];
  headlines: Headline[];
  summary: Summary;
}

/** The answer to the barrier's query, as of the last entry whose log lines are committed. */
export interface Release {
  applied: number;
  /** By trigger key: the entry that provoked its oldest unfinished fire, or a state trigger's running check. */
  open: Record<number, number>;
}

/** A call's barrier also waits for an earlier fire of a one-shot that it raced. */
export const isHeld = (release: Release, seq: number, key: number): boolean =>
  release.applied < seq || (release.open[key] ?? Number.POSITIVE_INFINITY) <= seq;
