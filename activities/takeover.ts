// Long activities heartbeat rarely, so Temporal is slow to miss a dead worker. Every worker watches the leases in its
// place, and has Temporal retry at once. A needless retry does no harm: it waits for the worker that has the lease.
import { ApplicationFailure } from '@temporalio/common';
import { envWorkflowId } from '../api/env.ts';
import type { GatewayServices } from '../envs/services.ts';
import { causeOf } from '../lib/cause.ts';
import { type Repeating, repeat } from '../lib/repeat.ts';
import { workflowIdOf } from '../store/automations/ids.ts';
import { readUnattended, type Unattended } from '../store/unattended.ts';
import { copyWorkflowId } from './copies/pools.ts';

type Services = Pick<GatewayServices, 'db' | 'temporal' | 'log'>;

const SWEEP_MS = 500;
const DEADLINE_MS = 3000;
const AT_ONCE = 200;
const STARTED = 2;

/**
 * How many sweeps in a row must find the activity's work unattended. After an outage of Postgres every lease has run
 * out, and a worker that lives needs that long to renew its own.
 */
const SWEEPS = { continueAction: 2, performRun: 7, runCopy: 7 };
type Leased = keyof typeof SWEEPS;

const workflowsOf = ({ envs, runs, copies }: Unattended): (readonly [string, Leased])[] => [
  ...envs.map((ref) => [envWorkflowId(ref), 'continueAction'] as const),
  ...runs.map(({ automationId, keyHash }) => [workflowIdOf(automationId, keyHash), 'performRun'] as const),
  ...copies.map((id) => [copyWorkflowId(id), 'runCopy'] as const),
];

function retryNow({ temporal }: Services, workflowId: string, activity: Leased): Promise<void> {
  return temporal.withDeadline(Date.now() + DEADLINE_MS, async () => {
    const { raw, runId } = await temporal.workflow.getHandle(workflowId).describe();
    const failure = ApplicationFailure.create({ message: 'no worker holds its lease', nextRetryDelay: 1 });
    for (const { activityId, activityType, state } of raw.pendingActivities ?? []) {
      if (activityId && activityType?.name === activity && state === STARTED)
        await temporal.activity.fail({ workflowId, runId, activityId }, failure);
    }
  });
}

export function watchLeases(services: Services): Repeating {
  const { db, log } = services;
  let sweepsByWorkflow = new Map<string, number>();
  let underWay = 0;
  const sweep = async (): Promise<void> => {
    const before = sweepsByWorkflow;
    sweepsByWorkflow = new Map();
    for (const [workflowId, activity] of workflowsOf(await readUnattended(db))) {
      const sweeps = (before.get(workflowId) ?? 0) + 1;
      if (sweeps < SWEEPS[activity] || underWay >= AT_ONCE) {
        sweepsByWorkflow.set(workflowId, sweeps);
        continue;
      }
      underWay++;
      retryNow(services, workflowId, activity)
        .catch((error) => log.debug({ workflowId }, `Its activity was not retried: ${causeOf(error)}`))
        .finally(() => underWay--);
    }
  };
  return repeat('watch the leases of other workers', SWEEP_MS, log, sweep, { level: 'debug' });
}
