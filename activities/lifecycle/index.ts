import { Context } from '@temporalio/activity';
import type { Envs } from '../../envs/index.ts';
import { LIFECYCLE_STEPS, type StepName, type StepResult } from '../../envs/lifecycle.ts';

export type LifecycleActivities = { [Name in StepName]: (ref: string) => Promise<StepResult<Name>> };

const HEARTBEAT_MS = 500;

/** One activity for each step, under the step's name. */
export function createLifecycleActivities(envs: Pick<Envs, 'runStep'>): LifecycleActivities {
  async function run(name: StepName, ref: string): Promise<unknown> {
    const context = Context.current();
    const heartbeat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    return Promise.race([envs.runStep(name, ref), context.cancelled]).finally(() => clearInterval(heartbeat));
  }
  const names = Object.keys(LIFECYCLE_STEPS) as StepName[];
  return Object.fromEntries(names.map((name) => [name, (ref: string) => run(name, ref)])) as LifecycleActivities;
}
