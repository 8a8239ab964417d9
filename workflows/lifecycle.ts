import { ApplicationFailure, isCancellation, proxyActivities } from '@temporalio/workflow';
import type { LifecycleActivities } from '../activities/lifecycle/index.ts';

const options = { startToCloseTimeout: '10 minutes', heartbeatTimeout: '3s' } as const;

// Each is safe to repeat, and is tried until it succeeds.
const { waitForActions, restoreAndRearm, deleteLogsAndTriggers, endMcpSessions, stopEnvWorkflow, forgetEnv } =
  proxyActivities<LifecycleActivities>({ ...options, retry: { maximumInterval: '10s' } });

// Thousands of rollouts may wait for one site. One that has been away for a day is not coming back for its copy.
const { releaseSiteData } = proxyActivities<LifecycleActivities>({
  ...options,
  scheduleToCloseTimeout: '1 day',
  retry: { maximumInterval: '5 minutes' },
});

/** Finishes a reset that was cut off, or that outlasted its request. */
export async function resetEnvWorkflow(ref: string): Promise<void> {
  await waitForActions(ref);
  const failures = await restoreAndRearm(ref);
  if (failures.length > 0) throw ApplicationFailure.nonRetryable(`${failures.join('; ')}. The env is marked.`);
}

/** Frees what a deleted env, or one that was never finished, has left. */
export async function deleteEnvWorkflow(ref: string): Promise<void> {
  await waitForActions(ref);
  await deleteLogsAndTriggers(ref);
  await endMcpSessions(ref);
  await stopEnvWorkflow(ref);
  try {
    await releaseSiteData(ref);
  } catch (error) {
    if (isCancellation(error)) throw error;
  }
  await forgetEnv(ref);
}
