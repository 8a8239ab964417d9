import type { Bus } from '../bus.ts';

/** An automation, whose id is the message, may have a run that can start. */
export const QUEUE_TOPIC = 'automation-queue';

/** The run finished, or was asked to stop. */
export const runTopic = (runId: string): string => `run:${runId}`;

export function announceRun(bus: Bus, run: { id: string; automationId: string }): void {
  bus.publish(QUEUE_TOPIC, run.automationId);
  bus.publish(runTopic(run.id));
}
