// Resets and deletions begin inline. One that fails or is cut off is handed to a workflow, which finishes it.

import type { Env } from '../api/env.ts';
import { readUnfinishedDeletions } from '../store/envs/envs.ts';
import { isLocked } from '../store/envs/locks.ts';
import type { GatewayServices } from './services.ts';

const DEADLINE_MS = 2000;

/** The workflow takes the env's ref, which is all that its history holds of the env. */
export async function handOver(
  { temporal, taskQueue }: GatewayServices,
  kind: 'reset' | 'delete',
  ref: string,
): Promise<void> {
  await temporal.withDeadline(Date.now() + DEADLINE_MS, () =>
    temporal.workflow.start(`${kind}EnvWorkflow`, {
      workflowId: `${kind}:${ref}`,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue,
      args: [ref],
    }),
  );
}

/** The rows say what is unfinished, since a process may die, or Temporal be down, before a workflow is started. */
export async function handOverUnfinished(services: GatewayServices, served: { env: Env }[]): Promise<void> {
  for (const { env } of served) {
    if (env.live.resetting && !(await isLocked(services.db, env.ref, 'reset')))
      await handOver(services, 'reset', env.ref);
  }
  for (const ref of await readUnfinishedDeletions(services.db)) await handOver(services, 'delete', ref);
}
