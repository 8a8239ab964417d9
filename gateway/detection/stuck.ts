import { envWorkflowId } from '../../triggers/env.ts';
import { ENV_WORKFLOW } from '../../workflows/env-messages.ts';
import type { GatewayServices } from '../context.ts';

const PATIENT_SECONDS = 60;
const DEADLINE_MS = 5000;
const START_TO_CLOSE = 1;

/**
 * A task that times out is tried again from a replay, which takes longer still, so a worker that is short of processor
 * time would never finish it. The env's state is in Postgres, so a new run with more time loses nothing.
 * It returns to the usual timeout when it continues as new.
 */
export function restartIfStuck({ temporal, taskQueue, log }: GatewayServices, ref: string): Promise<void> {
  const workflowId = envWorkflowId(ref);
  return temporal.withDeadline(Date.now() + DEADLINE_MS, async () => {
    const { raw, runId } = await temporal.workflow.getHandle(workflowId).describe();
    if (!raw.pendingWorkflowTask) return;
    if (Number(raw.executionConfig?.defaultWorkflowTaskTimeout?.seconds) >= PATIENT_SECONDS) return;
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
    log.warn({ workflowId }, 'An env workflow could not finish its task, so it starts again from its checkpoint');
    await temporal.workflow.start(ENV_WORKFLOW, {
      workflowId,
      taskQueue,
      args: [ref],
      workflowIdConflictPolicy: 'TERMINATE_EXISTING',
      workflowTaskTimeout: PATIENT_SECONDS * 1000,
      staticSummary: `Triggers of env ${ref.split('.')[0]}`,
    });
  });
}
