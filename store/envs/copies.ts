import { randomBytes } from 'node:crypto';
import type { CopyAddress } from '../../api/env-document.ts';
import { type Database, type Queryable, transaction } from '../database.ts';

/** A copy was taken, released or ended, so pools may need filling and callers may have room. */
export const COPIES_CHANGED = 'copies-changed';
/** The copy became ready, ended or was released. */
export const copyTopic = (id: string): string => `copy ${id}`;

export const COPY_LEASE_MS = 10_000;
const LEASE_END = `clock_timestamp() + '${COPY_LEASE_MS} ms'`;
const LIVE = 'not is_released and ended_at is null';
const UNIQUE_VIOLATION = '23505';

/** The failures that say nothing of a copy's entry. */
export const WORKER_LOST = { died: 'its worker died', stopped: 'its worker stopped' } as const;

export interface CopyRow {
  id: string;
  pool: string;
  name: string;
  env: string | null;
  address: CopyAddress | null;
  isClaimed: boolean;
  /** Its worker's lease has run out. */
  isSilent: boolean;
  hasEnded: boolean;
  /** Why it ended while it was wanted. */
  failure: string | null;
  /** Or it never needed that. */
  isDestroyed: boolean;
}

const COLUMNS = `id, pool, name, env, address, failure, owner is not null as "isClaimed",
  coalesce(lease_until < clock_timestamp(), false) as "isSilent",
  ended_at is not null as "hasEnded", is_destroyed as "isDestroyed"`;

const newId = (): string => randomBytes(8).toString('hex');

export async function readCopy(db: Queryable, id: string): Promise<CopyRow | undefined> {
  return (await db.query(`select ${COLUMNS} from copies where id = $1`, [id])).rows[0];
}

/** Gives the env the pool's readiest spare copy. */
export async function takeSpare(db: Queryable, pool: string, ref: string): Promise<CopyRow | undefined> {
  const { rows } = await db.query(
    `update copies set env = $2 where id = (
       select id from copies where pool = $1 and env is null and ${LIVE}
       order by address is null, created_at limit 1 for update skip locked)
     returning ${COLUMNS}`,
    [pool, ref],
  );
  return rows[0];
}

/** Counts under a lock, so that two processes do not both fill the last place. */
function withCounts<T>(
  db: Database,
  pool: string,
  work: (tx: Queryable, counts: { running: number; spare: number }) => Promise<T>,
): Promise<T> {
  return transaction(db, async (tx) => {
    await tx.query('select pg_advisory_xact_lock(hashtext($1))', [`copies ${pool}`]);
    // A spare that failed counts until it is cleaned up, which keeps a broken command from being run in a tight loop.
    const { rows } = await tx.query(
      `select count(*) filter (where ended_at is null) as running,
              count(*) filter (where env is null and not is_released) as spare
       from copies where pool = $1`,
      [pool],
    );
    return work(tx, rows[0]);
  });
}

/** Asks the workers for a new copy for the env. Undefined if the pool has `max` already. */
export const orderCopy = (db: Database, pool: string, max: number, ref: string, name: string) =>
  withCounts(db, pool, async (tx, { running }): Promise<CopyRow | undefined> => {
    if (running >= max) return undefined;
    const sql = `insert into copies (id, pool, name, env) values ($1, $2, $3, $4) returning ${COLUMNS}`;
    return (await tx.query(sql, [newId(), pool, name, ref])).rows[0];
  });

export const fillPool = (db: Database, pool: string, size: number, max: number): Promise<void> =>
  withCounts(db, pool, async (tx, { running, spare }) => {
    const ids = Array.from({ length: Math.min(size - spare, max - running) }, newId);
    if (ids.length > 0)
      await tx.query(`insert into copies (id, pool, name) select id, $1, 'w' || id from unnest($2::text[]) id`, [
        pool,
        ids,
      ]);
  });

/** Gives the ids of the copies that this released. */
async function release(db: Queryable, where: string, values: unknown[]): Promise<string[]> {
  const sql = `update copies set is_released = true where not is_released and ${where} returning id`;
  return (await db.query(sql, values)).rows.map(({ id }) => id);
}

export const releaseCopy = (db: Queryable, id: string): Promise<string[]> => release(db, 'id = $1', [id]);

export const releaseCopiesOf = (db: Queryable, ref: string, except: string[]): Promise<string[]> =>
  release(db, 'env = $1 and id <> all($2)', [ref, except]);

export const releaseIfSpare = (db: Queryable, id: string): Promise<string[]> =>
  release(db, 'id = $1 and env is null', [id]);

/** For an env whose making was cut off after it had been cleaned up. */
export const releaseOwnerless = (db: Queryable): Promise<string[]> =>
  release(db, 'env is not null and not exists (select from envs where ref = copies.env)', []);

export async function listCopies(db: Queryable): Promise<{ id: string; hasWorkflow: boolean }[]> {
  const sql = 'select id, has_workflow as "hasWorkflow" from copies order by env is null';
  return (await db.query(sql)).rows;
}

export async function markWorkflowStarted(db: Queryable, id: string): Promise<void> {
  await db.query('update copies set has_workflow = true where id = $1', [id]);
}

/** A copy is started once. If its worker dies, so has its data. */
export async function claimCopy(db: Queryable, id: string, owner: string, needsDestroy: boolean): Promise<boolean> {
  const sql = `update copies set owner = $2, lease_until = ${LEASE_END}, is_destroyed = not $3
     where id = $1 and owner is null and ${LIVE}`;
  return Boolean((await db.query(sql, [id, owner, needsDestroy])).rowCount);
}

/** Whether the copy is still wanted. The lease goes on while a released one is stopped. */
export async function extendCopyLease(db: Queryable, id: string, owner: string): Promise<boolean> {
  const sql = `update copies set lease_until = ${LEASE_END} where id = $1 and owner = $2 returning ${LIVE} as live`;
  return (await db.query(sql, [id, owner])).rows[0]?.live ?? false;
}

/** False if another copy has the port. */
export function claimPort(db: Queryable, id: string, port: number): Promise<boolean> {
  return db.query('update copies set port = $2 where id = $1', [id, port]).then(
    () => true,
    (error) => (error.code === UNIQUE_VIOLATION ? false : Promise.reject(error)),
  );
}

export async function saveAddress(db: Queryable, id: string, address: CopyAddress): Promise<void> {
  await db.query('update copies set address = $2 where id = $1', [id, JSON.stringify(address)]);
}

export async function endCopy(db: Queryable, id: string, failure: string | undefined, isDestroyed: boolean) {
  await db.query(
    `update copies set ended_at = now(), failure = case when not is_released then $2 end, is_destroyed = $3
     where id = $1 and ended_at is null`,
    [id, failure, isDestroyed],
  );
}

/** Ends a copy that was released before any worker began it, or, with `orSilent`, one whose lease has run out. */
export async function endIfUnattended(db: Queryable, id: string, orSilent: boolean): Promise<void> {
  await db.query(
    `update copies set ended_at = now(), is_destroyed = is_destroyed or owner is null,
       failure = case when not is_released then $3 end
     where id = $1 and ended_at is null and ($2 and lease_until < clock_timestamp() or owner is null and is_released)`,
    [id, orSilent, WORKER_LOST.died],
  );
}

export async function deleteCopy(db: Queryable, id: string): Promise<void> {
  await db.query('delete from copies where id = $1', [id]);
}
