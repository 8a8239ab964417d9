import { CancellationScope, isCancellation, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { RunActivities } from '../activities/runs/index.ts';
import type { RunRef } from './run-messages.ts';

const retry = { initialInterval: '500ms', maximumInterval: '15s' } as const;

// Retries are safe: the run's row, not this history, records whether the agent was called.
const { performRun } = proxyActivities<RunActivities>({
  startToCloseTimeout: '2 days',
  heartbeatTimeout: '10s',
  cancellationType: 'TRY_CANCEL',
  retry,
});
const { cancelRun, queueScheduledRun } = proxyActivities<RunActivities>({ startToCloseTimeout: '40s', retry });

/** One for each run. Its result is the run's status. */
export async function runWorkflow({ automationId, runId }: RunRef): Promise<string> {
  try {
    return await performRun(runId);
  } catch (error) {
    if (isCancellation(error)) await CancellationScope.nonCancellable(() => cancelRun(automationId, runId));
    throw error;
  }
}

/** One for each tick of a schedule. It only joins the queue, so that limits hold for scheduled runs too. */
export async function scheduleWorkflow(automationId: string): Promise<void> {
  await queueScheduledRun(automationId, workflowInfo().workflowId);
}
