import type { Miss } from '../../triggers/shapes.ts';
import type { Queryable } from '../database.ts';

export interface RankedMiss extends Miss {
  /** How far the call was from the trigger's tool, site, method and path. 0 if it failed some other clause. */
  distance: number;
}

export interface TriggerMisses {
  ref: string;
  key: number;
  misses: RankedMiss[];
}

export async function readNearMisses(db: Queryable, refs: string[]): Promise<TriggerMisses[]> {
  return (await db.query('select env as ref, key, misses from near_misses where env = any($1)', [refs])).rows;
}

/** A trigger that is gone, or is being removed, is skipped. */
export async function saveNearMisses(db: Queryable, all: TriggerMisses[]): Promise<void> {
  await db.query(
    `insert into near_misses
     select env, key, misses from unnest($1::text[], $2::integer[], $3::json[]) as given (env, key, misses)
     join triggers using (env, key) order by env, key for key share of triggers skip locked
     on conflict (env, key) do update set misses = excluded.misses`,
    [all.map(({ ref }) => ref), all.map(({ key }) => key), all.map(({ misses }) => JSON.stringify(misses))],
  );
}
