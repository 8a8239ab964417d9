import type { Logger } from 'pino';
import { Counter, type Registry } from 'prom-client';
import type { Agents } from '../../../api/automations/agents.ts';
import { repeatedLocalTime } from '../../../api/automations/cron.ts';
import { readAutomations } from '../../../store/automations/automations.ts';
import { acceptRuns, newRun } from '../../../store/automations/queue.ts';
import { cancelRun } from '../../../store/automations/runs.ts';
import { announceRun, QUEUE_TOPIC } from '../../../store/automations/topics.ts';
import type { Bus } from '../../../store/bus.ts';
import type { Database } from '../../../store/database.ts';
import type { Backstage } from '../sandbox/backstage.ts';
import { type Performer, performRun } from './perform.ts';
import type { RunEnvs } from './rollouts.ts';

export type { RunEnvs } from './rollouts.ts';

export interface RunActivityOptions {
  db: Database;
  bus: Bus;
  log: Logger;
  metrics: Registry;
  agents(): Agents;
  envs: RunEnvs;
  /** Asked at the start of each sandboxed agent. */
  backstage(): Promise<Backstage>;
}

export interface RunActivities {
  performRun(runId: string): Promise<string>;
  cancelRun(automationId: string, runId: string): Promise<void>;
  queueScheduledRun(automationId: string, key: string, dueMs?: number): Promise<void>;
}

export function createRunActivities(options: RunActivityOptions): RunActivities {
  const { db, bus, log, metrics, agents, envs, backstage } = options;
  const finished = new Counter({
    name: 'stagecue_runs_finished_total',
    help: 'Runs that this worker finished, by status or error code.',
    labelNames: ['outcome'],
    registers: [metrics],
  });
  const performer: Performer = {
    db,
    bus,
    log,
    agents,
    envs,
    backstage,
    count: ({ status, error }) => finished.inc({ outcome: error?.code ?? status }),
  };
  return {
    performRun: (runId) => performRun(performer, runId),
    async cancelRun(automationId, id) {
      await cancelRun(db, automationId, id);
      announceRun(bus, { id, automationId });
    },
    async queueScheduledRun(automationId, tickKey, dueMs) {
      for (;;) {
        const [automation] = await readAutomations(db, [automationId]);
        if (automation?.trigger.type !== 'schedule' || automation.paused) return;
        const { cron, timezone } = automation.trigger;
        // Temporal may tick at both readings of a time that the clocks repeat.
        const key = (dueMs && repeatedLocalTime(cron, timezone, dueMs)) || tickKey;
        const [acceptance] = await acceptRuns(db, automation, [newRun(automationId, key, { cause: 'schedule' })]);
        if (acceptance !== 'stale') return bus.publish(QUEUE_TOPIC, automationId);
      }
    },
  };
}
