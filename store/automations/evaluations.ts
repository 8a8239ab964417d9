import type { Evaluation, EvaluationAttempt, NewEvaluation } from '../../api/evaluations.ts';
import { type Database, type Queryable, transaction } from '../database.ts';
import { finishRun, type Hold, type Outcome } from './attempts.ts';
import { type Automation, lockQueue, type Page } from './automations.ts';
import { isId } from './ids.ts';
import { acceptRuns, newRun } from './queue.ts';
import { cancelRuns, RUN_ERROR } from './runs.ts';

export interface Findings {
  metrics: Record<string, boolean>;
  /** What each failed check wanted. */
  failed: string[];
}

export interface CountedAttempt extends Omit<EvaluationAttempt, 'episodeId'> {
  task: string;
  findings: Findings | null;
}

type NewAttempt = Pick<CountedAttempt, 'task' | 'attempt' | 'retried'> & { position: number };
type Queue = Pick<Automation, 'id' | 'version'>;

const COUNTED = 'evaluation_runs x join runs r on r.id = x.run_id and not x.replaced';
const STATE = `coalesce(x.outcome, case when r.status in ('queued', 'cancelled') then r.status else 'running' end)`;
const NO_ATTEMPTS: Evaluation['counts'] = { queued: 0, running: 0, pass: 0, fail: 0, invalid: 0, cancelled: 0 };

async function queueAttempts(tx: Queryable, queue: Queue, attempts: NewAttempt[]): Promise<void> {
  const runs = attempts.map(() => newRun(queue.id, undefined, { cause: 'manual' }));
  await acceptRuns(tx, queue, runs);
  await tx.query(
    `insert into evaluation_runs (run_id, evaluation_id, task, position, attempt, retried)
     select id, $1, task, position, attempt, retried
     from json_to_recordset($2) as given (id uuid, task text, position int, attempt int, retried int)`,
    [queue.id, JSON.stringify(attempts.map((attempt, index) => ({ ...attempt, id: runs[index]?.id })))],
  );
}

/** Every task's first attempt goes first, so that results read midway cover as many tasks as they can. */
export async function saveEvaluation(
  tx: Queryable,
  queue: Queue,
  { tasks, attempts, retries }: Pick<NewEvaluation, 'tasks' | 'attempts' | 'retries'>,
): Promise<void> {
  await tx.query('insert into evaluations values ($1, $2, $3, $4)', [queue.id, tasks.length, attempts, retries]);
  const rounds = Array.from({ length: attempts }, (_, round) =>
    tasks.map((task, position) => ({ task, position, attempt: round + 1, retried: 0 })),
  );
  await queueAttempts(tx, queue, rounds.flat());
}

/** One commit ends the run and, if it was invalid, queues the one that replaces it. So no crash loses or doubles one. */
export function finishEvaluationRun(db: Database, id: string, hold: Hold, end: Outcome): Promise<void> {
  const report = typeof end.result === 'object' ? end.result : null;
  const failed = report?.checks?.filter(({ holds }) => !holds).map(({ wanted }) => wanted);
  const findings = failed && JSON.stringify({ metrics: report?.metrics ?? {}, failed } satisfies Findings);
  return transaction(db, async (tx) => {
    const queue = await lockQueue(tx, id);
    if (!(await finishRun(tx, hold, end)) || !queue) return;
    const [{ retries, cancelled }] = (await tx.query('select * from evaluations where id = $1', [id])).rows;
    const outcome = report?.outcome ?? (cancelled && end.status === 'cancelled' ? null : 'invalid');
    const { rows } = await tx.query(
      `update evaluation_runs set outcome = $2, findings = $3, replaced = $4 and retried < $5
       where run_id = $1 and not replaced returning task, position, attempt, retried + 1 as retried, replaced`,
      [hold.runId, outcome, findings, outcome === 'invalid' && !cancelled, retries],
    );
    if (rows[0]?.replaced) await queueAttempts(tx, queue, rows);
  });
}

/** Gives the runs whose workers have yet to stop them. An evaluation that has finished stays as it is. */
export function cancelEvaluation(db: Database, id: string): Promise<string[]> {
  return transaction(db, async (tx) => {
    const { ended, stopping } = await cancelRuns(tx, id);
    if (ended + stopping.length > 0) await tx.query('update evaluations set cancelled = true where id = $1', [id]);
    return stopping;
  });
}

async function select(db: Queryable, clauses: string, values: unknown[]): Promise<[Evaluation, number][]> {
  const { rows } = await db.query(
    `select e.*, progress.* from (
       select e.*, agent, env, concurrency, created_at, seq from evaluations e join automations using (id) ${clauses}
     ) e, lateral (
       select json_object_agg(state, attempts) as counts, sum(retried)::int as retried, max(last) as last from (
         select ${STATE} as state, count(*) as attempts, sum(x.retried) as retried, max(r.finished_at) as last
         from ${COUNTED} where x.evaluation_id = e.id group by 1
       ) states
     ) progress order by seq desc`,
    values,
  );
  return rows.map(({ seq, cancelled, created_at, last, ...row }) => {
    const counts = { ...NO_ATTEMPTS, ...row.counts };
    const hasEnded = counts.queued + counts.running === 0;
    const status = hasEnded ? (cancelled ? 'cancelled' : 'finished') : 'running';
    const times = { createdAt: created_at.toISOString(), finishedAt: hasEnded ? last.toISOString() : null };
    return [{ ...row, counts, status, ...times }, seq];
  });
}

export async function readEvaluation(db: Queryable, id: string): Promise<Evaluation | undefined> {
  return isId(id) ? (await select(db, 'where id = $1', [id]))[0]?.[0] : undefined;
}

export async function listEvaluations(
  db: Queryable,
  { limit, cursor }: Page,
): Promise<{ evaluations: Evaluation[]; next: string | null }> {
  const values = [cursor ?? Number.MAX_SAFE_INTEGER, limit + 1];
  const found = await select(db, 'where seq < $1 order by seq desc limit $2', values);
  return {
    evaluations: found.slice(0, limit).map(([evaluation]) => evaluation),
    next: found.length > limit ? String(found[limit - 1]?.[1]) : null,
  };
}

/** By task, in the order in which the tasks were given, and then by attempt. */
export async function readAttempts(db: Queryable, id: string): Promise<CountedAttempt[]> {
  const { rows } = await db.query(
    `select x.task, x.attempt, ${STATE} as state, x.retried, r.id as "runId", r.rollout_id as "rolloutId", x.findings,
       ${RUN_ERROR}
     from ${COUNTED} where x.evaluation_id = $1 order by x.position, x.attempt`,
    [id],
  );
  return rows;
}
