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
    const options = { workflowId: `copy:${id}`, workflowIdConflictPolicy: 'USE_EXISTING', taskQueue } as const;
    await temporal.withDeadline(Date.now() + DEADLINE_MS, () =>
      temporal.workflow.start('copyWorkflow', { ...options, args: [id] }),
    );
    await markWorkflowStarted(db, id);
  }

  const loop = repeat('keep the pools of copies', PAUSE_MS, log, async () => {
    for (const { pool, poolSize, max } of recipes()) await fillPool(db, pool, poolSize, max);
    // The folders first: one that is made after this has its row in the list.
    const onDisk = await folders.ids();
    const copies = await listCopies(db);
    const living = new Set(copies.filter(({ hasEnded }) => !hasEnded).map(({ id }) => id));
    for (const id of onDisk) if (!living.has(id) && !isBusyWith(id)) await folders.remove(id);
    if (copies.length > 0) announceReleased(bus, await releaseOwnerless(db));
    await Promise.all(copies.filter(({ hasWorkflow }) => !hasWorkflow).map(({ id }) => startWorkflow(id)));
  });
  const unsubscribe = bus.subscribe(COPIES_CHANGED, () => setTimeout(loop.hurry, REFILL_AFTER_MS));
  return () => {
    unsubscribe();
    return loop.stop();
  };
}
