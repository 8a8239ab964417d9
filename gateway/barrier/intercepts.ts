import { setTimeout as sleep } from 'node:timers/promises';
import type { Intercept } from '../../triggers/schema/trigger.ts';

/** Waits out the intercepts' latencies, and gives the first one that answers or drops. */
export async function applyLatency(intercepts: Intercept[]): Promise<Intercept | undefined> {
  const latency = intercepts.reduce((sum, { latency_ms = 0 }) => sum + latency_ms, 0);
  if (latency > 0) await sleep(latency);
  return intercepts.find(({ status, error, drop }) => status ?? error ?? drop);
}
