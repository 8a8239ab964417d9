import { envWorkflowId } from '../api/env.ts';
import type { GatewayServices } from './services.ts';
import { startOptions } from './workflow-link.ts';
import { ENV_WORKFLOW } from './workflow-messages.ts';

const PATIENT_SECONDS = 20;
const DEADLINE_MS = 5000;
const START_TO_CLOSE = 1;

/**
 * A task that times out is tried again from a replay, which takes longer still, so a worker that is short of processor
 * time would never finish it. The env's state is in Postgres, so a new run with more time loses nothing.
 * The same mends a history that does not replay. The workflow returns to the usual timeout when it continues as new.
 */
export function restartIfStuck({ temporal, taskQueue, log }: GatewayServices, ref: string): Promise<void> {
  const workflowId = envWorkflowId(ref);
  return temporal.withDeadline(Date.now() + DEADLINE_MS, async () => {
    const { raw, runId } = await temporal.workflow.getHandle(workflowId).describe();
    if (!raw.pendingWorkflowTask) return;
    const { history } = await temporal.workflowService.getWorkflowExecutionHistoryReverse({
      namespace: temporal.options.namespace,
      execution: { workflowId, runId },
    });
    const lastEnding = history?.events?.find(
      (event) =>
        event.workflowTaskCompletedEventAttributes ??
        event.workflowTaskFailedEventAttributes ??
        event.workflowTaskTimedOutEventAttributes?.timeoutType === START_TO_CLOSE,
    );
    if (!lastEnding || lastEnding.workflowTaskCompletedEventAttributes) return;
    const isPatient = Number(raw.executionConfig?.defaultWorkflowTaskTimeout?.seconds) >= PATIENT_SECONDS;
    // A run that was started here and never finished a task would fare no better a second time.
    if (isPatient && !history?.events?.some((event) => event.workflowTaskCompletedEventAttributes)) return;
    log.warn({ workflowId }, 'An env workflow could not finish its task, so it starts again from its checkpoint');
    await temporal.workflow.start(ENV_WORKFLOW, {
      ...startOptions(ref, taskQueue),
      workflowIdConflictPolicy: 'TERMINATE_EXISTING',
      workflowTaskTimeout: PATIENT_SECONDS * 1000,
    });
  });
}
