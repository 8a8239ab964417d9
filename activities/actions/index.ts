import { Context } from '@temporalio/activity';
import {
  appendEntry,
  commitEffects,
  type JournalPage,
  PAGE_ENTRIES,
  pruneJournal,
  readCheckpoint,
  readJournal,
  saveCheckpoint,
} from '../../store/envs/journal.ts';
import { openedTopic, progressTopic, TRIGGERS_SPENT } from '../../store/envs/topics.ts';
import type { Step } from '../../triggers/engine/journal.ts';
import { type Effects, type EngineState, initialState } from '../../triggers/engine/state.ts';
import { type RunnerServices, StepRunner } from './runner.ts';

/** All that the workflow needs done at one point, since each local activity costs a millisecond and a history event. */
export interface Turn {
  ref: string;
  effects?: Effects;
  /** The effects include a reset, which ended at entry `seq`. Nothing before it is needed once `state` is stored. */
  reset?: { seq: number; state: EngineState };
  /** The workflow's timer for this wall time has ended. */
  tickAt?: number;
  /** Entries after this one are wanted if `reads` is set, or if the turn adds any. */
  after: number;
  reads: boolean;
}

export interface TurnResult {
  /** Null if the env is gone. */
  page?: JournalPage | null;
  tookMs: number;
}

export interface EnvActivities {
  openEnv(ref: string): Promise<{ state: EngineState; page: JournalPage | null }>;
  takeTurn(turn: Turn): Promise<TurnResult>;
  awaitStep(ref: string, step: Step): Promise<void>;
  saveCheckpoint(ref: string, state: EngineState): Promise<void>;
}

const HEARTBEAT_MS = 250;
const SPENT_PER_MESSAGE = 500;

export function createEnvActivities(services: RunnerServices): { activities: EnvActivities; drain(): Promise<void> } {
  const { db, bus } = services;
  const runner = new StepRunner(services);

  /** Gives the journal after `applied`, if the jobs are known to have written all of it. */
  async function carryOut(ref: string, { applied, spent, jobs }: Effects): Promise<JournalPage | undefined> {
    for (let from = 0; from < spent.length; from += SPENT_PER_MESSAGE) {
      bus.publish(TRIGGERS_SPENT, JSON.stringify([ref, spent.slice(from, from + SPENT_PER_MESSAGE)]));
    }
    bus.publish(progressTopic(ref), String(applied));
    const entries = jobs.length > 0 ? await runner.runJobs(ref, jobs) : undefined;
    const isWhole = entries?.length && entries.every(({ seq }, index) => seq === applied + index + 1);
    return isWhole && entries.length <= PAGE_ENTRIES ? { entries, head: applied + entries.length } : undefined;
  }

  const activities: EnvActivities = {
    async openEnv(ref) {
      bus.publish(openedTopic(ref));
      const state = (await readCheckpoint(db, ref)) ?? initialState();
      return { state, page: await readJournal(db, ref, state.applied) };
    },

    async takeTurn({ ref, effects, reset, tickAt, after, reads }) {
      const startedAt = Date.now();
      if (effects && !(await commitEffects(db, ref, effects))) return { page: null, tookMs: 0 };
      if (reset) await saveCheckpoint(db, ref, reset.state).then(() => pruneJournal(db, ref, reset.seq));
      const written = effects && (await carryOut(ref, effects));
      // Never earlier than the timer was set for, whatever this machine's clock says.
      if (tickAt !== undefined) await appendEntry(db, ref, { type: 'tick', at: Math.max(Date.now(), tickAt) });
      const mustRead = reads || tickAt !== undefined || (!written && Boolean(effects?.jobs.length));
      const page = mustRead ? await readJournal(db, ref, after) : written;
      return { page, tookMs: Date.now() - startedAt };
    },

    async awaitStep(ref, step) {
      const context = Context.current();
      const heartbeat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
      await Promise.race([runner.finish(ref, step, context.cancellationSignal), context.cancelled]).finally(() =>
        clearInterval(heartbeat),
      );
    },

    saveCheckpoint: (ref, state) => saveCheckpoint(db, ref, state),
  };
  return { activities, drain: () => runner.drain() };
}
