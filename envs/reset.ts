import { type Env, type Live, playOf, startingClock, startingRules } from '../api/env.ts';
import { causeOf } from '../lib/cause.ts';
import { Refusal } from '../lib/issues.ts';
import { type Changed, changeEnv, readEnv, readTriggers, unknownEnv } from '../store/envs/envs.ts';
import { takeLock } from '../store/envs/locks.ts';
import { deleteRecords } from '../store/envs/logs.ts';
import type { RegisteredTrigger } from '../triggers/config.ts';
import type { EntryBody } from '../triggers/engine/journal.ts';
import { meansTheSame } from '../triggers/notes.ts';
import type { ProblemKind } from '../triggers/problems.ts';
import type { Clock } from '../triggers/time/clock.ts';
import type { Admin } from './admin.ts';
import { announce, keysOf, registerEntries, withKeys } from './change.ts';
import { announceClock, syncClocks } from './clock.ts';
import { hasCopies, type Moves, releaseUnused, withMoves } from './copies.ts';
import { keepBeforeReset } from './episodes.ts';
import { moveRollouts } from './moving.ts';
import { awaitGateways } from './progress.ts';
import { awaitLeftovers } from './settle.ts';
import { leftoverEntries } from './sharing.ts';
import { loadData, startOf } from './starts.ts';
import { distinctBackends, prepareData } from './upstreams.ts';

/** Longer than an action's default timeout. */
const RESET_PATIENCE_MS = 130_000;
/** How long a reset or a settle waits for a call, before it cuts it off. */
export const CUT_AFTER_MS = 4000;
/** By then the gateways have cut off whatever calls were left. */
const CALLS_PATIENCE_MS = CUT_AFTER_MS + 1000;

/** The entries that start a scenario, in a new env or after a reset. */
export function openingEntries(live: Live, triggers: RegisteredTrigger[]): EntryBody[] {
  const settings: EntryBody[] = live.concurrentFires ? [{ type: 'settings', concurrentFires: true }] : [];
  return [...settings, { type: 'clock', clock: live.clock, restart: true }, ...registerEntries(triggers, live)];
}

/** Waits for the actions of triggers that a reset or a deletion has removed, for as long as a reset would. */
export async function waitForActions(admin: Admin, { ref }: Pick<Env, 'ref'>): Promise<void> {
  await awaitLeftovers(admin, ref, Date.now() + RESET_PATIENCE_MS);
}

const incidents = (kind: ProblemKind, details: string[]): EntryBody[] =>
  details.map((detail) => ({ type: 'incident', kind, detail, triggers: [] }));

/** Changes an env only while the reset that it shows is still the one under way. */
const continueReset = ({ db }: Admin, env: Env, decide: Parameters<typeof changeEnv>[2]): Promise<Changed> =>
  changeEnv(db, env, (current, tx) => {
    if (current.live.resetting === env.live.resetting) return decide(current, tx);
    throw new Refusal('a later reset took over from this one', { status: 409 });
  });

async function moveToCopies(admin: Admin, { id, ref }: Env, moves: Moves): Promise<Env> {
  const changed = await changeEnv(admin.db, { id, ref }, async (env, tx) => {
    const setup = withMoves(env.setup, moves);
    await moveRollouts(tx, env, setup);
    return { setup };
  });
  await announce(admin, changed);
  await releaseUnused(admin, ref);
  return changed.env;
}

/** Gives what failed. */
async function restoreClock(admin: Admin, env: Env, clock: Clock | null): Promise<string[]> {
  // Sites read it from a gateway when they are told of it.
  if (clock) await announce(admin, await continueReset(admin, env, ({ live }) => ({ live: { ...live, clock } })));
  return (clock ?? env.live.clock) ? syncClocks(admin, { ...env, live: { ...env.live, clock } }) : [];
}

/**
 * First the triggers get new keys, which cancels their fires, and the env stops serving. Only when no action can
 * land any more are its data and clock restored. The last commit ends the reset and records what failed, so one that
 * is cut off anywhere leaves the env unserved and invalid.
 */
