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
import { handOver } from './hand-over.ts';
import { waitForActions } from './reset.ts';
import { releaseData } from './upstreams.ts';

const ANSWER_WITHIN_MS = 5000;
const AT_ONCE = 8;

/** In order, and each safe to repeat. The env's row goes last, since it is what shows that work is left. */
export const DELETION_STEPS = {
  // An action that landed after the release would bring the site's copy back.
  waitForActions,
  deleteLogsAndTriggers: ({ db }, { ref }) => deleteEnvData(db, ref),
  endMcpSessions: ({ world }, env) => world.endSessions(env),
  stopEnvWorkflow: ({ workflows }, { ref }) => workflows.dismiss(ref),
  releaseSiteData: releaseData,
  forgetEnv: ({ db }, { ref }) => deleteEnvRow(db, ref),
} satisfies Record<string, (admin: Admin, env: Env) => Promise<void>>;

/** Inline, since a workflow for every rollout would slow each episode. */
async function cleanUp(admin: Admin, family: string): Promise<void> {
  const queue = (await readDeleted(admin.db, family)).values();
  const drain = async (): Promise<void> => {
    for (const env of queue) {
      try {
        for (const step of Object.values(DELETION_STEPS)) await step(admin, env);
      } catch (error) {
        admin.log.debug({ env: env.id }, `A workflow will finish the deletion: ${causeOf(error)}`);
        // If this fails too, the sweeper finds the row.
        await handOver(admin, 'delete', env.ref).catch(() => {});
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, drain));
}

/** The env and its rollouts stop serving at once. What they leave is freed now if it can be, else by a workflow. */
export async function deleteEnv(admin: Admin, env: Env): Promise<void> {
  const { db, bus } = admin;
  await spreadVersion(db, bus, await markDeleted(db, env.ref));
  await within(ANSWER_WITHIN_MS, cleanUp(admin, env.ref));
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
      await cleanUp(admin, env.ref);
    };
    // If this fails, the reservation runs out.
    if (!created) await within(ANSWER_WITHIN_MS, undo()).catch(() => {});
  }
}
