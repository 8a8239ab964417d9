// Each activity reads its env anew, so that no setting or secret enters history.

import type { Admin } from '../../envs/admin.ts';
import { DELETION_STEPS } from '../../envs/removal.ts';
import { finishReset, waitForActions } from '../../envs/reset.ts';
import { readDeleted } from '../../store/envs/envs.ts';
import { heartbeating } from '../heartbeat.ts';

export type LifecycleActivities = Record<keyof typeof DELETION_STEPS, (ref: string) => Promise<void>> & {
  /** Gives what could not be restored. */
  restoreAndRearm(ref: string): Promise<string[]>;
};

export function createLifecycleActivities(admin: Admin): LifecycleActivities {
  const deletionSteps = Object.entries(DELETION_STEPS).map(([name, step]) => [
    name,
    // It does nothing to an env that lives, or whose deletion a gateway has finished meanwhile.
    async (ref: string): Promise<void> => {
      const env = (await readDeleted(admin.db, ref)).find((deleted) => deleted.ref === ref);
      if (env) await heartbeating(step(admin, env));
    },
  ]);
  return {
    ...Object.fromEntries(deletionSteps),
    waitForActions: (ref) => heartbeating(waitForActions(admin, { ref })),
    restoreAndRearm: (ref) => heartbeating(finishReset(admin, ref)),
  };
}
