export const RUN_WORKFLOW = 'runWorkflow';
export const POST_WORKFLOW = 'postResultWorkflow';
export const SCHEDULE_WORKFLOW = 'scheduleWorkflow';

/** All that workflow history holds of a run. */
export interface RunRef {
  automationId: string;
  runId: string;
}
