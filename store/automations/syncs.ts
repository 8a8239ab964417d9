import type { Queryable } from '../database.ts';

export interface PendingSync {
  automationId: string;
  stamp: number;
}

export const PAYLOAD_DAYS = 7;
const STEP_ROWS = 2000;

/** Call it in the transaction that changes a schedule or deletes an automation. */
export async function requestSync(tx: Queryable, automationId: string): Promise<void> {
  await tx.query(
    `insert into automation_chores (automation_id) values ($1)
     on conflict (automation_id) do update set stamp = automation_chores.stamp + 1`,
    [automationId],
  );
}

/** Temporal may be newer than this database, and lack its schedules. */
export async function requestScheduleSyncs(db: Queryable): Promise<void> {
  // Matched as text, since `->>` fails on a filter that holds a NUL. A sync too many does no harm.
  await db.query(
    `insert into automation_chores (automation_id)
     select id from automations where trigger::text like '%"type":"schedule"%' order by id on conflict do nothing`,
  );
}

/** No other gateway gets these syncs for `leaseMs`. */
export async function takeSyncs(db: Queryable, leaseMs: number): Promise<PendingSync[]> {
  const { rows } = await db.query(
    `update automation_chores set due_at = now() + $1 * interval '1 ms'
     where automation_id in (
       select automation_id from automation_chores where due_at <= now() order by due_at limit 20 for update skip locked
     ) returning automation_id as "automationId", stamp`,
    [leaseMs],
  );
  return rows;
}

/** A sync that is not `done`, or was added again meanwhile, falls due at once. */
export async function endSync(db: Queryable, { automationId, stamp }: PendingSync, done: boolean): Promise<void> {
  if (done)
    await db.query('delete from automation_chores where automation_id = $1 and stamp = $2', [automationId, stamp]);
  await db.query('update automation_chores set due_at = now() where automation_id = $1', [automationId]);
}

/** Removes some of a deleted automation's runs. True once none is left. */
export async function purgeRuns(db: Queryable, automationId: string): Promise<boolean> {
  const { rowCount } = await db.query(
    `delete from runs where id = any(array(select id from runs where automation_id = $1 order by number limit ${STEP_ROWS}))`,
    [automationId],
  );
  return rowCount !== STEP_ROWS;
}

/** Drops some payloads of long-finished runs. The runs stay, and so do their keys. */
export async function prunePayloads(db: Queryable): Promise<void> {
  await db.query(
    `with pruned as (
       update runs set payload = null where id = any(array(
         select id from runs where payload is not null and finished_at < now() - interval '${PAYLOAD_DAYS} days'
         order by finished_at limit ${STEP_ROWS} for update skip locked
       )) returning id
     )
     update joined_calls set payload = null where run_id = any(array(select id from pruned))`,
  );
}

/** Removes some runs that have outlived `keepDays`. True once none is left. An evaluation's results need all of its runs. */
export async function pruneRuns(db: Queryable): Promise<boolean> {
  const { rowCount } = await db.query(
    `delete from runs where id = any(array(
       select old.id from automations a, lateral (
         select id from runs r
         where automation_id = a.id and not is_kept and finished_at < now() - a.keep_days * interval '1 day'
           and not exists (select from result_posts where run_id = r.id and status = 'pending')
         order by finished_at limit ${STEP_ROWS} for update skip locked
       ) old where a.origin <> 'evaluation' limit ${STEP_ROWS}
     ))`,
  );
  return rowCount !== STEP_ROWS;
}