async function runReset(admin: Admin, target: Env): Promise<Env> {
  const { db, world } = admin;
  if (!target.live.resetting) await keepBeforeReset(admin, target);
  const resetting = Date.now();
  const stopped = await changeEnv(db, target, async (env, tx) => {
    const old = await readTriggers(tx, env.ref);
    return { ...withKeys({ ...env.live, resetting }, old), remove: keysOf(old), entries: [{ type: 'clear' }] };
  });
  const { env } = stopped;
  await announce(admin, stopped);
  await awaitGateways(admin, env, Date.now() + CALLS_PATIENCE_MS);
  if (!(await awaitLeftovers(admin, env.ref, resetting + RESET_PATIENCE_MS))) {
    throw new Refusal('an action from before the reset is still running; the reset ends when it has', { status: 504 });
  }

  const [{ generations, moves, unable, failures }, leftovers] = await Promise.all([
    prepareData(admin, env, 'restore'),
    leftoverEntries(admin, env),
    world.endSessions(env),
  ]);
  const clock = startingClock(env.setup);
  const moved = hasCopies(env.setup) ? await moveToCopies(admin, env, moves) : env;
  const { data } = await startOf(admin, env);
  await loadData(admin, moved, data).then(
    (loaded) => Object.assign(generations, loaded),
    (error) => failures.push(causeOf(error)),
  );
  const unsynced = await restoreClock(admin, moved, clock);
  const started = await continueReset(admin, env, async (current, tx) => {
    const { setup } = current;
    await deleteRecords(tx, env.ref);
    const live = {
      ...current.live,
      resetting: undefined,
      lastReset: { number: playOf(current) + 1, unable: unable.sort(), failures },
      // A new document may have come meanwhile.
      clock: meansTheSame(setup.clock, env.setup.clock) ? clock : startingClock(setup),
      rules: startingRules(setup),
      generations,
    };
    const entries: EntryBody[] = [
      { type: 'clear', forgetProblems: true },
      ...openingEntries(live, await readTriggers(tx, env.ref)),
      ...leftovers,
      ...incidents('site_not_restored', failures),
      ...incidents('clock_not_synced', unsynced),
    ];
    return { live, entries, at: live.clock?.wallMs };
  });
  await (started.env.live.clock === clock ? announce : announceClock)(admin, started);
  return started.env;
}

export async function withResetLock<T>(
  admin: Admin,
  ref: string,
  work: (env: Env | undefined) => Promise<T>,
): Promise<T> {
  const unlock = await takeLock(admin, ref, 'reset', Date.now() + RESET_PATIENCE_MS);
  if (!unlock) throw new Refusal('an earlier reset is still waiting for an action', { status: 504 });
  try {
    return await work(await readEnv(admin.db, ref));
  } finally {
    await unlock();
  }
}

/**
 * Resets that are asked for while one is under way share it. Gives the upstreams that cannot restore their data.
 * Inline, so that it is quick and works while Temporal is down.
 */
export const resetEnv = (admin: Admin, asked: Env): Promise<string[]> =>
  withResetLock(admin, asked.ref, async (current) => {
    if (!current) throw unknownEnv(asked.id);
    if (current.live.endedBy) throw new Refusal(`the rollout '${current.id}' has finished`, { status: 409 });
    const isDone = playOf(current) > playOf(asked) && !current.live.resetting;
    const { unable = [], failures = [] } = (isDone ? current : await runReset(admin, current)).live.lastReset ?? {};
    if (failures.length > 0) throw new Refusal(failures.join('; '), { status: 502 });
    return unable;
  });

/** Finishes a reset that was cut off, and gives what failed. It never begins one, which would wipe a run. */
export const finishReset = (admin: Admin, ref: string): Promise<string[]> =>
  withResetLock(admin, ref, async (env) =>
    env?.live.resetting ? ((await runReset(admin, env)).live.lastReset?.failures ?? []) : [],
  );

/** An env that is no rollout goes on with a new copy. It keeps the old one's generation, and so is not valid until reset. */
export const replaceLostCopy = (admin: Admin, ref: string, copyId: string): Promise<void> =>
  withResetLock(admin, ref, async (env) => {
    if (!env || env.setup.rollout) return;
    const lost = distinctBackends(env).filter(({ upstream }) => upstream.perRollout?.copyId === copyId);
    if (lost.length === 0) return;
    const { moves, failures } = await prepareData(admin, env, 'restore', lost);
    if (failures.length > 0) throw new Error('no new copy could be started');
    await moveToCopies(admin, env, moves);
  });
