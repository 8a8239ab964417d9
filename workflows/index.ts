export { envWorkflow } from './env.ts';
