import { setTimeout as sleep } from 'node:timers/promises';
import type { Evaluation, EvaluationResults } from '../api/evaluations.ts';
import type { WaitOptions } from './automation.ts';
import { isOutage, type StagecueError } from './errors.ts';
import type { Transport } from './transport.ts';

export interface EvaluationWaitOptions extends WaitOptions {
  /** Called after each read. */
  onProgress?(evaluation: Evaluation): void;
  /** Called after each read that an outage stopped. */
  onOutage?(error: StagecueError): void;
}

const PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 10_000;
/** A large evaluation is slow to count, and its runs need the database more than its progress does. */
const PAUSE_PER_READ = 5;

export async function waitForEvaluation(
  transport: Transport,
  id: string,
  { timeoutSeconds = Number.POSITIVE_INFINITY, onProgress, onOutage, ...options }: EvaluationWaitOptions = {},
): Promise<EvaluationResults> {
  const deadline = Date.now() + timeoutSeconds * 1000;
  for (let isFirst = true; ; isFirst = false) {
    let pause = PAUSE_MS;
    try {
      const askedAt = Date.now();
      const { evaluation } = await transport.call('getEvaluation', { ...options, id });
      pause = Math.max(pause, Math.min((Date.now() - askedAt) * PAUSE_PER_READ, LONGEST_PAUSE_MS));
      onProgress?.(evaluation);
      if (evaluation.finishedAt || Date.now() >= deadline)
        return await transport.call('evaluationResults', { ...options, id });
    } catch (error) {
      // Silence from the very start is more likely a wrong address than an outage.
      if (!isOutage(error) || isFirst || Date.now() >= deadline) throw error;
      onOutage?.(error);
    }
    await sleep(Math.max(Math.min(pause, deadline - Date.now()), 0), undefined, { signal: options.signal });
  }
}
