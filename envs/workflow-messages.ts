import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Entry } from '../triggers/engine/journal.ts';
import type { Release } from '../triggers/engine/state.ts';

export const ENV_WORKFLOW = 'envWorkflow';
/** How long a dead worker's open task holds an env up. */
export const TASK_TIMEOUT_MS = 2000;

export interface Appended {
  /** The journal has at least this many entries. */
  head: number;
  /** Some of the newest, to save the workflow a read. They hold ids and labels, never values. */
  entries: Entry[];
}

/** A signal, since the entries are stored already and the sender needs no answer. */
export const appendedSignal = defineSignal<[Appended]>('appended');

export interface ReleaseAnswer extends Release {
  /** This run is about to continue as new. */
  isEnding: boolean;
}

/** A query, since it leaves nothing in history, and Temporal answers it only after the task that a signal opened. */
export const releaseQuery = defineQuery<ReleaseAnswer>('release');
