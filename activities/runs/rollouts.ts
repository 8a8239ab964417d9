import type { Outcome } from '../../store/automations/attempts.ts';
import { retrying } from '../envs/retry.ts';

export interface Rollout {
  id: string;
  url: string;
  sites: Record<string, string>;
}

export interface RunEnvs {
  exists(envId: string): Promise<boolean>;
  createRollout(envId: string, idempotencyKey: string): Promise<Rollout>;
  settle(rolloutId: string): Promise<{ valid: boolean; problems: unknown; triggers: unknown; sites: unknown }>;
}

const SETTLE_PATIENCE_MS = 30_000;

/** Makes the settle report the result. A run whose rollout is not valid never passes for a good one. */
export async function withReport(
  outcome: Outcome,
  envs: RunEnvs,
  rolloutId: string,
  shutdown: AbortSignal,
): Promise<Outcome> {
  try {
    const settle = () => envs.settle(rolloutId);
    const { valid, problems, triggers, sites } = await retrying(settle, {
      forMs: SETTLE_PATIENCE_MS,
      signal: shutdown,
    });
    const result = { valid, problems, triggers, sites, agentResult: (outcome.result as string | undefined) ?? null };
    if (valid || outcome.error) return { ...outcome, result };
    const message = "the rollout is not valid: see the result's problems";
    return { ...outcome, result, status: 'failed', error: { code: 'rollout-invalid', message } };
  } catch (error) {
    const message = `could not settle the rollout: ${(error as Error).message}`;
    return { ...outcome, status: 'failed', error: outcome.error ?? { code: 'rollout-failed', message } };
  }
}
