import { ApplicationFailure, proxyActivities, sleep } from '@temporalio/workflow';
import type { CopyActivities } from '../activities/copies/index.ts';
import { LEASED_HEARTBEAT_TIMEOUT } from './heartbeats.ts';

// A retry never starts a copy again. It waits for the worker that has it, or finds that the worker has died.
const { runCopy } = proxyActivities<CopyActivities>({
  startToCloseTimeout: '400 days',
  heartbeatTimeout: LEASED_HEARTBEAT_TIMEOUT,
  retry: { initialInterval: '200ms', maximumInterval: '2s' },
});

const { replaceLostCopy, destroyCopy } = proxyActivities<CopyActivities>({
  startToCloseTimeout: '5 minutes',
  heartbeatTimeout: '10s',
  retry: { maximumInterval: '1 minute', maximumAttempts: 1000 },
});
const { forgetCopy } = proxyActivities<CopyActivities>({ startToCloseTimeout: '40s' });

/** The caller has that long to read why, and a pool waits that long before it tries again. */
const KEEP_FAILURE = '5s';

/** One for each copy of a site or server, from its start until nothing is left of it. */
export async function copyWorkflow(id: string): Promise<void> {
  const wasLost = await runCopy(id);
  const endings = await Promise.allSettled([
    destroyCopy(id),
    wasLost && replaceLostCopy(id),
    wasLost && sleep(KEEP_FAILURE),
  ]);
  await forgetCopy(id);
  for (const ending of endings) if (ending.status === 'rejected') throw ending.reason;
  if (wasLost) throw ApplicationFailure.nonRetryable("the copy's worker stopped, or has logged why the copy failed");
}
