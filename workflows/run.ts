import {
  ApplicationFailure,
  CancellationScope,
  isCancellation,
  proxyActivities,
  workflowInfo,
} from '@temporalio/workflow';
import type { RunActivities } from '../activities/agents/runs/index.ts';
import { LEASED_HEARTBEAT_TIMEOUT } from './heartbeats.ts';
import type { RunRef } from './run-messages.ts';

const retry = { initialInterval: '500ms', maximumInterval: '15s' } as const;

// Retries are safe: the run's row, not this history, records whether the agent was called.
const { performRun } = proxyActivities<RunActivities>({
  startToCloseTimeout: '2 days',
  heartbeatTimeout: LEASED_HEARTBEAT_TIMEOUT,
  cancellationType: 'TRY_CANCEL',
  retry,
});
const { cancelRun, postResult, queueScheduledRun } = proxyActivities<RunActivities>({
  startToCloseTimeout: '40s',
  retry,
});

const MINUTE_MS = 60_000;
const LATE_MS = 10 * MINUTE_MS;
const HOUR_MS = 60 * MINUTE_MS;

/** One for each run. Its result is the run's status. */
export async function runWorkflow({ automationId, runId }: RunRef): Promise<string> {
  const status = await performRun(runId).catch(async (error) => {
    if (isCancellation(error)) await CancellationScope.nonCancellable(() => cancelRun(automationId, runId));
    throw error;
  });
  if (status === 'failed') throw ApplicationFailure.nonRetryable("the run failed; its automation's history says why");
  return status;
}

/** One for each post of `onFinish`. It is apart from the run's, since a run that is cancelled while queued has none. */
export async function postResultWorkflow(postId: string): Promise<void> {
  await postResult(postId);
}

/** One for each tick of a schedule. It only joins the queue, so that limits hold for scheduled runs too. */
export async function scheduleWorkflow(automationId: string): Promise<void> {
  const { workflowId, typedSearchAttributes } = workflowInfo();
  const due = typedSearchAttributes.get({ name: 'TemporalScheduledStartTime', type: 'DATETIME' });
  // The ticks that an outage held up share a key, and so make one run and not a bill.
  const isLate = due !== undefined && Date.now() - due.getTime() > LATE_MS;
  const key = isLate ? `late ${Math.floor(Date.now() / HOUR_MS)}` : workflowId;
  await queueScheduledRun(automationId, key, due?.getTime());
}
