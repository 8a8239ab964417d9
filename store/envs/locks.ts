import { randomUUID } from 'node:crypto';
import type { Bus } from '../bus.ts';
import type { Queryable } from '../database.ts';
import { waitFor } from './topics.ts';

/** How long a dead process's lock holds others up. */
const LEASE_MS = 3000;
const UNTIL = `clock_timestamp() + '${LEASE_MS} ms'`;

/** Waits for an env's lock of this name, and gives the function that lets it go. Undefined at the deadline. */
export async function takeLock(
  { db, bus }: { db: Queryable; bus: Bus },
  ref: string,
  name: 'reset' | 'write',
  deadline: number,
): Promise<(() => Promise<void>) | undefined> {
  const values = [ref, name, randomUUID()];
  const topic = `unlocked ${name} ${ref}`;
  const take = `insert into locks values ($1, $2, $3, ${UNTIL}) on conflict (env, name) do update
                set holder = $3, until = excluded.until where locks.until < clock_timestamp()`;
  if (!(await waitFor(bus, topic, deadline, async () => (await db.query(take, values)).rowCount))) return undefined;

  // If either fails, the lease runs out.
  const onOwn = (statement: string): Promise<unknown> =>
    db.query(`${statement} where env = $1 and name = $2 and holder = $3`, values).catch(() => {});
  const renewal = setInterval(() => onOwn(`update locks set until = ${UNTIL}`), LEASE_MS / 3).unref();
  return async () => {
    clearInterval(renewal);
    await onOwn('delete from locks');
    bus.publish(topic);
  };
}

export async function isLocked(db: Queryable, ref: string, name: 'reset' | 'write'): Promise<boolean> {
  const sql = 'select from locks where env = $1 and name = $2 and until > clock_timestamp()';
  return Boolean((await db.query(sql, [ref, name])).rowCount);
}
