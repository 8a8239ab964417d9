import { defineQuery } from '@temporalio/workflow';
import type { Entry } from '../triggers/engine/journal.ts';
import type { Release } from '../triggers/engine/state.ts';
import { temporalName } from '../triggers/labels.ts';

export const ENV_WORKFLOW = 'envWorkflow';
/** How long a dead worker's open task holds an env up. */
export const TASK_TIMEOUT_MS = 2000;

/** Every server indexes this, so nobody needs the right to add a search attribute. */
export const TAGS = { name: 'TemporalChangeVersion', type: 'KEYWORD_LIST' } as const;

export const rolloutTag = (parent: string): string => `rollout-of-${parent}`;

/** Sent as a signal, since the entries are stored already and the sender needs no answer. */
export interface Appended {
  /** The journal has at least this many entries. */
  head: number;
  /** Some of the newest, to save the workflow a read. They hold ids and labels, never values. */
  entries: Entry[];
  /** The journal is gone, so there is no need to look. */
  isDeleted?: boolean;
}

function nameOf(entry: Entry): string {
  if (entry.type === 'rewritten') return `${entry.triggers.join(', ')}: rewrote ${entry.label}`;
  return entry.type === 'detection' ? entry.label : entry.type === 'incident' ? entry.kind : entry.type;
}

/** The Temporal UI's timeline shows only a signal's name, so that says what happened. */
export function signalName({ entries }: Appended): string {
  const [first] = entries;
  if (!first) return 'the env changed';
  return `${temporalName(nameOf(first))}${entries.length > 1 ? ` (and ${entries.length - 1} more)` : ''}`;
}

export interface ReleaseAnswer extends Release {
  /** This run is about to continue as new. */
  isEnding: boolean;
}

/** A query, since it leaves nothing in history, and Temporal answers it only after the task that a signal opened. */
export const releaseQuery = defineQuery<ReleaseAnswer>('release');
