// What the console says of an env at a glance.
import type { Detection, Stamped } from '../../triggers/engine/journal.ts';
import type { Summary } from '../../triggers/engine/state.ts';
import type { Problem } from '../../triggers/shapes.ts';
import type { Queryable } from '../database.ts';
import type { StoredTrigger } from './logs.ts';

/** Where an env's problems are stored, in `env_heads`. */
export interface Findings {
  summary: Summary | null;
  settled: { play: number; problems: Problem[] } | null;
}

const MAX_RUNNING = 50;
const RECENT_ENTRIES = 200;

export async function readFindings(
  db: Queryable,
  ref: string,
): Promise<(Findings & { applied: number; refusedEdit: string | null }) | undefined> {
  const sql = 'select summary, settled, applied, refused_edit as "refusedEdit" from env_heads where env = $1';
  return (await db.query(sql, [ref])).rows[0];
}

/** Writes nothing for one valid settle after another. */
export async function saveSettled(db: Queryable, ref: string, play: number, problems: Problem[]): Promise<void> {
  await db.query('update env_heads set settled = $2 where env = $1 and coalesce($2, settled) is not null', [
    ref,
    problems.length > 0 ? JSON.stringify({ play, problems }) : null,
  ]);
}

export async function saveRefusedEdit(db: Queryable, id: string, reason: string | undefined): Promise<void> {
  await db.query(
    'update env_heads set refused_edit = $2 where env = (select ref from envs where id = $1 and deleted_at is null)',
    [id, JSON.stringify(reason)],
  );
}

export async function readRunningSteps(
  db: Queryable,
  ref: string,
): Promise<{ step: string; key: number; startedAt: Date }[]> {
  // The step of a removed trigger is not taken over when its worker dies.
  const { rows } = await db.query(
    `select step, key, started_at as "startedAt" from intents where env = $1
     and (lease_until > now() or exists (select from triggers where env = $1 and key = intents.key))
     order by started_at limit ${MAX_RUNNING}`,
    [ref],
  );
  return rows;
}

/** The latest. `wasHeld` says that its barrier has let go. */
export async function readDetections(
  db: Queryable,
  ref: string,
): Promise<{ seq: number; entry: Detection & Stamped; wasHeld: boolean }[]> {
  const { rows } = await db.query(
    `select seq, entry, exists (select from holds where env = $1 and seq = journal.seq) as "wasHeld"
     from env_heads join journal using (env)
     where env = $1 and seq > head - ${RECENT_ENTRIES} and entry::text like '%"type":"detection"%'
     order by seq desc limit ${MAX_RUNNING}`,
    [ref],
  );
  return rows.reverse();
}

export async function readTriggersByKey(db: Queryable, ref: string, keys: number[]): Promise<StoredTrigger[]> {
  return (await db.query('select key, spec, progress from triggers where env = $1 and key = any($2)', [ref, keys]))
    .rows;
}

/** The ids of the triggers that a rollout's env has added, edited or stopped declaring, as against the rollout's. */
export async function readDifferingTriggers(db: Queryable, ref: string): Promise<string[]> {
  const { rows } = await db.query(
    `select id from (select id, spec, declared from triggers where env = $1) own
     full join (select id, spec from triggers where env = (select parent from envs where ref = $1)) parents using (id)
     where own.spec::text is distinct from parents.spec::text and (parents.spec is not null or declared) order by id`,
    [ref],
  );
  return rows.map(({ id }) => id);
}
