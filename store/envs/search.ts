import type { z } from 'zod';
import type { Env } from '../../api/env.ts';
import type { envsQuery } from '../../api/requests.ts';
import type { Queryable } from '../database.ts';
import { ENV_COLUMNS } from './envs.ts';

type EnvSearch = Omit<z.output<typeof envsQuery>, 'parent'> & { parentRef?: string };

const MATCHING = `from envs where deleted_at is null and ($1::text is null or parent = $1)
  and ($2::text is null or (parent is null) = ($2 = 'env')) and strpos(id, lower($3)) > 0`;

export async function searchEnvs(
  db: Queryable,
  { parentRef, kind, search = '', order, offset, limit }: EnvSearch,
): Promise<{ found: (Env & { createdAt: Date; rollouts: number })[]; total: number }> {
  const filter = [parentRef, kind, search];
  const direction = order === 'newest' ? 'desc' : 'asc';
  const [page, all] = await Promise.all([
    db.query(
      `select ${ENV_COLUMNS}, created_at as "createdAt",
         (select count(*)::int from envs copies where copies.parent = envs.ref and deleted_at is null) as rollouts
       ${MATCHING} order by created_at ${direction}, ref offset $4 limit $5`,
      [...filter, offset, limit],
    ),
    db.query(`select count(*)::int as total ${MATCHING}`, filter),
  ]);
  return { found: page.rows, total: all.rows[0].total };
}
