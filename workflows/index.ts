export { copyWorkflow } from './copy.ts';
export { envWorkflow } from './env.ts';
export { deleteEnvWorkflow, resetEnvWorkflow } from './lifecycle.ts';
export { runWorkflow, scheduleWorkflow } from './run.ts';
