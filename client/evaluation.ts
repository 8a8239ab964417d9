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

export async function waitForEvaluation(
  transport: Transport,
  id: string,
  { timeoutSeconds = Number.POSITIVE_INFINITY, onProgress, onOutage, ...options }: EvaluationWaitOptions = {},
): Promise<EvaluationResults> {
  const deadline = Date.now() + timeoutSeconds * 1000;
  for (let isFirst = true; ; isFirst = false) {
    try {
      const { evaluation } = await transport.call('getEvaluation', { ...options, id });
      onProgress?.(evaluation);
      if (evaluation.finishedAt || Date.now() >= deadline)
        return await transport.call('evaluationResults', { ...options, id });
    } catch (error) {
      // Silence from the very start is more likely a wrong address than an outage.
      if (!isOutage(error) || isFirst || Date.now() >= deadline) throw error;
      onOutage?.(error);
    }
    await sleep(PAUSE_MS, undefined, { signal: options.signal });
  }
}
