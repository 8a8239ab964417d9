export { envWorkflow } from './env.ts';
export { runWorkflow, scheduleWorkflow } from './run.ts';
