import type { Outcome, RunRollout } from '../../store/automations/attempts.ts';
import type { Problem, SettleReport } from '../../triggers/api/shapes.ts';
import { formatWallTime } from '../../triggers/time/instants.ts';
import { retrying } from '../envs/retry.ts';

export interface Rollout {
  id: string;
  url: string;
  sites: Record<string, string>;
  shared?: string[];
}

export interface RunEnvs {
  exists(envId: string): Promise<boolean>;
  createRollout(envId: string, idempotencyKey: string): Promise<Rollout>;
  reset(rolloutId: string): Promise<unknown>;
  settle(rolloutId: string): Promise<SettleReport>;
}

const SETTLE_PATIENCE_MS = 30_000;

/** A site may list a collection that nothing changed, with empty lists. */
const isChange = (diff: unknown): boolean =>
  Array.isArray(diff) ? diff.length > 0 : typeof diff !== 'object' || Object.values(diff ?? {}).some(isChange);

const sharedChanges = (sites: SettleReport['sites'], shared: string[]): Problem[] =>
  shared
    .filter((name) => isChange(sites[name]?.state_diff ?? null))
    .map((name) => ({
      kind: 'site_shared',
      trigger_id: null,
      detail: `${name} is shared with other envs, so its changes may not be this run's`,
      count: 1,
      first_at: formatWallTime(Date.now()),
    }));

/** Makes the settle report the result. A run whose rollout is not valid never passes for a good one. */
export async function withReport(
  outcome: Outcome,
  envs: RunEnvs,
  { id, shared }: RunRollout,
  shutdown: AbortSignal,
): Promise<Outcome> {
  try {
    const settle = () => envs.settle(id);
    const { triggers, sites, ...report } = await retrying(settle, {
      forMs: SETTLE_PATIENCE_MS,
      signal: shutdown,
    });
    const doubts = sharedChanges(sites, shared);
    const valid = report.valid && doubts.length === 0;
    const agentResult = (outcome.result as string | undefined) ?? null;
    const result = { valid, problems: [...report.problems, ...doubts], triggers, sites, shared, agentResult };
    if (valid || outcome.error) return { ...outcome, result };
    const message = "the rollout is not valid: see the result's problems";
    return { ...outcome, result, status: 'failed', error: { code: 'rollout-invalid', message } };
  } catch (error) {
    const message = `could not settle the rollout: ${(error as Error).message}`;
    return { ...outcome, status: 'failed', error: outcome.error ?? { code: 'rollout-failed', message } };
  }
}
