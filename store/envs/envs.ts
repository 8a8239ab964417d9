import { isDeepStrictEqual } from 'node:util';
import type { Env, Live, Setup } from '../../api/env.ts';
import { Refusal } from '../../lib/issues.ts';
import type { RegisteredTrigger } from '../../triggers/config.ts';
import type { EntryBody } from '../../triggers/engine/journal.ts';
import { type Database, type Queryable, transaction } from '../database.ts';
import { prepared } from '../prepared.ts';
import { appendBatch, serialise } from './journal.ts';
import { disownWrites } from './sharing.ts';

export interface EnvChange {
  setup?: Setup;
  live?: Live;
  add?: RegisteredTrigger[];
  remove?: number[];
  entries?: EntryBody[];
  /** The wall time of the entries. */
  at?: number;
}

export interface Changed {
  env: Env;
  /** The last entry that the change appended, if any. */
  head?: number;
}

export const ENV_COLUMNS = 'ref, id, version, setup, live';

export const unknownEnv = (id: string): Refusal => new Refusal(`unknown env '${id}'`, { status: 404 });

export async function readEnv(db: Queryable, ref: string): Promise<Env | undefined> {
  return (await prepared(db, `select ${ENV_COLUMNS} from envs where ref = $1 and deleted_at is null`, [ref])).rows[0];
}

export async function findEnv(db: Queryable, id: string): Promise<Env | undefined> {
  return (await prepared(db, `select ${ENV_COLUMNS} from envs where id = $1 and deleted_at is null`, [id])).rows[0];
}

export async function findEnvs(db: Queryable, ids: string[]): Promise<Env[]> {
  const sql = `select ${ENV_COLUMNS} from envs where id = any($1) and deleted_at is null`;
  return (await db.query(sql, [ids])).rows;
}

export async function findRollout(db: Queryable, parent: string, creationKey: string): Promise<Env | undefined> {
  const sql = `select ${ENV_COLUMNS} from envs where parent = $1 and creation_key = $2 and deleted_at is null`;
  return (await db.query(sql, [parent, creationKey])).rows[0];
}

export async function readTriggers(db: Queryable, ref: string, key?: number): Promise<RegisteredTrigger[]> {
  const sql = 'select key, spec, declared from triggers where env = $1 and key between $2 and $3 order by key';
  return (await prepared(db, sql, [ref, key ?? 0, key ?? 2 ** 31 - 1])).rows;
}

async function write(tx: Queryable, env: Env, change: EnvChange): Promise<Changed> {
  const { setup = env.setup, live = env.live, add = [], remove = [], entries = [], at = Date.now() } = change;
  if (remove.length > 0) {
    await prepared(
      tx,
      `with forgotten as (delete from fire_values where env = $1 and key = any($2))
       delete from triggers where env = $1 and key = any($2)`,
      [env.ref, remove],
    );
  }
  if (add.length > 0) {
    await prepared(
      tx,
      `insert into triggers (env, key, id, spec, declared)
       select $1, * from unnest($2::integer[], $3::text[], $4::json[], $5::boolean[])
       on conflict (env, key) do update set spec = excluded.spec`,
      [
        env.ref,
        add.map(({ key }) => key),
        add.map(({ spec }) => spec.id),
        add.map(({ spec }) => JSON.stringify(spec)),
        add.map(({ declared }) => declared),
      ],
    );
  }
  const stamped = entries.map((entry) => serialise({ entry: { ...entry, at } }));
  const first = entries.length > 0 ? await appendBatch(tx, env.ref, stamped) : null;
  // Last, since every env's changes queue for this one row.
  const { rows } = await prepared(
    tx,
    `with counter as (update env_versions set version = version + 1 returning version)
     update envs set version = counter.version, setup = $2, live = $3,
       triggers_version = case when $4 then counter.version else triggers_version end
     from counter where ref = $1 returning counter.version`,
    [env.ref, JSON.stringify(setup), JSON.stringify(live), add.length + remove.length > 0],
  );
  return {
    env: { ...env, setup, live, version: rows[0].version },
    head: first === null ? undefined : first.entry + entries.length - 1,
  };
}

/** Changes an env, its triggers and its journal together or not at all. `decide` sees the env under its lock. */
export function changeEnv(
  db: Database,
  { ref, id }: Pick<Env, 'ref' | 'id'>,
  decide: (env: Env, tx: Queryable) => EnvChange | Promise<EnvChange>,
): Promise<Changed> {
  return transaction(db, async (tx) => {
    await prepared(tx, 'select from env_heads where env = $1 for update', [ref]);
    const env = await readEnv(tx, ref);
    if (!env) throw unknownEnv(id);
    return write(tx, env, await decide(env, tx));
  });
}

/** Gives an env's rollouts new setups. Call it under the env's lock. */
export async function changeRollouts(tx: Queryable, parent: string, change: (setup: Setup) => Setup): Promise<void> {
  const family = 'from envs where parent = $1 and deleted_at is null';
  await tx.query(`select from env_heads where env in (select ref ${family}) order by env for update`, [parent]);
  const { rows } = await tx.query(`select ref, setup ${family}`, [parent]);
  await tx.query(
    `with counter as (update env_versions set version = version + 1 returning version)
     update envs set version = counter.version, setup = given.setup
     from counter, unnest($1::text[], $2::json[]) as given (ref, setup) where envs.ref = given.ref`,
    [rows.map(({ ref }) => ref), rows.map(({ setup }) => JSON.stringify(change(setup)))],
  );
}

