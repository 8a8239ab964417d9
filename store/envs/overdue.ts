import type { Queryable } from '../database.ts';

export interface Overdue {
  ref: string;
  head: number;
  applied: number;
  /** A detection or a timer has waited so long that its fire no longer comes when the scenario meant it to. */
  late: boolean;
  /** The workflow has committed nothing for as long, though it should have. */
  silent: boolean;
}

export const LATE_AFTER_SECONDS = 10;

/** Envs whose workflow should have been heard from. The longer it stays silent, the more rarely an env is listed. */
export async function takeOverdue(db: Queryable): Promise<Overdue[]> {
  const { rows } = await db.query({
    name: 'take-overdue',
    text: `update env_heads set nudged_at = now()
           where env in (
             select env from env_heads
             where due_at < now() - interval '1 s'
               and nudged_at < now() - least(greatest((now() - due_at) / 4, interval '1 s'), interval '30 s')
             limit 200 for update skip locked)
           returning env as ref, head, applied,
             coalesce(least(wake_at, (
               select stored_at from journal where env = env_heads.env and seq > applied and can_be_late order by seq limit 1
             )) < now() - interval '${LATE_AFTER_SECONDS} s', false) as late,
             due_at < now() - interval '${LATE_AFTER_SECONDS} s' as silent`,
  });
  return rows;
}
