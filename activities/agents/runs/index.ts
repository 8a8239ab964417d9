import { Counter, type Registry } from 'prom-client';
import { repeatedLocalTime } from '../../../api/automations/cron.ts';
import type { Receivers } from '../../../api/automations/receivers.ts';
import { readAutomations } from '../../../store/automations/automations.ts';
import { acceptRuns, newRun } from '../../../store/automations/queue.ts';
import { cancelRun } from '../../../store/automations/runs.ts';
import { announceRun, QUEUE_TOPIC } from '../../../store/automations/topics.ts';
import { type Performer, performRun } from './perform.ts';
import { postResult } from './post.ts';

export interface RunActivities {
  performRun(runId: string): Promise<string>;
  cancelRun(automationId: string, runId: string): Promise<void>;
  postResult(postId: string): Promise<void>;
  queueScheduledRun(automationId: string, key: string, dueMs?: number): Promise<void>;
}

interface RunOptions extends Omit<Performer, 'finished'> {
  metrics: Registry;
  receivers?(): Receivers;
}

export function createRunActivities(options: RunOptions): RunActivities {
  const { db, bus, metrics } = options;
  const finished = new Counter({
    name: 'stagecue_runs_finished_total',
    help: 'Runs that this worker finished, by status or error code.',
    labelNames: ['outcome'],
    registers: [metrics],
  });
  return {
    performRun: (runId) => performRun({ ...options, finished }, runId),
    async cancelRun(automationId, id) {
      await cancelRun(db, automationId, id);
      announceRun(bus, { id, automationId });
    },
    postResult: (id) => postResult(db, options.receivers?.() ?? {}, id),
    async queueScheduledRun(automationId, tickKey, dueMs) {
      for (;;) {
        const [automation] = await readAutomations(db, [automationId]);
        if (automation?.trigger.type !== 'schedule' || automation.paused) return;
        const { cron, timezone } = automation.trigger;
        // Temporal may tick at both readings of a time that the clocks repeat.
        const key = (dueMs && repeatedLocalTime(cron, timezone, dueMs)) || tickKey;
        const [acceptance] = await acceptRuns(db, automation, [newRun(automationId, key, { cause: 'schedule' })]);
        if (acceptance?.outcome !== 'stale') return bus.publish(QUEUE_TOPIC, automationId);
      }
    },
  };
}
