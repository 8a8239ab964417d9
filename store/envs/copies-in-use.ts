import type { Queryable } from '../database.ts';

/** A rollout that nobody has called for this long was probably left behind. */
const IDLE = '5 min';

/** How many of these copies belong to a rollout that is being made or played. A run leaves its rollout behind. */
export async function countCopiesInUse(db: Queryable, ids: string[]): Promise<number> {
  const { rows } = await db.query(
    `select count(*) from copies c join envs e on e.ref = c.env left join env_heads h on h.env = c.env
     where c.id = any($1) and not is_released and (
       e.deleted_at > now() or parent is not null and coalesce(expires_at - ttl > now() - interval '${IDLE}', true))
       and not exists (select from runs where rollout_id = e.id and finished_at is not null)`,
    [ids],
  );
  return rows[0].count;
}
