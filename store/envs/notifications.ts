import { randomUUID } from 'node:crypto';
import type { Notification } from '../../api/shapes.ts';
import type { Micros } from '../../triggers/time/instants.ts';
import type { Queryable } from '../database.ts';

export async function addNotification(db: Queryable, ref: string, at: Micros, item: Notification): Promise<void> {
  await db.query(
    `insert into notifications (env, id, recipient, at_micros, item)
     select env, $2, $3, $4, $5 from env_heads where env = $1 for share on conflict do nothing`,
    [ref, item.id, item.to, at, JSON.stringify(item)],
  );
}

/** Hands each notification out once. The same `takeId` gets the same ones again, so a lost answer loses nothing. */
export async function takeNotifications(
  db: Queryable,
  ref: string,
  { to, until, takeId = randomUUID() }: { to: string; until?: Micros; takeId?: string },
): Promise<Notification[]> {
  const mine = 'env = $1 and recipient = $2';
  await db.query(
    `update notifications set take_id = $3
     where ${mine} and take_id is null and at_micros <= coalesce($4::float8, 'infinity')
       and not exists (select from notifications where ${mine} and take_id = $3)`,
    [ref, to, takeId, until],
  );
  const { rows } = await db.query(`select item from notifications where ${mine} and take_id = $3 order by number`, [
    ref,
    to,
    takeId,
  ]);
  return rows.map(({ item }) => item);
}
