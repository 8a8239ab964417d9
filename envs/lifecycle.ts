// The steps of workflows/lifecycle.ts. Each reads its env anew, so that no setting or secret enters history.

import type { Env } from '../api/env.ts';
import { readDeleted } from '../store/envs/envs.ts';
import type { Admin } from './admin.ts';
import { DELETION_STEPS } from './removal.ts';
import { finishReset, waitForActions } from './reset.ts';

/** Does nothing to an env that lives, or whose deletion someone else has finished. */
const ifDeleted =
  (step: (admin: Admin, env: Env) => Promise<void>) =>
  async (admin: Admin, ref: string): Promise<void> => {
    const env = (await readDeleted(admin.db, ref)).find((deleted) => deleted.ref === ref);
    if (env) await step(admin, env);
  };

export const LIFECYCLE_STEPS = {
  waitForActions,
  restoreAndRearm: finishReset,
  deleteLogsAndTriggers: ifDeleted(DELETION_STEPS.deleteLogsAndTriggers),
  endMcpSessions: ifDeleted(DELETION_STEPS.endMcpSessions),
  stopEnvWorkflow: ifDeleted(DELETION_STEPS.stopEnvWorkflow),
  releaseSiteData: ifDeleted(DELETION_STEPS.releaseSiteData),
  forgetEnv: ifDeleted(DELETION_STEPS.forgetEnv),
};

export type StepName = keyof typeof LIFECYCLE_STEPS;
export type StepResult<Name extends StepName> = Awaited<ReturnType<(typeof LIFECYCLE_STEPS)[Name]>>;
