import { LRUCache } from 'lru-cache';
import type { OPERATION_ROUTES } from '../../api/env-routes.ts';
import type { GatewayContext } from '../context.ts';
import type { Handlers } from './router.ts';

const WORKFLOW_QUEUE = 1;
const ASK_WITHIN_MS = 2000;
/** A worker's long poll lasts a minute. */
const POLLER_GONE_SECONDS = 75;

/** Null if Temporal did not answer. */
async function countWorkers({ temporal, taskQueue }: GatewayContext): Promise<number | null> {
  const request = {
    namespace: temporal.options.namespace,
    taskQueue: { name: taskQueue },
    taskQueueType: WORKFLOW_QUEUE,
  };
  try {
    const { pollers } = await temporal.withDeadline(Date.now() + ASK_WITHIN_MS, () =>
      temporal.workflowService.describeTaskQueue(request),
    );
    return pollers.filter(
      ({ lastAccessTime }) => Date.now() / 1000 - Number(lastAccessTime?.seconds) < POLLER_GONE_SECONDS,
    ).length;
  } catch {
    return null;
  }
}

// The route is open, so its callers must not set the pace of our calls to Temporal.
const workerCounts = new LRUCache<GatewayContext, Promise<number | null>>({
  max: 16,
  ttl: 100,
  memoMethod: countWorkers,
});

export const operationHandlers: Handlers<typeof OPERATION_ROUTES> = {
  async health({ gateway, ctx }) {
    const workers = await workerCounts.memo(gateway);
    const parts = { postgres: gateway.envs.isCurrent, temporal: workers !== null, workers: Boolean(workers) };
    const ok = Object.values(parts).every(Boolean);
    if (!ok) ctx.status = 503;
    return { ok, ...parts };
  },

  async proxyCertificate({ gateway, ctx }) {
    ctx.type = 'application/x-pem-file';
    ctx.body = await gateway.authority.certificate();
  },

  async metrics({ gateway: { metrics }, ctx }) {
    ctx.type = metrics.contentType;
    ctx.body = await metrics.metrics();
  },
};
