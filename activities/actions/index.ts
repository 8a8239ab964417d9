import { ApplicationFailure, Context } from '@temporalio/activity';
import { within } from '../../lib/timing.ts';
import { readEnv } from '../../store/envs/envs.ts';
import { readOutcome } from '../../store/envs/intents.ts';
import {
  appendEntry,
  commitEffects,
  type JournalPage,
  pruneJournal,
  readCheckpoint,
  readJournal,
  saveCheckpoint,
} from '../../store/envs/journal.ts';
import { openedTopic, progressTopic, TRIGGERS_FINISHED } from '../../store/envs/topics.ts';
import { failureLabel } from '../../triggers/engine/fires.ts';
import { CHECK_INDEX, type Step } from '../../triggers/engine/journal.ts';
import { type Effects, type EngineState, initialState } from '../../triggers/engine/state.ts';
import { heartbeating } from '../heartbeat.ts';
import { type RunnerServices, StepRunner } from './runner.ts';

/** All that the workflow needs done at one point, since each local activity costs a millisecond and a history event. */
export interface Work {
  ref: string;
  effects?: Effects;
  /** The effects include a reset, which ended at entry `seq`. Nothing before it is needed once `state` is stored. */
  reset?: { seq: number; state: EngineState };
  /** The workflow's timer for this wall time has ended. */
  tickAt?: number;
  /** Entries after this one are wanted if `reads` is set, or if the work adds any. */
  after: number;
  reads: boolean;
}

export interface WorkResult {
  /** Null if the env is gone. */
  page?: JournalPage | null;
  /** As an idle machine would have taken, so that a busy one is not given ordinary activities to run as well. */
  tookMs: number;
}

export interface Opened {
  state: EngineState;
  page: JournalPage | null;
  /** The id of a rollout's env. */
  parent: string | null;
}

export interface EnvActivities {
  /** Serves every name that is not below, so that a local activity can be named for what it does. */
  default(asked?: Work | { open: string }): Promise<WorkResult | Opened | undefined>;
  /** Fails if the action does, with its cause. It leaves a long one to `continueAction`. */
  runAction(ref: string, step: Step): Promise<'still running' | undefined>;
  continueAction: EnvActivities['runAction'];
  /** The name that histories of format 1 have for `runAction`. */
  awaitStep: EnvActivities['runAction'];
  saveCheckpoint(ref: string, state: EngineState): Promise<void>;
}

const FINISHED_PER_MESSAGE = 500;
const LONG_ACTION_MS = 8000;

export function createEnvActivities(services: RunnerServices): { activities: EnvActivities; drain(): Promise<void> } {
  const { db, bus } = services;
  const runner = new StepRunner(services);

  /** False if the env is gone. */
  async function commit(ref: string, effects: Effects, reset: Work['reset']): Promise<boolean> {
    const { applied, finished } = effects;
    if (!(await commitEffects(db, ref, effects))) return false;
    if (reset) await saveCheckpoint(db, ref, reset.state).then(() => pruneJournal(db, ref, reset.seq));
    for (let from = 0; from < finished.length; from += FINISHED_PER_MESSAGE) {
      bus.publish(TRIGGERS_FINISHED, JSON.stringify([ref, finished.slice(from, from + FINISHED_PER_MESSAGE)]));
    }
    bus.publish(progressTopic(ref), String(applied));
    return true;
  }

  async function open(ref: string): Promise<Opened> {
    bus.publish(openedTopic(ref));
    const [state = initialState(), env] = await Promise.all([readCheckpoint(db, ref), readEnv(db, ref)]);
    return { state, page: await readJournal(db, ref, state.applied), parent: env?.setup.rollout?.parent ?? null };
  }

  async function work({ ref, effects, reset, tickAt, after, reads }: Work): Promise<WorkResult> {
    const startedAt = Date.now();
    const runId = Context.current().info.workflowExecution?.runId;
    for (const { fields } of effects?.events ?? [])
      if (fields.kind === 'fired' || fields.kind === 'failed') fields.workflow_run_id = runId;
    // A step need not wait for the log: its intent row decides who sends it, and a retry writes the same lines.
    const running = effects?.sequences.length ? runner.runSequences(ref, effects.sequences) : undefined;
    if (effects && !(await commit(ref, effects, reset))) return { page: null, tookMs: 0 };
    const slowdown = (await running) ?? 1;
    // Never earlier than the timer was set for, whatever this machine's clock says.
    if (tickAt !== undefined) await appendEntry(db, ref, { type: 'tick', at: Math.max(Date.now(), tickAt) });
    const mustRead = reads || tickAt !== undefined || Boolean(effects?.sequences.length);
    const page = mustRead ? await readJournal(db, ref, after) : undefined;
    return { page, tookMs: Math.round((Date.now() - startedAt) / slowdown) };
  }

  async function runAction(ref: string, step: Step, forMs = LONG_ACTION_MS): Promise<'still running' | undefined> {
    const leaving = new AbortController();
    const ending = runner.finish(ref, step, leaving.signal).then(() => true);
    const hasEnded = await heartbeating(within(forMs, ending)).finally(() => leaving.abort());
    const outcome = await readOutcome(db, ref, step);
    if (!outcome && !hasEnded) return 'still running';
    if (!outcome || outcome.result === 'ok' || step.index === CHECK_INDEX) return undefined;
    const message = `the action ${failureLabel(outcome)}`;
    throw ApplicationFailure.create({ message, nonRetryable: true, category: 'BENIGN' });
  }

  const activities: EnvActivities = {
    default: async (asked) => asked && ('open' in asked ? open(asked.open) : work(asked)),
    runAction,
    continueAction: (ref, step) => runAction(ref, step, Number.POSITIVE_INFINITY),
    awaitStep: runAction,
    saveCheckpoint: (ref, state) => saveCheckpoint(db, ref, state),
  };
  return { activities, drain: () => runner.drain() };
}
