// Resets and deletions begin inline. One that fails or is cut off is handed to a workflow, which finishes it.

import type { Env } from '../api/env.ts';
import { markHandedOver, readUnfinishedDeletions } from '../store/envs/envs.ts';
import { isLocked } from '../store/envs/locks.ts';
import { LIFECYCLE_WORKFLOWS } from './lifecycle-messages.ts';
import type { GatewayServices } from './services.ts';

const DEADLINE_MS = 2000;

async function start(
  { temporal, taskQueue }: GatewayServices,
  kind: keyof typeof LIFECYCLE_WORKFLOWS,
  ref: string,
): Promise<void> {
  await temporal.withDeadline(Date.now() + DEADLINE_MS, () =>
    temporal.workflow.start(LIFECYCLE_WORKFLOWS[kind], {
      workflowId: `${kind}:${ref}`,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue,
      args: [ref],
      staticSummary: `Finish the ${kind} of env ${ref.split('.')[0]}`,
    }),
  );
}

export async function handOverDeletion(services: GatewayServices, ref: string): Promise<void> {
  await start(services, 'delete', ref);
  await markHandedOver(services.db, ref);
}

/** The rows say what is unfinished, since a process may die, or Temporal be down, before a workflow is started. */
export async function handOverUnfinished(services: GatewayServices, served: { env: Env }[]): Promise<void> {
  for (const { env } of served) {
    if (env.live.resetting && !(await isLocked(services.db, env.ref, 'reset'))) await start(services, 'reset', env.ref);
  }
  for (const ref of await readUnfinishedDeletions(services.db)) await handOverDeletion(services, ref);
}
