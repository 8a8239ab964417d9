import type { GatewayServices } from '../envs/services.ts';
import { batched } from '../lib/batches.ts';
import { workflowIdOf } from '../store/automations/ids.ts';
import { takeDuePosts } from '../store/automations/posts.ts';
import {
  type Acceptance,
  acceptRuns,
  automationsWithFreeSlots,
  type ClaimedRun,
  claimRuns,
  type NewRun,
  takeUnheldRuns,
} from '../store/automations/queue.ts';
import { POST_WORKFLOW, RUN_WORKFLOW, type RunRef } from '../workflows/run-messages.ts';

type Target = { id: string; version: number };

export interface Dispatcher {
  /** Resolves once the run is committed. It does not wait for Temporal. */
  accept(automation: Target, run: NewRun): Promise<Acceptance>;
  /** Starts the automation's waiting runs, as far as its limits allow. */
  wake(automationId: string): void;
  /** Catches up on whatever a crash, an outage or a lost message left undone. */
  sweep(): Promise<void>;
}

const START_DEADLINE_MS = 3000;

export function createDispatcher({ db, temporal, taskQueue, log }: Omit<GatewayServices, 'world'>): Dispatcher {
  let temporalIsDown = false;

  async function start(type: string, workflowId: string, input: RunRef | string): Promise<void> {
    try {
      await temporal.withDeadline(Date.now() + START_DEADLINE_MS, () =>
        temporal.workflow.start(type, {
          workflowId,
          workflowIdConflictPolicy: 'USE_EXISTING',
          taskQueue,
          args: [input],
        }),
      );
      temporalIsDown = false;
    } catch (error) {
      if (!temporalIsDown) log.warn(`Runs wait for Temporal: ${(error as Error).message}`);
      temporalIsDown = true;
    }
  }

  const startWorkflow = ({ automationId, runId, keyHash }: ClaimedRun): Promise<void> =>
    start(RUN_WORKFLOW, workflowIdOf(automationId, keyHash), { automationId, runId });

  const startWaiting = batched<string, void>(async ([automationId]) => {
    for (const run of await claimRuns(db, automationId)) void startWorkflow(run);
    return [];
  });
  // The sweep reports an outage, and comes back for these runs.
  const wake = (automationId: string): void => void startWaiting(automationId, automationId).catch(() => {});

  const commit = batched<{ automation: Target; run: NewRun }, Acceptance>(
    async (calls) => {
      const [{ automation }] = calls;
      const runs = calls.map(({ run }) => run);
      const outcomes = await acceptRuns(db, automation, runs);
      if (outcomes.some(({ outcome }) => outcome === 'queued')) wake(automation.id);
      return outcomes;
    },
    ({ run }) => run.payload?.length ?? 0,
  );

  return {
    wake,
    accept: (automation, run) => commit({ automation, run }, `${automation.id} ${automation.version}`),
    async sweep() {
      for (const id of await automationsWithFreeSlots(db)) wake(id);
      for (const run of await takeUnheldRuns(db)) void startWorkflow(run);
      for (const id of await takeDuePosts(db)) void start(POST_WORKFLOW, `post-${id}`, id);
    },
  };
}
