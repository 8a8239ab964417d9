import { Worker } from '@temporalio/worker';

type Creation = Parameters<(typeof Worker)['createWorkflowCreator']>;

/**
 * A worker that never interrupts workflow code. The SDK does so after 5 s of wall time, which a paused or starved
 * process can pass, and the interruption can abort Node. Any limit also costs a new thread for each call into a workflow.
 */
export class UntimedWorker extends Worker {
  protected static override createWorkflowCreator(...[bundle, options, logger]: Creation) {
    return Worker.createWorkflowCreator(bundle, { ...options, isolateExecutionTimeoutMs: undefined as never }, logger);
  }
}