/** Stores an env that is being made as one that will soon count as deleted, so that a crash leaves nothing behind. */
export async function reserveEnv(db: Queryable, { ref, id, setup, live }: Env): Promise<void> {
  await prepared(
    db,
    `insert into envs (ref, id, version, triggers_version, setup, live, deleted_at)
     values ($1, $2, 0, 0, $3, $4, now() + interval '2 min')`,
    [ref, id, JSON.stringify(setup), JSON.stringify(live)],
  );
}

export async function cancelReservation(db: Queryable, ref: string): Promise<void> {
  await db.query('update envs set deleted_at = now() where ref = $1 and deleted_at > now()', [ref]);
}

export interface Origin {
  parent: Env;
  creationKey?: string;
}

const UNIQUE_VIOLATION = '23505';

/** Makes a reserved env real. Undefined if its id or creation key is taken, or its parent's setup has changed. */
export function createEnv(db: Database, env: Env, change: EnvChange, origin?: Origin): Promise<Changed | undefined> {
  return transaction(db, async (tx) => {
    if (origin) {
      await prepared(tx, 'select from env_heads where env = $1 for share', [origin.parent.ref]);
      if (!isDeepStrictEqual((await readEnv(tx, origin.parent.ref))?.setup, origin.parent.setup)) return undefined;
    }
    const { rowCount } = await prepared(
      tx,
      `with created as (
         update envs set deleted_at = null, created_at = now(), parent = $2, creation_key = $3
         where ref = $1 and deleted_at > now() returning ref)
       insert into env_heads (env, ttl, expires_at)
       select ref, make_interval(secs => $4), now() + make_interval(secs => $4) from created`,
      [env.ref, origin?.parent.ref, origin?.creationKey, env.setup.rollout?.ttlSeconds],
    );
    if (!rowCount) throw new Refusal("the env's upstreams took too long to get ready; try again", { status: 504 });
    return write(tx, env, change);
  }).catch((error) => (error.code === UNIQUE_VIOLATION ? undefined : Promise.reject(error)));
}

/** Hides an env and its rollouts, and stops their triggers. Gives the version that says so. */
export function markDeleted(db: Database, ref: string): Promise<number> {
  return transaction(db, async (tx) => {
    const family = 'select ref from envs where (ref = $1 or parent = $1) and deleted_at is null';
    await prepared(tx, `select from env_heads where env in (${family}) order by env <> $1, env for update`, [ref]);
    const { rows } = await prepared(
      tx,
      `with stopped as (delete from triggers where env in (${family})),
            counter as (update env_versions set version = version + 1, last_deletion = version + 1 returning version),
            hidden as (update envs set deleted_at = now(), version = counter.version from counter where ref in (${family}))
       select version from counter`,
      [ref],
    );
    return rows[0].version;
  });
}

/** The env and its rollouts, as far as they are deleted and still to be cleaned up. */
export async function readDeleted(db: Queryable, ref: string): Promise<Env[]> {
  const sql = `select ${ENV_COLUMNS} from envs where deleted_at <= now() and (ref = $1 or parent = $1)`;
  return (await prepared(db, sql, [ref])).rows;
}

/** A few at a time, since those that have a workflow already are among them. */
export async function readUnfinishedDeletions(db: Queryable): Promise<string[]> {
  const sql = `select ref from envs where deleted_at < now() - interval '10 s' order by random() limit 5`;
  return (await db.query(sql)).rows.map(({ ref }) => ref);
}

const ENV_TABLES = [
  'checkpoints',
  'triggers',
  'journal',
  'fire_values',
  'intents',
  'events',
  'trajectory',
  'holds',
  'notifications',
  'begun_rollouts',
  'locks',
  'tasks',
  'task_variants',
  'rollout_starts',
];

/** A deletion whose last commits a crash undoes is done again, so nobody waits for those to reach the disk. */
const WITHOUT_SYNC = "select set_config('synchronous_commit', 'off', true)";

/** Frees everything but the env's own row. Its workflow ends when it finds the journal gone. */
export function deleteEnvData(db: Database, ref: string): Promise<void> {
  return transaction(db, async (tx) => {
    await prepared(tx, 'delete from env_heads where env = $1', [ref]);
    const deletions = ENV_TABLES.map((table) => `${table}_gone as (delete from ${table} where env = $1)`);
    await prepared(tx, `with ${deletions.join()} ${WITHOUT_SYNC}`, [ref]);
    await disownWrites(tx, ref);
  });
}

export async function deleteEnvRow(db: Queryable, ref: string): Promise<void> {
  await prepared(db, `with gone as (delete from envs where ref = $1) ${WITHOUT_SYNC}`, [ref]);
}

export async function keepAlive(db: Queryable, refs: string[]): Promise<void> {
  // Locked in order, as markDeleted does, so that the two cannot deadlock.
  await db.query(
    `update env_heads set expires_at = now() + ttl
     where env in (select env from env_heads where env = any($1) and ttl is not null order by env for update)`,
    [refs],
  );
}

/** Only time in which a gateway was looking counts as idle. */
export async function readExpired(db: Queryable, graceSeconds: number): Promise<Env[]> {
  await db.query(`select count_uptime('3 s')`);
  const { rows } = await db.query(
    `select ${ENV_COLUMNS} from envs join env_heads on env = ref
     where deleted_at is null and expires_at < (select seen_at from uptime) - make_interval(secs => $1) limit 50`,
    [graceSeconds],
  );
  return rows;
}
