// Gathers what a grade depends on. The rules are in tasks/.

import type { Env } from '../../api/env.ts';
import type { SettleReport, TrajectoryLine } from '../../api/shapes.ts';
import { isSpoiledByAgent } from '../../api/verdicts.ts';
import type { Admin } from '../../envs/admin.ts';
import type { Ending } from '../../envs/episodes.ts';
import { requireEnv } from '../../envs/index.ts';
import { headOf } from '../../envs/progress.ts';
import { causeOf } from '../../lib/cause.ts';
import { readTrajectory } from '../../store/envs/logs.ts';
import type { Expectation } from '../../tasks/expectations.ts';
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

type TaskStart = Ending['start'] & { task: Task };

/** In a second rollout, which starts as `env` did. */
async function beside<T>(admin: Admin, env: Env, start: TaskStart, work: (rollout: Env) => Promise<T>): Promise<T> {
  const { parent, role } = env.setup.rollout ?? {};
  const from = await requireEnv(admin, parent as string);
  return withScratchRollout(admin, from, { ...start, passesCopyLimit: true }, role, work);
}

/** Played anew for each grade, since the env's data may have been loaded anew. Rejects if that play went wrong. */
const endStateOfSolution = (admin: Admin, env: Env, start: TaskStart): Promise<Evidence['solutionSites']> =>
  beside(admin, env, start, async (rollout) => {
    const { report, refused } = await playSteps(admin, rollout, start.task.solution ?? []);
    const faults = [...refused, ...report.problems.map(({ kind, detail }) => `${kind}: ${detail}`)];
    if (faults.length > 0) throw new Error(faults.join('; '));
    return report.sites;
  });

const needs = ({ expect }: Task, key: string): boolean => expect.some((each) => key in each);

/** Gives what the pure rules read of a run, and the function that runs a `check` or a `command` on it. */
async function gather(admin: Admin, env: Env, { task, answer, labels, folder }: TaskStart, settled: SettleReport) {
  const read = needs(task, 'call') || needs(task, 'command') ? await wholeTrajectory(admin, env) : [];
  const detail = `the trajectory is over ${MAX_GRADED_BYTES} bytes, and so could not be graded`;
  const tooLarge = read ? [] : [problemOf({ kind: 'body_too_large', detail }, null, Date.now())];
  const [report, trajectory] = [{ ...settled, problems: [...settled.problems, ...tooLarge] }, read ?? []];
  const { prompt, params } = task;
  const episode = { id: env.id, task: env.setup.rollout?.task, prompt, params, labels, answer, ...report, trajectory };
  async function ask(each: Expectation): Promise<Asked | undefined> {
    if ('check' in each) return askCheck(admin, env, each.check);
    return 'command' in each ? askCommand(each.command, folder, episode) : undefined;
  }
  return { report, trajectory, ask };
}

const isBroken = (asked?: Asked): asked is { broken: string } => asked !== undefined && 'broken' in asked;

/** Whether a grader works on a run that is not the agent's. */
const worksOnSolution = (admin: Admin, env: Env, start: TaskStart, grader: Expectation): Promise<boolean> =>
  beside(admin, env, start, async (rollout) => {
    const isApart = rollout.setup.rollout?.shared.length === 0;
    const { report, answer } = await playSteps(admin, rollout, (isApart && start.task.solution) || []);
    const { ask } = await gather(admin, rollout, { ...start, answer }, report);
    return report.valid && !isBroken(await ask(grader));
  }).catch(() => false);

export async function gradeTask(
  admin: Admin,
  env: Env,
  start: TaskStart,
  settled: SettleReport,
  solutionSites?: Evidence['solutionSites'],
): Promise<Grade> {
  const { task, answer, hasOwnAddresses } = start;
  const { report, trajectory, ask } = await gather(admin, env, start, settled);

  /** If breaking a grader got a run dropped, an agent that is failing would learn to break it. */
  async function askWithBlame(each: Expectation): Promise<Asked | undefined> {
    const first = await ask(each);
    const decides = report.valid && each.metric === undefined;
    if (!isBroken(first) || !decides || hasOwnAddresses || !(await worksOnSolution(admin, env, start, each)))
      return first;
    const again = await ask(each);
    return isBroken(again) ? { holds: false, found: `only this run breaks it: ${again.broken}` } : again;
  }

  const asked: Record<number, Asked> = {};
  for (const [index, each] of task.expect.entries()) {
    const result = await askWithBlame(each);
    if (result) asked[index] = result;
    if (!('same_as_solution' in each) || !report.valid) continue;
    try {
      solutionSites ??= await endStateOfSolution(admin, env, start);
    } catch (error) {
      asked[index] = { broken: `the solution could not be played: ${causeOf(error)}` };
    }
  }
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
  const isAgents = isSpoiledByAgent(report);
  return { outcome: isAgents ? 'fail' : 'invalid', reward: isAgents ? 0 : null, checks: [], metrics: {} };
}
