import type { RunCause, RunError, RunView } from '../../api/automations/views.ts';
import type { Queryable } from '../database.ts';
import { storable } from './values.ts';

/** One worker's turn at a run. Each statement here can be repeated when its answer is lost. */
export interface Hold {
  runId: string;
  holder: string;
}

export interface RunRollout {
  id: string;
  /** The upstreams whose data other envs change too. */
  shared: string[];
  task: string | null;
}

export interface StoredCall {
  payload: Buffer;
  event?: string | null;
}

export interface HeldRun {
  id: string;
  automationId: string;
  cause: RunCause;
  payload: Buffer | null;
  event: string | null;
  /** With those of its group. */
  calls: number;
  prompt: string;
  agent: string;
  env: string | null;
  task: string | null;
  /** Set if the run is an evaluation's, whose id is the automation's. */
  evaluation: { attempt: number; retried: number } | null;
  rollout: RunRollout | null;
  /** Counts this one. */
  attempts: number;
  cancelRequested: boolean;
  secondsSinceStart: number;
  /** Not null if an earlier attempt may have reached the agent. */
  secondsSinceSent: number | null;
  agentTaskId: string | null;
}

export interface Outcome {
  status: 'succeeded' | 'failed' | 'cancelled';
  result?: RunView['result'];
  truncated?: boolean;
  error?: RunError;
}

export const LEASE_SECONDS = 10;
const LEASE = `now() + interval '${LEASE_SECONDS} seconds'`;
const HELD = "id = $1 and holder = $2 and status = 'running'";

/** Undefined if the run has finished, is gone, or is in another worker's hands. */
export async function takeRun(db: Queryable, { runId, holder }: Hold): Promise<HeldRun | undefined> {
  const { rows } = await db.query(
    `update runs r set status = 'running', holder = $2, lease_until = ${LEASE}, attempts = attempts + 1,
       started_at = coalesce(started_at, now()), retry_cause = case when sent_at is null then retry_cause end
     from automations a left join evaluation_runs x on x.run_id = $1
     where r.id = $1 and a.id = r.automation_id and status in ('starting', 'running')
       and (holder = $2 or coalesce(lease_until < now(), true))
     returning r.id, a.id as "automationId", cause, payload, event, calls, prompt, agent, env, attempts,
       case when rollout_id is null then coalesce(x.task, a.task) else rollout_task end as task,
       case when rollout_id is not null
         then json_build_object('id', rollout_id, 'shared', rollout_shared, 'task', rollout_task) end as rollout,
       case when origin = 'evaluation' then json_build_object('attempt', x.attempt, 'retried', x.retried) end as evaluation,
       cancel_requested as "cancelRequested", agent_task_id as "agentTaskId",
       extract(epoch from now() - started_at)::float8 as "secondsSinceStart",
       extract(epoch from now() - sent_at)::float8 as "secondsSinceSent"`,
    [runId, holder],
  );
  return rows[0];
}

export const readJoinedCalls = async (db: Queryable, runId: string): Promise<StoredCall[]> =>
  (await db.query('select payload, event from joined_calls where run_id = $1 order by position', [runId])).rows;

/** Undefined if the run or its automation is gone. */
export async function readStatus(db: Queryable, runId: string): Promise<RunView['status'] | undefined> {
  const { rows } = await db.query(
    'select status from runs r join automations a on a.id = r.automation_id where r.id = $1',
    [runId],
  );
  return rows[0]?.status;
}

/** False once the run was cancelled or deleted. */
export async function renewLease(db: Queryable, { runId, holder }: Hold): Promise<boolean> {
  const { rows } = await db.query(
    `update runs r set lease_until = case when holder = $2 then ${LEASE} else lease_until end
     from automations a where r.id = $1 and a.id = r.automation_id returning cancel_requested`,
    [runId, holder],
  );
  return rows[0]?.cancel_requested === false;
}

/** The agent may be called only after this gives true, which it does for one holder at most. */
export async function markSent(db: Queryable, { runId, holder }: Hold, rollout: RunRollout | null): Promise<boolean> {
  const { rowCount } = await db.query(
    `update runs set sent_by = $2, sent_at = now(), rollout_id = $3, rollout_shared = $4, rollout_task = $5,
       retry_cause = null
     where ${HELD} and coalesce(sent_by = $2, true)`,
    [runId, holder, rollout?.id, rollout?.shared ?? [], rollout?.task],
  );
  return rowCount === 1;
}

export async function saveAgentTask(db: Queryable, { runId }: Hold, taskId: string): Promise<void> {
  await db.query('update runs set agent_task_id = $2 where id = $1', [runId, taskId]);
}

/** Leaves the run to the next attempt. `unsent` says that this holder's call is known not to have arrived. */
export async function releaseRun(
  db: Queryable,
  { runId, holder }: Hold,
  { unsent, cause, retryMs }: { unsent: boolean; cause: string; retryMs: number },
): Promise<void> {
  const forget = unsent ? ', sent_by = null, sent_at = null' : '';
  await db.query(
    `update runs set holder = null, lease_until = null, retry_cause = $3, retry_at = now() + $4 * interval '1 ms' ${forget}
     where ${HELD}`,
    [runId, holder, storable(cause), retryMs],
  );
}

/** A sender that was only stalled, and was given up on, still gets to say how the run ended. False if nothing changed. */
export async function finishRun(db: Queryable, { runId, holder }: Hold, outcome: Outcome): Promise<boolean> {
  const { status, result, truncated = false, error } = outcome;
  const { rowCount } = await db.query(
    `with finished as (
       update runs set status = $3, result = $4, result_truncated = $5, error_code = $6, error_message = $7,
         finished_at = now()
       where id = $1 and (
         (status = 'running' and $2 in (holder, sent_by)) or (sent_by = $2 and error_code = 'outcome-unknown')
       ) returning id
     ), freed as (delete from run_slots where run_id = (select id from finished))
     select from finished`,
    [
      runId,
      holder,
      status,
      result === undefined ? null : JSON.stringify(result),
      truncated,
      error?.code,
      error?.message.replaceAll('\0', ''),
    ],
  );
  return rowCount === 1;
}
