import type { Queryable } from '../database.ts';
import { prepared } from '../prepared.ts';

export interface SharedWrite {
  address: string;
  ref: string;
  atMs: number;
}

/** Times are sent as ages, so that only Postgres's clock is compared. */
export async function saveSharedWrites(db: Queryable, writes: SharedWrite[]): Promise<void> {
  const now = Date.now();
  await db.query({
    name: 'note-shared-writes',
    text: `insert into shared_writes
           select address, env, now() - age * interval '1 ms'
           from unnest($1::text[], $2::text[], $3::float8[]) as given (address, env, age) order by address, env
           on conflict (address, env) do update set at = greatest(shared_writes.at, excluded.at)`,
    values: [writes.map(({ address }) => address), writes.map(({ ref }) => ref), writes.map(({ atMs }) => now - atMs)],
  });
}

/** Those of the addresses to which another env has written since this one was made or reset. */
export async function readWrittenByOthers(db: Queryable, ref: string, addresses: string[]): Promise<string[]> {
  const { rows } = await db.query({
    name: 'read-written-by-others',
    text: `select given.address from unnest($2::text[]) as given (address) where exists (
             select from shared_writes where address = given.address and env <> $1
             and at >= (select started_at from env_heads where env = $1))`,
    values: [ref, addresses],
  });
  return rows.map(({ address }) => address);
}

/** A deleted env's writes still count against those that ran beside it. */
export async function disownWrites(tx: Queryable, ref: string): Promise<void> {
  await prepared(
    tx,
    `with gone as (delete from shared_writes where env = $1 returning address, at)
     insert into shared_writes select address, '', at from gone order by address
     on conflict (address, env) do update set at = greatest(shared_writes.at, excluded.at)`,
    [ref],
  );
}
