// Each activity takes a copy's id and reads the rest, so that no command, address or key enters history.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Admin } from '../../envs/admin.ts';
import { replaceLostCopy } from '../../envs/reset.ts';
import { causeOf } from '../../lib/cause.ts';
import { Lease } from '../../lib/lease.ts';
import { SiteProxy } from '../../lib/proxy.ts';
import { retrying } from '../../lib/retry.ts';
import * as copies from '../../store/envs/copies.ts';
import { countCopiesInUse } from '../../store/envs/copies-in-use.ts';
import { announceReleased } from '../../upstreams/copies.ts';
import { heartbeating } from '../heartbeat.ts';
import { type CopyHost, destroyCopy, holdCopy } from './copy.ts';
import { keepPools } from './pools.ts';
import type { Recipe } from './recipe.ts';

export interface CopyActivities {
  /** Lasts as long as the copy. Gives whether it ended while it was still wanted. */
  runCopy(id: string): Promise<boolean>;
  replaceLostCopy(id: string): Promise<void>;
  destroyCopy(id: string): Promise<void>;
  forgetCopy(id: string): Promise<void>;
}

export interface CopyKeeper {
  activities: CopyActivities;
  keepPools(): void;
  /** Gives up its spares, and leaves new copies to other workers. */
  windDown(): Promise<void>;
  /** How many of this worker's copies rollouts still need. */
  countInUse(): Promise<number>;
  stop(): Promise<void>;
}

const WATCH_MS = 500;
/** After an outage of Postgres every lease has run out, and a worker that lives needs this long to renew its own. */
const SILENT_WATCHES = 10;
const OUTAGE_MS = 60_000;
/** About 5 s of retries. After these, no other worker is likely to be there. */
const OFFERS_TO_OTHERS = 5;

export function createCopyActivities(
  admin: Admin,
  recipes: () => Recipe[],
  place: Omit<CopyHost, 'proxy' | 'created'>,
): CopyKeeper {
  const { db, bus, log } = admin;
  const host = { ...place, proxy: new SiteProxy(), created: new Set<string>() };
  const stopping = new AbortController();
  // Each copy that another worker holds may be watched from here.
  setMaxListeners(0, stopping.signal);
  const busy = new Map<string, Promise<unknown>>();
  const warned = new Set<string>();
  let isWindingDown = false;
  let stopPools = async (): Promise<void> => {};

  const recipeFor = (pool: string): Recipe | undefined => recipes().find((recipe) => recipe.pool === pool);
  const persist = <T>(statement: () => Promise<T>): Promise<T> =>
    retrying(statement, { forMs: OUTAGE_MS, signal: stopping.signal });

  function inFolder<T>(id: string, work: Promise<T>): Promise<T> {
    busy.set(id, work);
    return work.finally(() => busy.delete(id));
  }

  function announce(id: string): void {
    bus.publish(copies.copyTopic(id));
    bus.publish(copies.COPIES_CHANGED);
  }

  /** It goes on if Temporal gives the activity up, as in an outage. The next attempt then waits for it. */
  async function hold(recipe: Recipe, row: copies.CopyRow): Promise<void> {
    const { id } = row;
    const lease = new Lease(copies.COPY_LEASE_MS, async (owner) => {
      // If the file's entry was edited, nobody will take this one.
      if (isWindingDown || !recipeFor(row.pool)) await copies.releaseIfSpare(db, id);
      return copies.extendCopyLease(db, id, owner);
    });
    if (!(await copies.claimCopy(db, id, lease.owner, Boolean(recipe.destroy)))) return;
    lease.hold(performance.now());
    const unsubscribe = bus.subscribe(copies.copyTopic(id), () => lease.renew().catch(() => {}));
    try {
      const { failure, isDestroyed } = await holdCopy(host, recipe, row, {
        signal: AbortSignal.any([lease.signal, stopping.signal]),
        claimPort: (port) => persist(() => copies.claimPort(db, id, port)),
        announce: (address) => persist(() => copies.saveAddress(db, id, address)).then(() => announce(id)),
        warn(text) {
          if (!warned.has(recipe.pool)) log.warn(`Check ${recipe.entry}: ${text}`);
          warned.add(recipe.pool);
        },
      });
      if (failure) log.warn({ copy: id }, `A copy of ${recipe.entry} failed: ${failure}`);
      if (stopping.signal.aborted) await copies.releaseIfSpare(db, id);
      await persist(() => copies.endCopy(db, id, failure ?? copies.WORKER_LOST.stopped, isDestroyed));
      announce(id);
    } finally {
      unsubscribe();
      lease.release();
    }
  }

  async function runCopy(id: string): Promise<boolean> {
    for (let silentWatches = 0; ; ) {
      await copies.endIfUnattended(db, id, silentWatches >= SILENT_WATCHES);
      const row = await copies.readCopy(db, id);
      if (!row || row.hasEnded) return Boolean(row?.failure);
      silentWatches = row.isSilent && !busy.has(id) ? silentWatches + 1 : 0;
      const recipe = recipeFor(row.pool);
      if (row.isClaimed || busy.has(id)) await sleep(WATCH_MS, undefined, stopping);
      // Even the last worker makes a copy that is asked for: a rollout may need one to be graded.
      else if (isWindingDown && (!row.env || Context.current().info.attempt <= OFFERS_TO_OTHERS))
        throw ApplicationFailure.create({ message: 'the worker is stopping', category: 'BENIGN' });
      else if (recipe && !stopping.signal.aborted) await inFolder(id, hold(recipe, row));
      else {
        announceReleased(bus, await copies.releaseIfSpare(db, id));
        throw new Error("this worker's config file has no such entry, or the worker is stopping");
      }
    }
  }

  async function destroy(id: string): Promise<void> {
    const row = await copies.readCopy(db, id);
    if (!row || row.isDestroyed) return;
    // The entry may have been edited since.
    const recipe = recipes().find(({ entry }) => row.pool.startsWith(`${entry} `));
    try {
      if (!recipe?.destroy)
        throw new Error('the config file no longer has its destroy. Put that back, or remove it by hand');
      await inFolder(
        id,
        destroyCopy(host, recipe, row).then(() => host.folders.remove(id).catch(() => {})),
      );
    } catch (error) {
      const entry = row.pool.slice(0, row.pool.lastIndexOf(' '));
      log.warn({ copy: id }, `The copy ${row.name} of ${entry} was not destroyed: ${causeOf(error)}`);
      throw new Error("its destroy failed; the worker's log has the cause");
    }
  }

  const activities: CopyActivities = {
    runCopy: (id) => heartbeating(runCopy(id)),
    async replaceLostCopy(id) {
      const ref = (await copies.readCopy(db, id))?.env;
      if (ref) await heartbeating(replaceLostCopy(admin, ref, id));
    },
    destroyCopy: (id) => heartbeating(destroy(id)),
    forgetCopy: (id) => copies.deleteCopy(db, id).then(() => announce(id)),
  };
  return {
    activities,
    keepPools() {
      stopPools = keepPools(admin, { recipes, folders: host.folders, isBusyWith: (id) => busy.has(id) });
    },
    async windDown() {
      isWindingDown = true;
      // Now, or a rollout could take one after the last count. One that this misses goes at its next renewal.
      await Promise.allSettled([...busy.keys()].map((id) => copies.releaseIfSpare(db, id)));
    },
    countInUse: async () => (busy.size > 0 ? countCopiesInUse(db, [...busy.keys()]) : 0),
    async stop() {
      stopping.abort();
      await stopPools();
      await Promise.allSettled(busy.values());
      host.proxy.close();
    },
  };
}
