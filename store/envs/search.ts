import type { z } from 'zod';
import type { Env } from '../../api/env.ts';
import type { envsQuery } from '../../api/requests.ts';
import type { Queryable } from '../database.ts';
import { ENV_COLUMNS } from './envs.ts';
import type { Findings } from './status.ts';

type EnvSearch = Omit<z.output<typeof envsQuery>, 'parent'> & { parentRef?: string };

const MATCHING = `from envs join env_heads on env = ref where deleted_at is null and ($1::text is null or parent = $1)
  and ($2::text is null or (parent is null) = ($2 = 'env')) and strpos(id, lower($3)) > 0
  and ($4::text is null or settled is not null or summary::text not like '%"problems":[]%')`;

export async function searchEnvs(
  db: Queryable,
  { parentRef, kind, search = '', failed, order, offset, limit }: EnvSearch,
): Promise<{ found: (Env & Findings & { createdAt: Date; rollouts: number })[]; total: number }> {
  const filter = [parentRef, kind, search, failed];
  const direction = order === 'newest' ? 'desc' : 'asc';
  const [page, all] = await Promise.all([
    db.query(
      `select ${ENV_COLUMNS}, created_at as "createdAt", summary, settled,
         (select count(*)::int from envs copies where copies.parent = envs.ref and deleted_at is null) as rollouts
       ${MATCHING} order by created_at ${direction}, ref offset $5 limit $6`,
      [...filter, offset, limit],
    ),
    db.query(`select count(*)::int as total ${MATCHING}`, filter),
  ]);
  return { found: page.rows, total: all.rows[0].total };
}
