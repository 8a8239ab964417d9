import { join } from 'node:path';
import { DefaultLogger, makeTelemetryFilterString, NativeConnection, Runtime } from '@temporalio/worker';
import { watchLeases } from '../activities/takeover.ts';
import { packageRoot } from '../store/database.ts';
import { dataConverter } from './payload-codec.ts';
import type { Services } from './services.ts';
import { UntimedWorker } from './untimed-worker.ts';

export const WORKFLOW_BUNDLE: string = join(packageRoot, 'dist', 'workflow-bundle.js');

export interface RunningWorker {
  /** Rejects if the worker fails for good. */
  running: Promise<void>;
  stop(): Promise<void>;
}

let runtimeInstalled = false;

export async function startTemporalWorker(
  services: Services,
  activities: object,
  { isAlone = false } = {},
): Promise<RunningWorker> {
  const { log, temporalConfig, taskQueue } = services;
  if (!runtimeInstalled) {
    Runtime.install({
      logger: new DefaultLogger('WARN', ({ message, meta }) =>
        log.warn({ workflowId: meta?.workflowId, cause: meta?.error?.message }, message),
      ),
      telemetryOptions: {
        logging: { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} },
      },
      shutdownSignals: [],
    });
    runtimeInstalled = true;
  }
  const connection = await NativeConnection.connect(temporalConfig.connectionOptions);
  const worker = await UntimedWorker.create({
    connection,
    namespace: temporalConfig.namespace,
    taskQueue,
    activities,
    dataConverter,
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    // An env that falls out of the cache is replayed at its next request.
    maxCachedWorkflows: 2500,
    // Tasks share one thread, and each has 2 s from when it is taken. Many at once would time out and start over.
    maxConcurrentWorkflowTaskExecutions: 10,
    // How long a dead worker's envs wait before another takes them. Behind a longer backlog they are replayed,
    // which a worker with no other beside it is spared.
    stickyQueueScheduleToStartTimeout: isAlone ? '5s' : '1s',
    // Activities mostly wait on sites and agents.
    maxConcurrentActivityTaskExecutions: 2000,
    maxConcurrentLocalActivityExecutions: 500,
    shutdownGraceTime: '5s',
  });
  const leases = watchLeases(services);
  const running = worker.run().finally(() => {
    // Not awaited, since Postgres may be hanging.
    void leases.stop();
    return connection.close();
  });
  return {
    running,
    async stop() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await running;
    },
  };
}
