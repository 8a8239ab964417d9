import { changeEnv, readTriggers } from '../../store/envs/envs.ts';
import { deleteRecords } from '../../store/envs/logs.ts';
import { causeOf } from '../../triggers/cause.ts';
import type { EntryBody } from '../../triggers/engine/journal.ts';
import { type Env, type Live, type RegisteredTrigger, startingClock, startingRules } from '../../triggers/env.ts';
import { Refusal } from '../../triggers/issues.ts';
import type { Admin } from '../context.ts';
import { announce, keysOf, registerEntries, withKeys } from './change.ts';
import { announceClock, reportIncident } from './clock.ts';
import { awaitGateways } from './progress.ts';
import { awaitLeftovers } from './settle.ts';
import { distinctBackends, restore } from './upstreams.ts';

/** Longer than an action's default timeout. */
export const RESET_PATIENCE_MS = 130_000;
/** An agent's call that takes longer, such as a stream, is not waited for. */
const CALLS_PATIENCE_MS = 5000;

/** The entries that start a scenario, in a new env or after a reset. */
export function openingEntries(live: Live, triggers: RegisteredTrigger[]): EntryBody[] {
  const settings: EntryBody[] = live.concurrentFires ? [{ type: 'settings', concurrentFires: true }] : [];
  return [...settings, { type: 'clock', clock: live.clock, restart: true }, ...registerEntries(triggers, live)];
}

export interface Restored {
  generations: Live['generations'];
  unable: string[];
  failures: string[];
}

export async function restoreAll(admin: Admin, env: Env): Promise<Restored> {
  const restored: Restored = { generations: {}, unable: [], failures: [] };
  const each = distinctBackends(env).map(async (backend) => {
    try {
      const generation = await restore(admin, env, backend);
      if (generation === undefined) restored.unable.push(backend.name);
      else restored.generations[backend.name] = generation;
    } catch (error) {
      restored.failures.push(`the data of ${backend.name} could not be restored: ${causeOf(error)}`);
    }
  });
  await Promise.all(each);
  return restored;
}

/**
 * First the triggers get new keys, which cancels their fires, and the env stops serving. Only when no action can
 * land any more is the data restored. Gives the upstreams that cannot restore theirs.
 */
export async function resetEnv(admin: Admin, target: Env): Promise<string[]> {
  const { db } = admin;
  const resetting = Date.now();
  const stopped = await changeEnv(db, target, async (env, tx) => {
    const old = await readTriggers(tx, env.ref);
    return { ...withKeys({ ...env.live, resetting }, old), remove: keysOf(old), entries: [{ type: 'clear' }] };
  });
  const { env } = stopped;
  await announce(admin, stopped);
  await awaitGateways(admin, env, Date.now() + CALLS_PATIENCE_MS);
  if (!(await awaitLeftovers(admin, env, resetting + RESET_PATIENCE_MS))) {
    throw new Refusal('an action from before the reset is still running; the reset ends when it has', { status: 504 });
  }

  const { generations, unable, failures } = await restoreAll(admin, env);
  const started = await changeEnv(db, env, async ({ setup, live: before }, tx) => {
    if (before.resetting !== resetting) throw new Refusal('a later reset took over from this one', { status: 409 });
    await deleteRecords(tx, env.ref);
    const live = {
      ...before,
      resetting: undefined,
      clock: startingClock(setup),
      rules: startingRules(setup),
      generations,
    };
    const opening = openingEntries(live, await readTriggers(tx, env.ref));
    return { live, entries: [{ type: 'clear', forgetProblems: true }, ...opening], at: live.clock?.wallMs };
  });
  await ((env.live.clock ?? started.env.live.clock) ? announceClock : announce)(admin, started);
  for (const failure of failures) await reportIncident(admin, env, 'site_not_restored', failure);
  if (failures.length > 0) throw new Refusal(failures.join('; '), { status: 502 });
  return unable.sort();
}
