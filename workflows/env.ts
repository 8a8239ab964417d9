import { makeContinueAsNewFunc, setHandler } from '@temporalio/workflow';
import { appendedSignal, releaseQuery, TASK_TIMEOUT_MS } from '../envs/workflow-messages.ts';
import { EnvDriver } from './env-driver.ts';

/** One for each env. It ends when the env is deleted. */
export async function envWorkflow(ref: string): Promise<void> {
  const driver = new EnvDriver(ref);
  setHandler(appendedSignal, (appended) => driver.hear(appended));
  setHandler(releaseQuery, () => ({ ...driver.release, isEnding: driver.isLong }));

  if ((await driver.run()) === 'history is long')
    await makeContinueAsNewFunc<typeof envWorkflow>({ workflowTaskTimeout: TASK_TIMEOUT_MS })(ref);
}
