import { join } from 'node:path';
import { DefaultLogger, makeTelemetryFilterString, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { watchLeases } from '../activities/takeover.ts';
import { packageRoot } from '../store/database.ts';
import { dataConverter } from './payload-codec.ts';
import type { Services } from './services.ts';

export const WORKFLOW_BUNDLE: string = join(packageRoot, 'dist', 'workflow-bundle.js');

export interface RunningWorker {
  /** Rejects if the worker fails for good. */
  running: Promise<void>;
  /** As the SDK took them. */
  options: Worker['options'];
  stop(): Promise<void>;
}

/**
 * The SDK interrupts workflow code after 5 s of wall time, which a paused or starved worker can pass, and the
 * interruption can abort Node. The SDK reads this option, though its types leave it out.
 */
const DEADLOCK_DETECTION = { isolateExecutionTimeout: '10 minutes' };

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
  const worker = await Worker.create({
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
    ...DEADLOCK_DETECTION,
  });
  const leases = watchLeases(services);
  const running = worker.run().finally(() => {
    // Not awaited, since Postgres may be hanging.
    void leases.stop();
    return connection.close();
  });
  return {
    running,
    options: worker.options,
    async stop() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await running;
    },
  };
}
