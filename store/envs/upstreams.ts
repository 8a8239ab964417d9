import type { Queryable } from '../database.ts';

/** Where the sites and servers of every env and rollout are. */
export async function readUpstreamUrls(db: Queryable): Promise<string[]> {
  const { rows } = await db.query(
    `select distinct upstream.value->>'url' as url
     from envs, unnest(array['websites', 'servers']) as kind, json_each(setup::json->kind) as upstream
     where deleted_at is null and upstream.value->>'url' is not null`,
  );
  return rows.map(({ url }) => url);
}
