import type { Queryable } from '../database.ts';

export interface Overdue {
  ref: string;
  head: number;
  /** The workflow has committed nothing for a long time, though it should have. */
  silent: boolean;
}

/** Envs whose workflow should have been heard from. The longer it stays silent, the more rarely an env is listed. */
export async function takeOverdue(db: Queryable): Promise<Overdue[]> {
  const { rows } = await db.query({
    name: 'take-overdue',
    text: `update env_heads set nudged_at = now()
           where env in (
             select env from env_heads
             where due_at < now() - interval '1 s'
               and nudged_at < now() - least(greatest((now() - due_at) / 4, interval '1 s'), interval '30 s')
               -- A long action needs no reminders while it runs, and then its outcome gets one at once.
               and not (applied = head and exists (select from intents i where i.env = env_heads.env and lease_until > now()))
             limit 200 for update skip locked)
           returning env as ref, head, due_at < now() - interval '4 s' as silent`,
  });
  return rows;
}
