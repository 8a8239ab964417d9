// Gathers what a grade depends on. The rules are in tasks/.
import type { Env } from '../../api/env.ts';
import type { SettleReport, TrajectoryLine } from '../../api/shapes.ts';
import type { Admin } from '../../envs/admin.ts';
import type { Ending } from '../../envs/episodes.ts';
import { requireEnv } from '../../envs/index.ts';
import { headOf } from '../../envs/progress.ts';
import { readTrajectory } from '../../store/envs/logs.ts';
import { type Asked, type Evidence, type Grade, grade } from '../../tasks/grade.ts';
import type { Task } from '../../tasks/schema.ts';
import { problemOf } from '../../triggers/problems.ts';
import { askCheck, askCommand } from './graders.ts';
import { playSteps, withScratchRollout } from './play.ts';

/** A trajectory is graded in memory, and the agent decides its size. */
const MAX_GRADED_BYTES = 64 * 1024 * 1024;

/** Undefined if it is too large. */
async function wholeTrajectory({ db }: Admin, env: Env): Promise<TrajectoryLine[] | undefined> {
  const lines: TrajectoryLine[] = [];
  let size = 0;
  for await (const read of readTrajectory(db, env.ref, [0, (await headOf(db, env)).traced])) {
    for (const [line, bytes] of read) {
      size += bytes;
      lines.push(line);
    }
    if (size > MAX_GRADED_BYTES) return undefined;
  }
  return lines;
}

/** Played anew for each grade, since the env's data may have been loaded anew. Undefined if that play went wrong. */
async function endStateOfSolution(admin: Admin, env: Env, start: Ending['start']) {
  const { parent, role } = env.setup.rollout ?? {};
  return withScratchRollout(admin, await requireEnv(admin, parent as string), start, role, async (rollout) => {
    const { report, refused } = await playSteps(admin, rollout, start.task?.solution ?? []);
    return report.valid && refused.length === 0 ? report.sites : undefined;
  });
}

export async function gradeTask(
  admin: Admin,
  env: Env,
  start: Ending['start'] & { task: Task },
  settled: SettleReport,
  solutionSites?: Evidence['solutionSites'],
): Promise<Grade> {
  const { task, answer, labels, folder } = start;
  const needs = (key: string): boolean => task.expect.some((each) => key in each);
  const read = needs('call') || needs('command') ? await wholeTrajectory(admin, env) : [];
  const detail = `the trajectory is over ${MAX_GRADED_BYTES} bytes, and so could not be graded`;
  const tooLarge = read ? [] : [problemOf({ kind: 'body_too_large', detail }, null, Date.now())];
  const [report, trajectory] = [{ ...settled, problems: [...settled.problems, ...tooLarge] }, read ?? []];

  const asked: Record<number, Asked> = {};
  const { prompt, params } = task;
  const episode = { id: env.id, task: env.setup.rollout?.task, prompt, params, labels, answer, ...report, trajectory };
  for (const [index, each] of task.expect.entries()) {
    if ('check' in each) asked[index] = await askCheck(admin, env, each.check);
    if ('command' in each) asked[index] = await askCommand(each.command, folder, episode);
  }
  if (needs('same_as_solution') && report.valid)
    solutionSites ??= await endStateOfSolution(admin, env, start).catch(() => undefined);
  return grade(task, { report, trajectory, answer, asked, solutionSites });
}

/** With no task there is nothing to pass, but a problem still decides. */
export async function gradeRollout(
  admin: Admin,
  env: Env,
  { task, ...start }: Ending['start'],
  report: SettleReport,
): Promise<Ending['grade']> {
  if (task) return gradeTask(admin, env, { ...start, task }, report);
  if (report.valid) return undefined;
  const isAgents = report.problems.some(({ cause }) => cause === 'agent');
  return { outcome: isAgents ? 'fail' : 'invalid', reward: isAgents ? 0 : null, checks: [], metrics: {} };
}
