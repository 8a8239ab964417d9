import { hash, randomUUID } from 'node:crypto';
import type { RunCause } from '../../api/automations/views.ts';
import type { Queryable } from '../database.ts';
import { runIdOf } from './ids.ts';

export interface RunContent {
  cause: RunCause;
  payload?: Buffer;
  /** Of the body as it came. */
  bytes?: number;
  event?: string;
  /** Its event and the other calls of its group are copied. */
  replayOf?: string;
  /** In place of the automation's own limit. */
  backlog?: number;
  groupHash?: string;
  groupSeconds?: number;
  /** The part of a run's room for calls that this one takes. */
  groupShare?: number;
}

export interface NewRun extends RunContent {
  id: string;
  keyHash: string;
  bodyHash: string;
}

export interface ClaimedRun {
  automationId: string;
  runId: string;
  keyHash: string;
}

/** `joined`: the call shares its group's run. `stale`: the automation changed or is gone, and nothing was stored. */
export type Acceptance =
  | { outcome: 'queued' | 'joined' | 'repeat' | 'key-reused'; runId: string }
  | { outcome: 'backlog-full' | 'stale'; runId: null };

/** With no key, the call is no repeat of any other. */
export function newRun(automationId: string, key: string | undefined, content: RunContent): NewRun {
  const keyHash = hash('sha256', key ?? randomUUID());
  const bodyHash = hash('sha256', content.payload ?? '');
  return { bytes: content.payload?.length, ...content, id: runIdOf(automationId, keyHash), keyHash, bodyHash };
}

/** One statement, and so one commit, for all of `runs`. */
export async function acceptRuns(
  db: Queryable,
  automation: { id: string; version: number },
  runs: NewRun[],
): Promise<Acceptance[]> {
  let end = 0;
  const calls = runs.map(({ payload, ...call }) => {
    const start = end;
    end += payload?.length ?? 0;
    return Object.assign(call, { start, length: payload?.length });
  });
  const bodies = Buffer.concat(runs.flatMap(({ payload }) => payload ?? []));
  const { rows } = await db.query({
    name: 'accept-calls',
    text: 'select accept_calls($1, $2, $3, $4) as outcomes',
    values: [automation.id, automation.version, JSON.stringify(calls), bodies],
  });
  const outcomes = rows[0].outcomes ?? runs.map(() => ['stale', null]);
  return outcomes.map(([outcome, runId]: string[]) => ({ outcome, runId }));
}

export async function claimRuns(db: Queryable, automationId: string): Promise<ClaimedRun[]> {
  const { rows } = await db.query({
    name: 'claim-runs',
    text: 'select *, $1::uuid as "automationId" from claim_runs($1)',
    values: [automationId],
  });
  return rows;
}

export async function automationsWithFreeSlots(db: Queryable): Promise<string[]> {
  const { rows } = await db.query('select id from automations a where waiting > 0 and free_slots(a) > 0');
  return rows.map(({ id }) => id);
}

/** Runs with a slot that no worker holds: their workflow may never have started, or be gone. */
export async function takeUnheldRuns(db: Queryable): Promise<ClaimedRun[]> {
  const { rows } = await db.query(
    `with due as (
       update run_slots set check_at = now() + interval '4 seconds'
       where run_id in (select run_id from run_slots where check_at < now() order by check_at limit 500 for update skip locked)
       returning run_id
     )
     select id as "runId", automation_id as "automationId", encode(key_hash, 'hex') as "keyHash" from runs
     where id = any(array(select run_id from due)) and coalesce(lease_until < now(), true) order by number`,
  );
  return rows;
}
