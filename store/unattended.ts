// Work that should be held under a lease, and whose worker has missed two renewals or never began.
import { LEASE_SECONDS } from './automations/attempts.ts';
import type { Queryable } from './database.ts';
import { COPY_LEASE_MS } from './envs/copies.ts';
import { LEASE_MS } from './envs/intents.ts';

/** A living worker renews its lease when a fifth of it has passed. */
const isLapsing = (leaseMs: number): string => `coalesce(lease_until < now() + '${leaseMs / 2} ms', true)`;

export interface Unattended {
  /** The refs of the envs that have such a step. */
  envs: string[];
  runs: { automationId: string; keyHash: string }[];
  copies: string[];
}

export async function readUnattended(db: Queryable): Promise<Unattended> {
  const { rows } = await db.query({
    name: 'read-unattended',
    text: `select
      array(select distinct env from intents join triggers using (env, key) where ${isLapsing(LEASE_MS)}) as envs,
      array(select json_build_object('automationId', automation_id, 'keyHash', encode(key_hash, 'hex')) from runs
            where id = any(array(select run_id from run_slots)) and ${isLapsing(LEASE_SECONDS * 1000)}) as runs,
      array(select id from copies where has_workflow and ${isLapsing(COPY_LEASE_MS)}) as copies`,
  });
  return rows[0];
}
