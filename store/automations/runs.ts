import type { RunView } from '../../api/automations/views.ts';
import { type Database, type Queryable, transaction } from '../database.ts';
import { lockQueue, type Page } from './automations.ts';
import { RUN_FILES } from './files.ts';
import { isId, workflowIdOf } from './ids.ts';
import { RUN_POST } from './posts.ts';
import { WAIT_FACTS, waitOf } from './waits.ts';

export const RUN_ERROR = `case when error_code is not null then json_build_object('code', error_code, 'message', error_message) end as error`;

const COLUMNS = `r.id, automation_id as "automationId", number, encode(key_hash, 'hex') as "keyHash", status, cause,
  replay_of as "replayOf", (select number from runs where id = r.replay_of) as "replayOfNumber",
  rollout_id as "rolloutId", r.created_at as "createdAt", started_at as "startedAt", finished_at as "finishedAt",
  payload_bytes as "payloadBytes", calls, resent, attempts, cancel_requested as "cancelRequested",
  result, result_truncated as "resultTruncated", ${RUN_ERROR},
  ${RUN_FILES} as files, ${RUN_POST} as "onFinish", ${WAIT_FACTS} as wait`;

async function select(db: Queryable, clauses: string, values: unknown[]): Promise<RunView[]> {
  const { rows } = await db.query(
    `select ${COLUMNS} from runs r join automations a on a.id = r.automation_id ${clauses}`,
    values,
  );
  return rows.map(({ keyHash, ...run }) => ({
    ...run,
    workflowId: workflowIdOf(run.automationId, keyHash),
    createdAt: run.createdAt.toISOString(),
    startedAt: run.startedAt?.toISOString() ?? null,
    finishedAt: run.finishedAt?.toISOString() ?? null,
    wait: run.wait && waitOf(run.status, run.wait),
  }));
}

export async function readRun(db: Queryable, automationId: string, id: string): Promise<RunView | undefined> {
  const [run] = isId(id) ? await select(db, 'where r.id = $1', [id]) : [];
  return run?.automationId === automationId ? run : undefined;
}

export const listRuns = (
  db: Queryable,
  automationId: string,
  { limit, cursor, status, post }: Page & { status?: RunView['status']; post?: 'failing' },
): Promise<RunView[]> =>
  select(
    db,
    `where r.id = any(array(
       select id from runs where automation_id = $1 and number < $2 and ($4::text is null or status = $4)
         ${post ? 'and id in (select run_id from result_posts where automation_id = $1 and failed_at is not null)' : ''}
       order by number desc limit $3
     )) order by number desc`,
    [automationId, cursor ?? Number.MAX_SAFE_INTEGER, limit, status],
  );

export async function readPayload(db: Queryable, id: string): Promise<Buffer | undefined> {
  return (await db.query('select payload from runs where id = $1', [id])).rows[0]?.payload ?? undefined;
}

/**
 * Cancels one run, or all that have not ended. A run that no agent has ends here. Those that an agent may have are
 * marked, and are `stopping` until their workers stop them.
 */
export async function cancelRuns(
  tx: Queryable,
  automationId: string,
  id?: string,
): Promise<{ ended: number; stopping: string[] }> {
  await lockQueue(tx, automationId);
  const { rows } = await tx.query(
    `update runs set cancel_requested = true
     where automation_id = $1 ${id ? 'and id = $2' : ''} and finished_at is null returning id, status, sent_by`,
    id ? [automationId, id] : [automationId],
  );
  const ended = rows.filter((run) => !run.sent_by).map((run) => run.id);
  const queued = rows.filter((run) => run.status === 'queued').length;
  await tx.query("update runs set status = 'cancelled', finished_at = now() where id = any($1)", [ended]);
  await tx.query('update automations set waiting = waiting - $2 where id = $1', [automationId, queued]);
  await tx.query('delete from run_slots where run_id = any($1)', [ended]);
  return { ended: ended.length, stopping: rows.filter((run) => run.sent_by).map((run) => run.id) };
}

export async function cancelRun(db: Database, automationId: string, id: string): Promise<void> {
  await transaction(db, (tx) => cancelRuns(tx, automationId, id));
}
