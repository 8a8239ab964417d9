export { copyWorkflow } from './copy.ts';
export { envWorkflow } from './env.ts';
export { deleteEnvWorkflow, resetEnvWorkflow } from './lifecycle.ts';
export { postResultWorkflow, runWorkflow, scheduleWorkflow } from './run.ts';
