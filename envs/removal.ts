import type { Env } from '../api/env.ts';
import { causeOf } from '../lib/cause.ts';
import { within } from '../lib/timing.ts';
import {
  cancelReservation,
  deleteEnvData,
  deleteEnvRow,
  markDeleted,
  readDeleted,
  reserveEnv,
} from '../store/envs/envs.ts';
import { spreadVersion } from '../store/envs/gateways.ts';
import type { Admin } from './admin.ts';
import { RESET_PATIENCE_MS } from './reset.ts';
import { awaitLeftovers } from './settle.ts';
import { releaseData } from './upstreams.ts';

const ANSWER_WITHIN_MS = 5000;
const AT_ONCE = 8;

/** Safe to repeat. The env's row goes last, so that whatever fails here is tried again. */
async function cleanUp(admin: Admin, env: Env, insistsOnSites: boolean): Promise<void> {
  // An action that landed after the release would bring the site's copy back.
  await awaitLeftovers(admin, env, Date.now() + RESET_PATIENCE_MS);
  await deleteEnvData(admin.db, env.ref);
  await admin.world.endSessions(env);
  await admin.workflows.dismiss(env.ref);
  await releaseData(admin, env).catch((error) => (insistsOnSites ? Promise.reject(error) : undefined));
  await deleteEnvRow(admin.db, env.ref);
}

export async function cleanUpAll(admin: Admin, deleted: (Env & { isOld: boolean })[]): Promise<void> {
  const queue = deleted.values();
  const drain = async (): Promise<void> => {
    for (const env of queue) {
      await cleanUp(admin, env, !env.isOld).catch((error) =>
        admin.log.debug({ env: env.id }, `Clean-up will be tried again: ${causeOf(error)}`),
      );
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, drain));
}

/** The env and its rollouts stop serving at once. What they leave is freed now if it can be, else by the sweeper. */
export async function deleteEnv(admin: Admin, env: Env): Promise<void> {
  const { db, bus } = admin;
  await spreadVersion(db, bus, await markDeleted(db, env.ref));
  await within(ANSWER_WITHIN_MS, cleanUpAll(admin, await readDeleted(db, { family: env.ref })));
}

/** Unless `create` makes the env, whatever it got from the env's upstreams is freed, after a crash too. */
export async function withReservation<T>(
  admin: Admin,
  env: Env,
  create: () => Promise<T | undefined>,
): Promise<T | undefined> {
  const { db } = admin;
  await reserveEnv(db, env);
  let created: T | undefined;
  try {
    created = await create();
    return created;
  } finally {
    const undo = async (): Promise<void> => {
      await cancelReservation(db, env.ref);
      await cleanUpAll(admin, await readDeleted(db, { family: env.ref }));
    };
    // The sweeper sees to what fails here.
    if (!created) await within(ANSWER_WITHIN_MS, undo()).catch(() => {});
  }
}
