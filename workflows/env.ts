import { makeContinueAsNewFunc, setDefaultSignalHandler, setHandler } from '@temporalio/workflow';
import { type Appended, releaseQuery, TASK_TIMEOUT_MS } from '../envs/workflow-messages.ts';
import { EnvDriver } from './env-driver.ts';

/** One for each env. It ends when the env is deleted. `recent` is the last firings of the run before this one. */
export async function envWorkflow(ref: string, recent: string[] = []): Promise<void> {
  const driver = new EnvDriver(ref, recent);
  // Every signal says that the journal has grown. Its name is only for people.
  setDefaultSignalHandler((_, appended) => driver.hear(appended as Appended));
  setHandler(releaseQuery, () => ({ ...driver.release, isEnding: driver.isLong }));

  if ((await driver.run()) === 'history is long')
    await makeContinueAsNewFunc<typeof envWorkflow>({ workflowTaskTimeout: TASK_TIMEOUT_MS })(ref, driver.recent);
}
