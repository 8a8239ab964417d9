import { endRollout } from '../activities/episodes/finish.ts';
import { handOverUnfinished } from '../envs/hand-over.ts';
import { restartIfStuck } from '../envs/stuck.ts';
import { causeOf } from '../lib/cause.ts';
import { repeat } from '../lib/repeat.ts';
import { readExpired } from '../store/envs/envs.ts';
import { deleteOldEpisodes } from '../store/envs/episodes.ts';
import { buryLostGateways } from '../store/envs/gateways.ts';
import { isLocked } from '../store/envs/locks.ts';
import { takeOverdue } from '../store/envs/overdue.ts';
import { SYNC_EVERY_MS } from './cache/cache.ts';
import { sweepNearMisses } from './cache/near-misses.ts';
import type { GatewayContext } from './context.ts';

/** A gateway reports an env's use once a second, so expiry waits a little longer than that. */
const EXPIRY_GRACE_SECONDS = (1.5 * SYNC_EVERY_MS) / 1000;
/** A workflow that was told and is silent is rarely lost, and mostly behind a backlog that more signals would feed. */
const REMINDERS_PER_SWEEP = 2;

const ENDINGS_AT_ONCE = 32;
const EXPIRY_SETTLE_SECONDS = 2;

/** Tells workflows of what was stored while Temporal was away, or by a process that died before it could. */
async function deliverLeftovers(gateway: GatewayContext): Promise<void> {
  const { db, workflows } = gateway;
  await buryLostGateways(db);
  let reminders = 0;
  for (const { ref, head, silent } of await takeOverdue(db)) {
    if (!workflows.hasTold(ref, head) || reminders++ < REMINDERS_PER_SWEEP)
      workflows.signal(ref, { head, entries: [] });
    // The next sweep tries again.
    if (silent) restartIfStuck(gateway, ref).catch(() => {});
  }
}

/** Ends rollouts that have expired, and those whose ending was cut off. */
async function endRollouts(gateway: GatewayContext, underWay: Set<string>): Promise<void> {
  const { db, envs, log } = gateway;
  const closed = envs.all().flatMap(({ env }) => (env.live.endedBy ? env : []));
  for (const env of [...closed, ...(await readExpired(db, EXPIRY_GRACE_SECONDS))]) {
    if (underWay.size >= ENDINGS_AT_ONCE) return;
    if (underWay.has(env.ref) || (await isLocked(db, env.ref, 'reset'))) continue;
    underWay.add(env.ref);
    const timeoutSeconds = env.live.endedBy === 'finish' ? undefined : EXPIRY_SETTLE_SECONDS;
    endRollout(gateway, env, { by: 'expiry', timeoutSeconds })
      .catch((error) => log.debug({ env: env.id }, `The rollout will be ended later: ${causeOf(error)}`))
      .finally(() => underWay.delete(env.ref));
  }
}

/** Every gateway sweeps, and any of them is enough. Gives the function that stops it. */
export function startSweeper(gateway: GatewayContext): () => void {
  const every = (ms: number, what: string, sweep: (gateway: GatewayContext) => Promise<void>) =>
    repeat(what, ms, gateway.log, () => sweep(gateway), { waitsFirst: true, level: 'debug' });
  const endings = new Set<string>();
  const loops = [
    every(500, 'deliver leftovers', deliverLeftovers),
    every(1000, 'end rollouts', () => endRollouts(gateway, endings)),
    every(1000, 'keep near misses', () => sweepNearMisses(gateway.db, gateway.envs.all())),
    every(5000, 'delete old episodes', () => deleteOldEpisodes(gateway.db)),
    every(1000, 'finish interrupted work', () => handOverUnfinished(gateway, gateway.envs.all())),
  ];
  return () => {
    for (const loop of loops) void loop.stop();
  };
}
