import type { RolloutRequest } from '../../../api/env-document.ts';
import type { NewRollout } from '../../../api/shapes.ts';
import type { Envs } from '../../../envs/index.ts';
import { retrying } from '../../../lib/retry.ts';
import type { HeldRun, Outcome, RunRollout } from '../../../store/automations/attempts.ts';
import type { Agent } from '../agent.ts';

export type Rollout = Pick<NewRollout, 'id' | 'url' | 'sites' | 'domains' | 'proxy' | 'shared' | 'prompt'>;
export type RunEnvs = Pick<Envs, 'exists' | 'createRollout' | 'reset' | 'settle' | 'admin'>;

export const SETTLE_PATIENCE_MS = 30_000;
const SPARE_TTL_SECONDS = 3600;

/** The rollout of a task outlasts its agent, so that one that sits idle until its timeout is still graded. */
export function rolloutRequestOf(
  { id, automationId, task, evaluation }: HeldRun,
  agent: Agent,
): RolloutRequest | undefined {
  if (task === null) return undefined;
  const labels: Record<string, string> = evaluation
    ? { evaluation: automationId, attempt: String(evaluation.attempt), retry: String(evaluation.retried) }
    : { automation: automationId };
  return { task, labels: { ...labels, run: id }, ttl: agent.timeoutSeconds + SPARE_TTL_SECONDS };
}

/** Makes the settle report the result. A run whose rollout is not valid never passes for a good one. */
export async function withReport(
  outcome: Outcome,
  envs: RunEnvs,
  { id, shared }: RunRollout,
  shutdown: AbortSignal,
): Promise<Outcome> {
  try {
    const settle = () => envs.settle(id);
    const { valid, problems, triggers, sites } = await retrying(settle, {
      forMs: SETTLE_PATIENCE_MS,
      signal: shutdown,
    });
    const agentResult = (outcome.result as string | undefined) ?? null;
    const result = { valid, problems, triggers, sites, shared, agentResult };
    if (valid || outcome.error) return { ...outcome, result };
    const message = "the rollout is not valid: see the result's problems";
    return { ...outcome, result, status: 'failed', error: { code: 'rollout-invalid', message } };
  } catch (error) {
    const message = `could not settle the rollout: ${(error as Error).message}`;
    return { ...outcome, status: 'failed', error: outcome.error ?? { code: 'rollout-failed', message } };
  }
}
