// Ends the rollout of a run that has a task.
import type { Env } from '../../../api/env.ts';
import type { Episode } from '../../../api/episodes.ts';
import type { Admin } from '../../../envs/admin.ts';
import { headOf } from '../../../envs/progress.ts';
import { deleteEnv } from '../../../envs/removal.ts';
import { settle } from '../../../envs/settle.ts';
import { Refusal } from '../../../lib/issues.ts';
import { retrying } from '../../../lib/retry.ts';
import type { Outcome, RunRollout } from '../../../store/automations/attempts.ts';
import { findEnv } from '../../../store/envs/envs.ts';
import { hasEpisode } from '../../../store/envs/episodes.ts';
import { readTrajectory } from '../../../store/envs/logs.ts';
import { agentCalls } from '../../../tasks/calls.ts';
import { finishRollout } from '../../episodes/finish.ts';
import { SETTLE_PATIENCE_MS } from './rollouts.ts';

/**
 * `ended`: the agent had the task until it answered, crashed or ran out of time. `refused`: it could not be started, or
 * turned the task down. `cut-off`: it was not reached, or we stopped it or lost track of it.
 */
export type AgentEnd = 'ended' | 'refused' | 'cut-off';

async function agentHasCalled(admin: Admin, env: Env): Promise<boolean> {
  await settle(admin, env);
  for await (const read of readTrajectory(admin.db, env.ref, [0, (await headOf(admin.db, env)).traced]))
    if (agentCalls(read.map(([line]) => line)).length > 0) return true;
  return false;
}

/** Undefined if the agent had no fair chance. The rollout is then deleted, and leaves no episode. */
async function gradeOrDelete(admin: Admin, id: string, end: AgentEnd, answer?: string): Promise<Episode | undefined> {
  const env = await findEnv(admin.db, id);
  // A worker may have stopped after it began to finish the rollout. That grade stands.
  const wasFinished = env ? env.live.endedBy === 'finish' : await hasEpisode(admin.db, id);
  // An agent that did the work cannot get out of its grade by refusing afterwards.
  if (end === 'ended' || wasFinished || (end === 'refused' && env && (await agentHasCalled(admin, env))))
    return finishRollout(admin, id, { answer });
  if (env) await deleteEnv(admin, env);
  return undefined;
}

/** Makes the grade the result. The run's error, if it has one, stays. */
export async function withGrade(
  outcome: Outcome,
  end: AgentEnd,
  admin: Admin,
  { id, shared }: RunRollout,
  shutdown: AbortSignal,
): Promise<Outcome> {
  const episode = await retrying(() => gradeOrDelete(admin, id, end, outcome.result as string | undefined), {
    forMs: SETTLE_PATIENCE_MS,
    signal: shutdown,
    mayRetry: (error) => !(error instanceof Refusal && [404, 410].includes(error.status)),
  });
  if (!episode) return outcome;
  const { valid, problems, triggers, sites, answer, reward, checks, metrics } = episode;
  const grade = { outcome: episode.outcome ?? 'invalid', reward, checks, metrics };
  const graded = { ...outcome, result: { valid, problems, triggers, sites, shared, agentResult: answer, ...grade } };
  if (grade.outcome !== 'invalid' || outcome.status !== 'succeeded') return graded;
  const message = `the episode is invalid: \`stagecue episode show ${id}\` says why`;
  return { ...graded, status: 'failed', error: { code: 'rollout-invalid', message } };
}
