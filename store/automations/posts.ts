// The posts of `onFinish`. A trigger on `runs` adds each, in the commit that ends its run.
import type { OnFinish } from '../../api/automations/schema.ts';
import type { PostAttempt } from '../../api/automations/views.ts';
import type { Queryable } from '../database.ts';
import { isoTime } from './values.ts';

export interface PendingPost {
  runId: string;
  automationId: string;
  name: string;
  /** As it is now, so that mending an address saves the posts that wait. */
  onFinish: OnFinish | null;
  tries: number;
}

/** Of the run `r`. */
export const RUN_POST = `(
  select json_build_object('status', p.status, 'nextTryAt', ${isoTime('p.next_try_at')}, 'attempts', p.attempts)
  from result_posts p where run_id = r.id
)`;

/** Posts whose workflow may never have started, or be gone. */
export async function takeDuePosts(db: Queryable): Promise<string[]> {
  const { rows } = await db.query(
    `update result_posts set check_at = now() + interval '20 seconds' where run_id = any(array(
       select run_id from result_posts where status = 'pending' and check_at <= now()
       order by check_at limit 200 for update skip locked
     )) returning id`,
  );
  return rows.map(({ id }) => id);
}

/** Undefined if it has ended or been replaced, or its automation is gone. */
export async function readPendingPost(db: Queryable, id: string): Promise<PendingPost | undefined> {
  const { rows } = await db.query(
    `select run_id as "runId", a.id as "automationId", name, on_finish as "onFinish", tries
     from result_posts p join automations a on a.id = p.automation_id where p.id = $1 and status = 'pending'`,
    [id],
  );
  return rows[0];
}

/** With no `retrySeconds`, the attempt is the last. */
export async function recordPostAttempt(
  db: Queryable,
  id: string,
  attempt: PostAttempt,
  retrySeconds?: number,
): Promise<void> {
  const ended = attempt.error === null ? 'delivered' : 'failed';
  await db.query(
    `update result_posts set status = $2, attempts = attempts || $3::jsonb, tries = tries + 1,
       failed_at = case when $2 <> 'delivered' then now() end, next_try_at = now() + $4 * interval '1 second',
       check_at = now() + (coalesce($4, 0) + 20) * interval '1 second'
     where id = $1 and status = 'pending'`,
    [id, retrySeconds === undefined ? ended : 'pending', JSON.stringify(attempt), retrySeconds],
  );
}

export async function cancelPost(db: Queryable, id: string): Promise<void> {
  await db.query("update result_posts set status = 'cancelled', next_try_at = null, failed_at = null where id = $1", [
    id,
  ]);
}
