import type { Env } from '../../api/env.ts';
import { within } from '../../lib/timing.ts';
import type { RegisteredTrigger } from '../../triggers/config.ts';
import type { Bus } from '../bus.ts';
import { type Database, type Queryable, transaction } from '../database.ts';
import { prepared } from '../prepared.ts';
import { appendEntry } from './journal.ts';
import { ENVS_CHANGED, GATEWAY_SYNCED } from './topics.ts';

/** A gateway trusts its copy of the envs for this long after it last asked. */
export const GATEWAY_LEASE_MS = 3000;
const LEASE = `interval '${GATEWAY_LEASE_MS} ms'`;
const LONGEST_WAIT_MS = 10_000;
/** Word from the gateways may be lost, or there may be none to give it. */
const FIRST_LOOK_MS = 50;
const LONGEST_PAUSE_MS = 250;
const CAN_FIRE = 'exists (select from triggers where triggers.env = ref and not spent)';

export interface GatewayReport {
  id: string;
  seen: number;
  attending: string[];
  diesWithPostgres: boolean;
  place: string;
  /** It takes calls, so every gateway that has started by now follows on from it without a break. */
  isServing: boolean;
  /** Rollouts that have got their agent's first call. */
  begun: string[];
}

/** Gives the version that every gateway with a lease has. */
export async function reportGateway(db: Queryable, report: GatewayReport): Promise<number> {
  const { id, seen, attending, diesWithPostgres, place, isServing, begun } = report;
  const { rows } = await db.query({
    name: 'report-gateway',
    text: `with begun as (
             insert into begun_rollouts select env from env_heads where env = any($7) order by env on conflict do nothing
           ), own as (
             insert into gateways values ($1, $2, now(), $3, $4, $5)
             on conflict (id) do update set seen = $2, renewed_at = now(), attending = $3, place = $5, lost = false
             returning serving_since
           ), followed as (
             update gateways set serving_since = own.serving_since from own
             where $6 and gateways.serving_since > own.serving_since)
           select least($2, min(seen)) as seen from gateways where id <> $1 and renewed_at > now() - ${LEASE}`,
    values: [id, seen, attending, diesWithPostgres, place, isServing, begun],
  });
  return rows[0].seen;
}

export async function removeGateway(db: Queryable, id: string): Promise<void> {
  await db.query('delete from gateways where id = $1', [id]);
}

export interface EnvChanges {
  version: number;
  /** `triggers` is null where they are as before. */
  envs: (Env & { triggers: (RegisteredTrigger & { spent: boolean })[] | null })[];
  /** Those whose rows are still there. */
  deleted: string[];
  /** How many envs exist, if any was deleted. */
  living: number | null;
}

/** One statement, so one snapshot. */
export async function readChanges(db: Queryable, seen: number): Promise<EnvChanges> {
  const { rows } = await db.query({
    name: 'read-changes',
    text: `select version,
             case when last_deletion > $1 then (select count(*) from envs where deleted_at is null) end as living,
             array(select ref from envs where version > $1 and deleted_at is not null) as deleted,
             (select coalesce(json_agg(changed), '[]') from (
                select ref, id, version, setup, live,
                  case when triggers_version > $1 then (
                    select coalesce(json_agg(registered order by key), '[]')
                    from (select key, spec, declared, spent from triggers where env = ref) registered
                  ) end as triggers
                from envs where version > $1 and deleted_at is null) changed
             ) as envs
           from env_versions`,
    values: [seen],
  });
  return rows[0];
}

/** For a gateway that was away while envs were deleted and forgotten. Gives those of `refs` that no longer exist. */
export async function readGone(db: Queryable, refs: string[]): Promise<string[]> {
  const sql = 'select unnest($1::text[]) as ref except select ref from envs where deleted_at is null';
  return (await db.query(sql, [refs])).rows.map(({ ref }) => ref);
}

/** Tells the gateways of a change, and waits until each has it or has lost its lease. */
export async function spreadVersion(db: Queryable, bus: Bus, version: number): Promise<void> {
  const deadline = Date.now() + LONGEST_WAIT_MS;
  const behind = `select from gateways where seen < $1 and renewed_at > now() - ${LEASE}`;
  let unsubscribe = (): void => {};
  const heard = new Promise<true>((resolve) => {
    unsubscribe = bus.subscribe(GATEWAY_SYNCED, (seen) => Number(seen) >= version && resolve(true));
  });
  bus.publish(ENVS_CHANGED);
  try {
    for (let pause = FIRST_LOOK_MS; !(await within(pause, heard)); pause = Math.min(pause * 2, LONGEST_PAUSE_MS))
      if ((await prepared(db, behind, [version])).rowCount === 0 || Date.now() >= deadline) return;
  } finally {
    unsubscribe();
  }
}

export async function databaseTime(db: Queryable): Promise<string> {
  return (await prepared(db, 'select now()::text as now')).rows[0].now;
}

export interface GatewayWork {
  /** Every gateway that is not lost has reported since the given time, and none holds anything for the env. */
  areClear: boolean;
  /** Where gateways were that knew this run of the env and have not been heard from since. They may still serve it. */
  missing: string[];
  /** It is a rollout that had begun, and then had no gateway for a time. */
  wasUnserved: boolean;
}

/** One statement, so that a gateway that comes back with detections in hand counts as one or the other. */
export async function readGatewayWork(db: Queryable, ref: string, since: string): Promise<GatewayWork> {
  const { rows } = await prepared(
    db,
    `select not exists (select from gateways where not lost and (renewed_at < $2 or $1 = any(attending))) as "areClear",
       array(select place from gateways, envs join env_heads on env = ref
             where ref = $1 and lost and renewed_at >= started_at and ${CAN_FIRE}) as missing,
       exists (select from begun_rollouts where env = $1
               and at < coalesce((select min(serving_since) from gateways where not lost), now())) as "wasUnserved"`,
    [ref, since],
  );
  return rows[0];
}

/**
 * Marks the envs whose detections were in the hands of a gateway that stopped reporting. One that last reported
 * before Postgres restarted may have served any env meanwhile.
 */
export async function buryLostGateways(db: Database): Promise<void> {
  const silent = `not lost and greatest(renewed_at, pg_postmaster_start_time()) < now() - ${LEASE}`;
  const ended = `lost and (dies_with_postgres or exists (
    select from gateways later where later.place = gateways.place and later.renewed_at > gateways.renewed_at))`;
  if ((await db.query(`select from gateways where ${silent} or ${ended}`)).rowCount === 0) return;
  await transaction(db, async (tx) => {
    const { rows } = await tx.query(
      `with buried as (update gateways set lost = true where ${silent} returning *)
       select distinct ref from envs, buried
       where deleted_at is null and (ref = any(attending) or (
         not dies_with_postgres and renewed_at < pg_postmaster_start_time() and created_at < pg_postmaster_start_time()
         and ${CAN_FIRE}))
       order by ref`,
    );
    const detail = 'a gateway stopped abruptly while it served this env, so a detection may have been lost';
    for (const { ref } of rows)
      await appendEntry(tx, ref, { type: 'incident', kind: 'gateway_lost', detail, triggers: [], at: Date.now() });
    await tx.query(`delete from gateways where ${ended}`);
  });
}
