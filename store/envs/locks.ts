import { Lease } from '../../lib/lease.ts';
import type { Bus } from '../bus.ts';
import type { Queryable } from '../database.ts';
import { prepared } from '../prepared.ts';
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
  const lease = new Lease(LEASE_MS, () => onOwn(`update locks set until = ${UNTIL}`));
  const values = [ref, name, lease.owner];
  // If a renewal or the release fails, the lease runs out.
  const onOwn = async (statement: string): Promise<boolean> =>
    (await prepared(db, `${statement} where env = $1 and name = $2 and holder = $3`, values)).rowCount === 1;
  const topic = `unlocked ${name} ${ref}`;
  const take = `insert into locks values ($1, $2, $3, ${UNTIL}) on conflict (env, name) do update
                set holder = $3, until = excluded.until where locks.until < clock_timestamp()`;
  if (!(await waitFor(bus, topic, deadline, async () => (await prepared(db, take, values)).rowCount))) return undefined;
  lease.hold(performance.now());
  return async () => {
    lease.release();
    await onOwn('delete from locks').catch(() => {});
    bus.publish(topic);
  };
}

export async function isLocked(db: Queryable, ref: string, name: 'reset' | 'write'): Promise<boolean> {
  const sql = 'select from locks where env = $1 and name = $2 and until > clock_timestamp()';
  return Boolean((await db.query(sql, [ref, name])).rowCount);
}
