import { type Details, type Outcome, type Step, stepId } from '../../triggers/engine/journal.ts';
import type { Values } from '../../triggers/templates.ts';
import type { Queryable } from '../database.ts';
import { prepared } from '../prepared.ts';

/** How long a dead worker's step waits for a new owner. */
export const LEASE_MS = 2000;
const LEASE = `${LEASE_MS} ms`;

export type Claim = 'fresh' | 'abandoned' | 'taken' | 'over';

/** What a step's owner leaves for the gateway, and for a successor. */
export interface StepProgress {
  /** The action's `if` held, so it may have been sent. */
  isDue?: boolean;
  executorRole?: string;
  causedBy?: { trigger_id: string; action_index: number; fire: number };
  taskId?: string;
  resent?: boolean;
}

export interface Claimed {
  claim: Claim;
  envVersion: number | null;
}

export async function claimStep(
  db: Queryable,
  ref: string,
  step: Step,
  owner: string,
  takeOver: boolean,
): Promise<Claimed> {
  const { rows } = await db.query({
    name: 'claim-step',
    text: `select claim_step($1, $2, $3, $4, '${LEASE}', $5) as claim, (select version from envs where ref = $1) as "envVersion"`,
    values: [ref, stepId(step), step.key, owner, takeOver],
  });
  return rows[0];
}

/** Gives whether the caller now owns the outcome's next step. Safe to repeat. */
export async function finishStep(
  db: Queryable,
  ref: string,
  owner: string,
  outcome: Outcome & { at: number },
  details: Details,
): Promise<boolean> {
  const next = outcome.next && stepId({ key: outcome.key, ...outcome.next });
  const { rows } = await db.query({
    name: 'finish-step',
    text: `select continues from finish_step($1, $2, $3, $4, $5, $6, $7, '${LEASE}')`,
    values: [ref, stepId(outcome), outcome.key, owner, JSON.stringify(outcome), JSON.stringify(details), next],
  });
  return rows[0].continues;
}

export async function readOutcome(db: Queryable, ref: string, step: Step): Promise<Outcome | undefined> {
  return (await db.query('select entry from journal where env = $1 and uid = $2', [ref, stepId(step)])).rows[0]?.entry;
}

/** False once the step is another's, or its trigger is gone. */
export async function renewLease(db: Queryable, ref: string, owner: string): Promise<boolean> {
  const { rows } = await db.query(
    `update intents set lease_until = clock_timestamp() + '${LEASE}' where env = $1 and owner = $2
     returning exists (select from triggers where env = $1 and key = intents.key) as wanted`,
    [ref, owner],
  );
  return rows[0]?.wanted ?? false;
}

export async function saveProgress(db: Queryable, ref: string, owner: string, note: StepProgress): Promise<void> {
  await db.query('update intents set note = $3 where env = $1 and owner = $2', [ref, owner, JSON.stringify(note)]);
}

export async function readProgress(db: Queryable, ref: string, step: Step): Promise<StepProgress> {
  const { rows } = await db.query('select note from intents where env = $1 and step = $2', [ref, stepId(step)]);
  return rows[0]?.note ?? {};
}

/** The running actions that have instructed an executor role. */
export async function readCauses(
  db: Queryable,
  ref: string,
  role: string,
): Promise<NonNullable<StepProgress['causedBy']>[]> {
  const { rows } = await db.query('select note from intents where env = $1 and note is not null order by key, step', [
    ref,
  ]);
  return rows.flatMap(({ note }) => (note.executorRole === role ? [note.causedBy] : []));
}

/** Whether an action of a removed trigger may still land. */
export async function hasLeftoverSteps(db: Queryable, ref: string): Promise<boolean> {
  const { rowCount } = await prepared(
    db,
    `select from intents where env = $1 and lease_until > now()
     and not exists (select from triggers where env = $1 and key = intents.key)`,
    [ref],
  );
  return Boolean(rowCount);
}

export async function readValues(db: Queryable, ref: string, { key, cause }: Step): Promise<Values> {
  const { rows } = await db.query({
    name: 'read-values',
    text: 'select vals from fire_values where env = $1 and key = $2 and cause = $3',
    values: [ref, key, cause],
  });
  return rows[0]?.vals ?? {};
}
