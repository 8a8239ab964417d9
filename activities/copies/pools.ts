import type { GatewayServices } from '../../envs/services.ts';
import { repeat } from '../../lib/repeat.ts';
import {
  COPIES_CHANGED,
  fillPool,
  listCopies,
  markWorkflowStarted,
  releaseOwnerless,
} from '../../store/envs/copies.ts';
import { announceReleased } from '../../upstreams/copies.ts';
import type { CopyFolders } from './folders.ts';
import type { Recipe } from './recipe.ts';

const PAUSE_MS = 1000;
const DEADLINE_MS = 2000;
/** Lets the rollout that emptied a place be answered before its successor takes the processor. */
const REFILL_AFTER_MS = 20;

export const copyWorkflowId = (id: string): string => `copy:${id}`;

export interface Pools {
  recipes(): Recipe[];
  folders: CopyFolders;
  /** Whether this worker is at work in a copy's folder. */
  isBusyWith(id: string): boolean;
}

/** Every worker fills the pools, starts a workflow for each new copy, and removes what a killed worker left on its disk. */
export function keepPools(services: GatewayServices, { recipes, folders, isBusyWith }: Pools): () => Promise<void> {
  const { db, bus, temporal, taskQueue, log } = services;

  async function startWorkflow(id: string): Promise<void> {
    const options = { workflowId: copyWorkflowId(id), workflowIdConflictPolicy: 'USE_EXISTING', taskQueue } as const;
    await temporal.withDeadline(Date.now() + DEADLINE_MS, () =>
      temporal.workflow.start('copyWorkflow', { ...options, args: [id] }),
    );
    await markWorkflowStarted(db, id);
  }

  const loop = repeat('keep the pools of copies', PAUSE_MS, log, async () => {
    for (const { pool, poolSize, max } of recipes()) await fillPool(db, pool, poolSize, max);
    const copies = await listCopies(db);
    if (copies.length > 0) announceReleased(bus, await releaseOwnerless(db));
    await Promise.all(copies.filter(({ hasWorkflow }) => !hasWorkflow).map(({ id }) => startWorkflow(id)));
  });
  // Apart from the pools, which must not stop for a folder that cannot be removed.
  const sweep = repeat('remove the folder of a copy that has ended', PAUSE_MS, log, async () => {
    // The folders first: one that is made after this has its row in the list.
    const onDisk = await folders.ids();
    if (onDisk.length === 0) return;
    // Until its row goes, another worker may be running a copy's `destroy` there.
    const known = new Set((await listCopies(db)).map(({ id }) => id));
    const removals = onDisk.filter((id) => !known.has(id) && !isBusyWith(id)).map((id) => folders.remove(id));
    await Promise.allSettled(removals);
    await Promise.all(removals);
  });
  const unsubscribe = bus.subscribe(COPIES_CHANGED, () => setTimeout(loop.hurry, REFILL_AFTER_MS));
  return async () => {
    unsubscribe();
    await Promise.all([loop.stop(), sweep.stop()]);
  };
}
