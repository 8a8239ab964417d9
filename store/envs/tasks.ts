import type { Params, Task, TaskSpec } from '../../tasks/schema.ts';
import type { Queryable } from '../database.ts';

/** What a rollout starts with beyond its env, and returns to on a reset. */
export interface Start {
  task?: Task;
  /** Where the task's commands run. */
  folder?: string;
  /** The task's, and those that were given with it. */
  data: Task['data'];
  triggers: Task['triggers'];
  labels: Record<string, string>;
  /** It was given addresses, so no other rollout can stand for it. */
  hasOwnAddresses?: boolean;
  /** It is played for a rollout that is giving its copies back, and so does not wait for room among them. */
  passesCopyLimit?: boolean;
}

export async function saveTasks(tx: Queryable, ref: string, tasks: Record<string, TaskSpec>, folder?: string) {
  await tx.query('with rows as (delete from task_variants where env = $1) delete from tasks where env = $1', [ref]);
  const specs = Object.entries(tasks).map(([name, { variants = [], ...spec }]) => ({ name, spec, variants }));
  if (specs.length === 0) return;
  await tx.query(
    `insert into tasks select $1, name, position, spec, $4 from unnest($2::text[], $3::json[]) with ordinality as given (name, spec, position)`,
    [ref, specs.map(({ name }) => name), specs.map(({ spec }) => JSON.stringify(spec)), folder],
  );
  const rows = specs.flatMap(({ name, variants }) => variants.map((params, number) => ({ name, number, params })));
  await tx.query('insert into task_variants select $1, * from unnest($2::text[], $3::integer[], $4::json[])', [
    ref,
    rows.map(({ name }) => name),
    rows.map(({ number }) => number),
    rows.map(({ params }) => JSON.stringify(params)),
  ]);
}

const VARIANT_COUNT =
  '(select coalesce(max(number) + 1, 0) from task_variants where (env, name) = (tasks.env, tasks.name))';

export async function listTasks(
  db: Queryable,
  ref: string,
): Promise<{ name: string; spec: TaskSpec; variants: number }[]> {
  const sql = `select name, spec, ${VARIANT_COUNT} as variants from tasks where env = $1 order by position`;
  return (await db.query(sql, [ref])).rows;
}

export async function readTask(
  db: Queryable,
  ref: string,
  name: string,
  number: number | undefined,
): Promise<{ spec: TaskSpec; folder: string | null; variants: number; params: Params | null } | undefined> {
  const { rows } = await db.query(
    `select spec, folder, ${VARIANT_COUNT} as variants,
       (select params from task_variants where (env, name, number) = ($1, $2, $3::integer)) as params
     from tasks where env = $1 and name = $2`,
    [ref, name, number],
  );
  return rows[0];
}

export async function saveStart(db: Queryable, ref: string, start: Start): Promise<void> {
  await db.query('insert into rollout_starts values ($1, $2)', [ref, JSON.stringify(start)]);
}

export async function readStart(db: Queryable, ref: string): Promise<Start & { answer?: string }> {
  const [row] = (await db.query('select start, answer from rollout_starts where env = $1', [ref])).rows;
  return { data: {}, triggers: [], labels: {}, ...row?.start, answer: row?.answer ?? undefined };
}

export async function saveAnswer(tx: Queryable, ref: string, answer: string): Promise<void> {
  const sql = `insert into rollout_starts values ($1, '{}', $2) on conflict (env) do update set answer = $2`;
  await tx.query(sql, [ref, JSON.stringify(answer)]);
}
