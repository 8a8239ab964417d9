import { type Env, type Live, playOf, startingClock, startingRules } from '../api/env.ts';
import { Refusal } from '../lib/issues.ts';
import { changeEnv, readEnv, readTriggers, unknownEnv } from '../store/envs/envs.ts';
import { takeLock } from '../store/envs/locks.ts';
import { deleteRecords } from '../store/envs/logs.ts';
import type { RegisteredTrigger } from '../triggers/config.ts';
import type { EntryBody } from '../triggers/engine/journal.ts';
import type { Admin } from './admin.ts';

import { announce, keysOf, registerEntries, withKeys } from './change.ts';
import { announceClock } from './clock.ts';
import { awaitGateways } from './progress.ts';
import { awaitLeftovers } from './settle.ts';
import { leftoverEntries } from './sharing.ts';
import { prepareData } from './upstreams.ts';

/** Longer than an action's default timeout. */
export const RESET_PATIENCE_MS = 130_000;
/** How long a reset or a settle waits for a call, before it cuts it off. */
export const CUT_AFTER_MS = 4000;
/** By then the gateways have cut off whatever calls were left. */
const CALLS_PATIENCE_MS = CUT_AFTER_MS + 1000;

/** The entries that start a scenario, in a new env or after a reset. */
export function openingEntries(live: Live, triggers: RegisteredTrigger[]): EntryBody[] {
  const settings: EntryBody[] = live.concurrentFires ? [{ type: 'settings', concurrentFires: true }] : [];
  return [...settings, { type: 'clock', clock: live.clock, restart: true }, ...registerEntries(triggers, live)];
}

/**
 * First the triggers get new keys, which cancels their fires, and the env stops serving. Only when no action can
 * land any more is the data restored.
 */
async function runReset(admin: Admin, target: Env): Promise<Env> {
  const { db, world } = admin;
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

  const [{ generations, unable, failures }, leftovers] = await Promise.all([
    prepareData(admin, env, 'restore'),
    leftoverEntries(admin, env),
    world.endSessions(env),
  ]);
  const started = await changeEnv(db, env, async (current, tx) => {
    const { setup, live: before } = current;
    if (before.resetting !== resetting) throw new Refusal('a later reset took over from this one', { status: 409 });
    await deleteRecords(tx, env.ref);
    const live = {
      ...before,
      resetting: undefined,
      lastReset: { number: playOf(current) + 1, unable: unable.sort(), failures },
      clock: startingClock(setup),
      rules: startingRules(setup),
      generations,
    };
    const entries: EntryBody[] = [
      { type: 'clear', forgetProblems: true },
      ...openingEntries(live, await readTriggers(tx, env.ref)),
      ...leftovers,
      ...failures.map((detail): EntryBody => ({ type: 'incident', kind: 'site_not_restored', detail, triggers: [] })),
    ];
    return { live, entries, at: live.clock?.wallMs };
  });
  await ((env.live.clock ?? started.env.live.clock) ? announceClock : announce)(admin, started);
  return started.env;
}

/** Resets that are asked for while one is under way share it. Gives the upstreams that cannot restore their data. */
export async function resetEnv(admin: Admin, asked: Env): Promise<string[]> {
  const unlock = await takeLock(admin, asked.ref, 'reset', Date.now() + RESET_PATIENCE_MS);
  if (!unlock) throw new Refusal('an earlier reset is still waiting for an action', { status: 504 });
  try {
    const current = await readEnv(admin.db, asked.ref);
    if (!current) throw unknownEnv(asked.id);
    const isDone = playOf(current) > playOf(asked) && !current.live.resetting;
    const { unable = [], failures = [] } = (isDone ? current : await runReset(admin, current)).live.lastReset ?? {};
    if (failures.length > 0) throw new Refusal(failures.join('; '), { status: 502 });
    return unable;
  } finally {
    await unlock();
  }
}
