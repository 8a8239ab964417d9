// An env's side of the copies that workers run: taking one, asking it for its state, and letting it go.
import { randomBytes } from 'node:crypto';
import { text } from 'node:stream/consumers';
import type { Env } from '../api/env.ts';
import type { CopyAddress, PerRollout, Upstream } from '../api/env-document.ts';
import { deliveryOfError } from '../lib/delivery.ts';
import { exchange } from '../lib/http.ts';
import { Refusal } from '../lib/issues.ts';
import type { Bus } from '../store/bus.ts';
import type { Database } from '../store/database.ts';
import {
  COPIES_CHANGED,
  type CopyRow,
  copyTopic,
  orderCopy,
  readCopy,
  releaseCopy,
  takeSpare,
  WORKER_LOST,
} from '../store/envs/copies.ts';
import { waitFor } from '../store/envs/topics.ts';
import type { SiteState } from './drivers/driver.ts';

/** The worker answers these itself, to a caller with the copy's control token. */
export const COPY_PATHS = { alive: '/.stagecue/alive', state: '/.stagecue/state' } as const;
/** Nothing listens there. It stands for the address until the env has a copy. */
export const NO_COPY_URL = 'http://127.0.0.1:0';

export const COPY_START_MS = 60_000;
const ROOM_WAIT_MS = 30_000;
/** Leaves the worker the time to say why a start failed. */
const READY_WAIT_MS = COPY_START_MS + 15_000;
const TIMEOUTS_MS = { alive: 5000, state: 60_000 };
const GONE = 410;

interface Services {
  db: Database;
  bus: Bus;
}

export function announceReleased(bus: Bus, ids: string[]): void {
  for (const id of ids) bus.publish(copyTopic(id));
}

/** Undefined if the copy is no more. */
export async function askCopy(
  { url, controlToken }: Upstream,
  what: keyof typeof COPY_PATHS,
): Promise<Partial<SiteState> | undefined> {
  const request = { headers: { authorization: `Bearer ${controlToken}` }, timeoutMs: TIMEOUTS_MS[what], agent: false };
  const answer = await exchange(new URL(COPY_PATHS[what], url), request, text).catch((error) =>
    deliveryOfError(error) === 'not-sent' ? undefined : Promise.reject(error),
  );
  if (!answer || answer.status === GONE) return undefined;
  if (answer.status !== 200) throw new Error(answer.body);
  return JSON.parse(answer.body);
}

export const isAlive = (copy: Upstream): Promise<boolean> => askCopy(copy, 'alive').then(Boolean, () => false);

async function reserve(
  { db, bus }: Services,
  env: Env,
  { pool, max, copyId }: PerRollout,
  takesSpares: boolean,
): Promise<CopyRow & { wasSpare: boolean }> {
  // A name that is given twice could have the old copy's `destroy` remove the new one.
  const name = env.setup.rollout && !copyId ? env.id : `${env.id}-${randomBytes(4).toString('hex')}`;
  // An env that gives a copy back must not lose its place to a waiting caller.
  const limit = copyId ? Number.POSITIVE_INFINITY : max;
  const row = await waitFor(bus, COPIES_CHANGED, Date.now() + ROOM_WAIT_MS, async () => {
    const spare = takesSpares ? await takeSpare(db, pool, env.ref) : undefined;
    const found = spare ?? (await orderCopy(db, pool, limit, env.ref, name));
    return found && { ...found, wasSpare: found === spare };
  });
  if (!row) {
    const fix = 'delete the rollouts that have ended, or raise perRollout.max';
    throw new Refusal(`all ${max} copies stayed in use for ${ROOM_WAIT_MS / 1000} s; ${fix}`, { status: 429 });
  }
  bus.publish(COPIES_CHANGED);
  return row;
}

const isDecided = (row?: CopyRow): boolean => !row || row.hasEnded || row.address !== null;

/** Gives the env a copy that is ready, from the pool if it has one. It is the env's until that releases it. */
export async function takeCopy(
  services: Services,
  env: Env,
  perRollout: PerRollout,
): Promise<CopyAddress & { copyId: string }> {
  const { db, bus } = services;
  for (let takesSpares = true; ; ) {
    const reserved = await reserve(services, env, perRollout, takesSpares);
    const { id, wasSpare, address } = reserved;
    const deadline = Date.now() + READY_WAIT_MS;
    const row = address ? reserved : await waitFor(bus, copyTopic(id), deadline, () => readCopy(db, id), isDecided);
    if (row?.address && (await isAlive(row.address))) return { ...row.address, copyId: id };

    announceReleased(bus, await releaseCopy(db, id));
    if (!isDecided(row))
      throw new Error('no worker started it in time. Is one up, with the same entry in its config file?');
    const didNotStart = !address && row?.failure && !Object.values<string>(WORKER_LOST).includes(row.failure);
    if (!wasSpare || didNotStart) throw new Error(row?.failure ?? `its worker does not answer at ${row?.address?.url}`);
    // Its worker may have died, which says nothing of the next. But a pool would offer failing starts without end.
    takesSpares = Boolean(address);
  }
}
