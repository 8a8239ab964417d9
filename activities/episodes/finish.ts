import type { Env, Live } from '../../api/env.ts';
import type { Episode } from '../../api/episodes.ts';
import type { Admin } from '../../envs/admin.ts';
import { announce } from '../../envs/change.ts';
import { keepEpisode } from '../../envs/episodes.ts';
import { deleteEnv } from '../../envs/removal.ts';
import { withResetLock } from '../../envs/reset.ts';
import { settle } from '../../envs/settle.ts';
import { Refusal } from '../../lib/issues.ts';
import { changeEnv, findEnv, unknownEnv } from '../../store/envs/envs.ts';
import { hasEpisode, readEpisode, stopCountingDowntime } from '../../store/envs/episodes.ts';
import { readStart, saveAnswer } from '../../store/envs/tasks.ts';
import { gradeRollout } from './grading.ts';

interface Asked {
  by: NonNullable<Live['endedBy']>;
  answer?: string;
  timeoutSeconds?: number;
}

/** One commit stops the agent and stores its answer, so whoever completes the ending has all that it needs. */
async function close(admin: Admin, env: Env, { by, answer }: Asked): Promise<Env> {
  const changed = await changeEnv(admin.db, env, async ({ live, ref }, tx) => {
    if (live.endedBy) return {};
    if (answer !== undefined) await saveAnswer(tx, ref, answer);
    await stopCountingDowntime(tx, ref);
    return { live: { ...live, endedBy: by } };
  });
  await announce(admin, changed);
  return changed.env;
}

/**
 * Closes a rollout, and only then settles it, so that no write lands after its report. Each step is safe to repeat, and
 * a sweeper completes an ending that was cut off.
 */
export async function endRollout(admin: Admin, { ref }: Env, asked: Asked): Promise<void> {
  const { db } = admin;
  const ended = await withResetLock(admin, ref, async (current) => {
    if (!current || (await hasEpisode(db, current.id))) return current;
    const env = await close(admin, current, asked);
    const by = env.live.endedBy as Asked['by'];
    const [start, report] = await Promise.all([readStart(db, ref), settle(admin, env, asked.timeoutSeconds)]);
    // Nobody said that an expired rollout's agent had done, and a harness that crashed is not its failure.
    const grade = by === 'finish' ? await gradeRollout(admin, env, start, report) : undefined;
    await keepEpisode(admin, env, { by, start, report, grade });
    return env;
  });
  if (ended) await deleteEnv(admin, ended);
}

export async function finishRollout(admin: Admin, id: string, asked: Omit<Asked, 'by'>): Promise<Episode> {
  const env = await findEnv(admin.db, id);
  if (env && !env.setup.rollout)
    throw new Refusal(`'${id}' is an env, and only a rollout can be finished; settle it instead`, { status: 409 });
  if (env) await endRollout(admin, env, { ...asked, by: 'finish' });
  const episode = await readEpisode(admin.db, id);
  if (!episode) throw unknownEnv(id);
  if (episode.ended_by === 'expiry')
    throw new Refusal(`the rollout '${id}' had expired; its episode is kept, and is not graded`, { status: 410 });
  return episode;
}
