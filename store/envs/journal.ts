import { randomUUID } from 'node:crypto';
import type { Hold } from '../../api/shapes.ts';
import type { Details, Entry, Stamped } from '../../triggers/engine/journal.ts';
import { type Effects, type EngineState, FINISHED } from '../../triggers/engine/state.ts';
import type { Queryable } from '../database.ts';
import { prepared } from '../prepared.ts';

/** Things to store for an env, in one commit. */
export interface Recording {
  entry?: Stamped;
  /** Barriers hold the detection's call until all its fires have ended, and say so if they let go sooner. */
  isHeld?: boolean;
  details?: Details;
  /** For the entry's fires, by trigger key, as JSON. */
  values?: [key: number, values: string][];
  line?: object;
  hold?: [seq: number, hold: Hold];
}

/** A recording as text: a value that cannot be stored fails its own call, and not the batch that it joins. */
export interface Serialised {
  entry?: string;
  canBeLate: boolean;
  details?: string;
  values: [key: number, values: string][];
  line?: string;
  hold?: [seq: number, hold: string];
}

const json = (value: unknown): string => JSON.stringify(value);

export const serialise = ({ entry, isHeld, details, values = [], line, hold }: Recording): Serialised => ({
  entry: json(entry),
  canBeLate: entry?.type === 'detection' && !isHeld,
  details: json(details),
  values,
  line: json(line),
  hold: hold && [hold[0], json(hold[1])],
});

export interface Position {
  entry: number;
  line: number;
}

/** Gives the numbers of the first entry and the first line, or null if the env is gone. With `again`, a batch id is stored only once. */
export async function appendBatch(
  db: Queryable,
  ref: string,
  items: Serialised[],
  { id = randomUUID() as string, again = false } = {},
): Promise<Position | null> {
  const entries = items.filter((item) => item.entry);
  const values = entries.flatMap((item, index) =>
    item.values.map(([key, text]) => ({ position: index + 1, key, text })),
  );
  const lines = items.flatMap((item) => item.line ?? []);
  const holds = items.flatMap(({ hold }) => (hold ? [hold] : []));
  const { rows } = await db.query({
    name: 'append-batch',
    text: 'select first_entry as entry, first_line as line from append_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)',
    values: [
      ref,
      id,
      again,
      entries.map((item) => item.entry),
      entries.map((item) => item.details),
      values.map(({ position }) => position),
      values.map(({ key }) => key),
      values.map(({ text }) => text),
      lines.length,
      // Lines can be large, and in an SQL array each of their quotes would be escaped.
      `[${lines.join()}]`,
      holds.map(([seq]) => seq),
      holds.map(([, hold]) => hold),
    ],
  });
  return rows[0].entry === null ? null : rows[0];
}

export const appendEntry = (db: Queryable, ref: string, entry: Stamped): Promise<Position | null> =>
  appendBatch(db, ref, [serialise({ entry })]);

export interface JournalPage {
  entries: Entry[];
  head: number;
  /** The entries that were asked for went with a reset. These follow on from this state. */
  state?: EngineState;
}

const PAGE_ENTRIES = 500;

/** The entries after `after`, or null if the env is gone. */
export async function readJournal(db: Queryable, ref: string, after: number): Promise<JournalPage | null> {
  const { rows } = await db.query({
    name: 'read-journal',
    text: `select head, seq, entry from env_heads
           left join journal on journal.env = env_heads.env and seq > $2 and seq <= $2 + ${PAGE_ENTRIES}
           where env_heads.env = $1 order by seq`,
    values: [ref, after],
  });
  if (rows.length === 0) return null;
  const [{ head, seq: first }] = rows;
  const state = head > after && first !== after + 1 ? await readCheckpoint(db, ref) : undefined;
  if (state && state.applied > after) {
    const page = await readJournal(db, ref, state.applied);
    return page && { state, ...page };
  }
  return { head, entries: rows.flatMap(({ seq, entry }) => (entry ? [{ ...entry, seq }] : [])) };
}

/** False if the env is gone. */
export async function commitEffects(db: Queryable, ref: string, effects: Effects): Promise<boolean> {
  const { applied, summary, events, trajectory, progress, forget } = effects;
  const { rows } = await db.query({
    name: 'commit-effects',
    text: `select commit_effects($1, $2, $3, $4, to_timestamp($5::float8 / 1000), $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18) as found`,
    values: [
      ref,
      applied,
      json(summary),
      summary.logBase,
      // A very slow clock puts its next mark beyond what a timestamp holds.
      summary.wakeAtMs && Math.min(summary.wakeAtMs, Date.UTC(9999)),
      summary.busy,
      events.map(({ number }) => number),
      events.map(({ entry }) => entry),
      events.map(({ source }) => source),
      events.map(({ fields }) => json(fields)),
      trajectory.map(({ entry }) => entry),
      trajectory.map(({ source }) => source),
      trajectory.map(({ fields }) => json(fields)),
      progress.map(([key]) => key),
      progress.map(([, row]) => json(row)),
      progress.map(([, row]) => FINISHED.includes(row.status)),
      forget.map(([cause]) => cause),
      forget.map(([, key]) => key),
    ],
  });
  return rows[0].found;
}

export async function saveCheckpoint(db: Queryable, ref: string, state: EngineState): Promise<void> {
  await db.query(
    `insert into checkpoints select env, $2, $3 from env_heads where env = $1 for share
     on conflict (env) do update set applied = excluded.applied, state = excluded.state
     where excluded.applied > checkpoints.applied`,
    [ref, state.applied, json(state)],
  );
}

/** Call once a checkpoint covers the entries. */
export async function pruneJournal(db: Queryable, ref: string, before: number): Promise<void> {
  await db.query('delete from journal where env = $1 and seq < $2', [ref, before]);
}

export async function readCheckpoint(db: Queryable, ref: string): Promise<EngineState | undefined> {
  return (await prepared(db, 'select state from checkpoints where env = $1', [ref])).rows[0]?.state;
}
