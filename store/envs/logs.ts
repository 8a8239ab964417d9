import type { TimelineEvent, TrajectoryLine } from '../../api/shapes.ts';
import type { Details } from '../../triggers/engine/journal.ts';
import type { Summary } from '../../triggers/engine/state.ts';
import type { Trigger } from '../../triggers/schema/trigger.ts';
import type { TriggerProgress } from '../../triggers/shapes.ts';
import { type Database, type Queryable, transaction } from '../database.ts';

/** A log's entries `after + 1` to `through`. */
export type Range = [after: number, through: number];

export interface Head {
  head: number;
  applied: number;
  /** How many events the firing log holds, and how many lines the trajectory. */
  events: number;
  traced: number;
  summary: Summary | null;
  expiresAt: Date | null;
}

export interface StoredTrigger {
  key: number;
  spec: Trigger;
  /** Null until the workflow has seen the trigger. */
  progress: TriggerProgress | null;
}

export async function readHead(db: Queryable, ref: string): Promise<Head | undefined> {
  const { rows } = await db.query({
    name: 'read-head',
    text: `select head, applied, logged - log_base as events, traced, summary, expires_at as "expiresAt"
           from env_heads where env = $1`,
    values: [ref],
  });
  return rows[0];
}

/** The last entry that each env's workflow has committed. Deleted envs are left out. */
export async function readApplied(db: Queryable, refs: string[]): Promise<Map<string, number>> {
  const { rows } = await db.query(
    'select env, applied from env_heads join envs on ref = env where env = any($1) and deleted_at is null',
    [refs],
  );
  return new Map(rows.map(({ env, applied }) => [env, applied]));
}

/** Reads that agree with each other, as of one instant. */
export const inSnapshot = <T>(db: Database, read: (tx: Queryable) => Promise<T>): Promise<T> =>
  transaction(db, async (tx) => {
    await tx.query('set transaction isolation level repeatable read, read only');
    return read(tx);
  });

export async function readStoredTriggers(db: Queryable, ref: string): Promise<StoredTrigger[]> {
  return (await db.query('select key, spec, progress from triggers where env = $1 order by key', [ref])).rows;
}

const complete = <T extends object>(fields: T, kind: string, details: Details | null): T => ({
  ...fields,
  ...details?.[kind],
  ...fields,
});

const detailsOf = (table: string): string =>
  `(select details from journal where env = $1 and seq = ${table}.source) as details`;

/** The range counts by `seq`. `withTimes` adds how long each step took and each barrier held. `only` picks from the range. */
export async function readEvents(
  db: Queryable,
  ref: string,
  [after, through]: Range,
  { withTimes = false, only }: { withTimes?: boolean; only?: number[] } = {},
): Promise<TimelineEvent[]> {
  const { rows } = await db.query(
    `select number - log_base as seq, fields, ${detailsOf('events')},
       (select fields from holds where $4 and env = $1 and seq = source) as hold
     from env_heads join events using (env)
     where env = $1 and number > log_base + $2 and number <= log_base + $3
       and ($5::bigint[] is null or number - log_base = any($5)) order by number`,
    [ref, after, through, withTimes, only],
  );
  return rows.map(({ seq, fields: { workflow_run_id, ...fields }, details, hold }) => {
    const event = complete({ seq, ...fields }, fields.kind, details);
    if (!withTimes) return event;
    return {
      ...event,
      workflow_run_id,
      timing: details?.timing,
      action: details?.action_ok?.detail,
      hold: hold?.trigger_ids.includes(event.trigger_id) ? hold : undefined,
    };
  });
}

/** The ids of the triggers that these entries set firing. */
export async function readDetectedBy(db: Queryable, ref: string, seq: number, last = seq): Promise<string[]> {
  const sql = 'select fields from events where env = $1 and entry between $2 and $3 order by number';
  const { rows } = await db.query(sql, [ref, seq, last]);
  return rows.flatMap(({ fields }) => (fields.kind === 'detected' ? [fields.trigger_id] : []));
}

const LINES_PER_READ = 1000;
const BYTES_PER_READ = 1024 * 1024;

/** Each line with its stored size, a few at a time: a line holds a whole tool call, so the agent decides its size. `only` picks from the range. */
export async function* readTrajectory(
  db: Queryable,
  ref: string,
  [after, through]: Range,
  only?: number[],
): AsyncGenerator<[line: TrajectoryLine, bytes: number][]> {
  for (let read = after; read < through; ) {
    const { rows } = await db.query(
      `select number, bytes, fields, ${detailsOf('trajectory')} from (
         select *, sum(bytes) over (order by number) - bytes as bytes_before from trajectory
         where env = $1 and number > $2 and number <= $3 and ($4::bigint[] is null or number = any($4))
       ) trajectory where bytes_before < ${BYTES_PER_READ} order by number`,
      [ref, read, only ? through : Math.min(read + LINES_PER_READ, through), only],
    );
    if (rows.length === 0) return;
    read = rows.at(-1).number;
    yield rows.map(({ number, bytes, fields, details }) => [
      complete({ event_type: fields.event_type, event_id: `event_${number}`, ...fields }, fields.event_type, details),
      bytes,
    ]);
  }
}

export async function* trajectoryText(db: Queryable, ref: string, total: number): AsyncGenerator<string> {
  for await (const lines of readTrajectory(db, ref, [0, total]))
    yield lines.map(([line]) => `${JSON.stringify(line)}\n`).join('');
}

/** Whether the env's logs hold more than its triggers' registration. */
export async function hasRun(db: Queryable, ref: string): Promise<boolean> {
  const { rowCount } = await db.query(
    `select from env_heads where env = $1 and (traced > 0 or exists (
       select from events where env = $1 and number > log_base and fields::text not like '%"kind":"added"%'))`,
    [ref],
  );
  return Boolean(rowCount);
}

/** For a reset, under the env's lock. The workflow clears the firing log itself. */
export async function deleteRecords(tx: Queryable, ref: string): Promise<void> {
  for (const table of ['trajectory', 'holds', 'notifications', 'intents', 'begun_rollouts'])
    await tx.query(`delete from ${table} where env = $1`, [ref]);
  await tx.query('update env_heads set traced = 0, settled = null, started_at = now() where env = $1', [ref]);
}
