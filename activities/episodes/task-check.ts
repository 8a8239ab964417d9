// Tests a task by playing it: its solution, nothing at all, and the solution with one write left out or repeated.
import { isDeepStrictEqual } from 'node:util';
import type { Env } from '../../api/env.ts';
import type { TaskCheck } from '../../api/episodes.ts';
import { recordChanges } from '../../api/record-changes.ts';
import type { Admin } from '../../envs/admin.ts';
import { startFor } from '../../envs/starts.ts';
import { Refusal } from '../../lib/issues.ts';
import type { Start } from '../../store/envs/tasks.ts';
import { netChanges } from '../../tasks/end-state.ts';
import type { Grade } from '../../tasks/grade.ts';
import type { SolutionStep, Task } from '../../tasks/schema.ts';
import { isRead } from '../../upstreams/browser.ts';
import { gradeTask } from './grading.ts';
import { type CallStep, type Played, playSteps, stepLabel, withScratchRollout } from './play.ts';

type Play = (steps: SolutionStep[], solved?: Played) => Promise<Played & Grade>;

const whyNot = ({ checks }: Grade): string =>
  checks
    .filter(({ holds }) => !holds)
    .map(({ wanted, found, nearest }) => `wanted ${wanted}, found ${found}${nearest ? ` (nearest: ${nearest})` : ''}`)
    .join('; ');

/** A tool that only reads leaves the end state as it is, and so is never held against the task. */
const mayWrite = (step: SolutionStep): step is CallStep =>
  'type' in step && (step.type === 'tool' || !isRead(step.method));

const resultOf = ({ outcome, checks, metrics }: Grade): unknown => [outcome, checks.map(({ holds }) => holds), metrics];

/** By `site.collection.field`, the values that a play left there. */
function valuesIn({ report }: Played): Map<string, string[]> {
  const values = new Map<string, string[]>();
  for (const [site, reported] of Object.entries(report.sites))
    for (const { collection, fields } of recordChanges(reported))
      for (const { name, after = '' } of fields) {
        const key = `${site}.${collection}.${name}`;
        if (!values.get(key)?.push(after)) values.set(key, [after]);
      }
  return values;
}

/** Leaves out the fields in which two plays of the solution differ, such as times. */
function endsAlike({ allow, expect }: Task, played: Played, solved: Played, again: Played): boolean {
  const others = valuesIn(again);
  const unsteady = [...valuesIn(solved)].filter(
    ([key, values]) => !isDeepStrictEqual(values.sort(), others.get(key)?.sort()),
  );
  const leftOut = { allow: [...allow, ...unsteady.map(([key]) => key).filter((key) => !key.endsWith('.id'))], expect };
  return netChanges(played.report.sites, leftOut) === netChanges(solved.report.sites, leftOut);
}

async function faultsOf(task: Task, ownTriggers: number, play: Play): Promise<string[]> {
  const { solution } = task;
  if (!solution) return ['it has no solution, so nothing shows that it can be passed'];
  const solved = await play(solution);
  if (solved.outcome !== 'pass') {
    const verdict = solved.outcome === 'fail' ? 'fails' : 'is invalid';
    return [`the solution ${verdict}: ${[whyNot(solved), ...solved.refused].join('; ')}`];
  }
  const faults = solved.report.triggers
    .slice(solved.report.triggers.length - ownTriggers)
    .filter(({ fire_count }) => fire_count === 0)
    .map(({ id }) => `the trigger '${id}' does not fire when the solution is played`);
  const again = await play(solution, solved);
  if (!isDeepStrictEqual(resultOf(again), resultOf(solved)))
    faults.push(`the solution gives another result the second time: ${whyNot(again) || 'its metrics differ'}`);
  const idle = await play([], solved);
  if (idle.outcome === 'pass') faults.push('doing nothing passes');
  if (idle.outcome === 'invalid')
    faults.push(`doing nothing is invalid, and so would not count as a failure: ${whyNot(idle)}`);

  for (const [index, step] of solution.entries()) {
    if (!mayWrite(step)) continue;
    const variations = { without: solution.toSpliced(index, 1), 'with a second': solution.toSpliced(index, 0, step) };
    for (const [how, steps] of Object.entries(variations)) {
      const played = await play(steps, solved);
      if (played.outcome !== 'pass' || endsAlike(task, played, solved, again)) continue;
      // Two plays in one second may agree on a time that the next does not have.
      if (!endsAlike(task, played, solved, await play(solution, solved)))
        faults.push(`it passes ${how} solution[${index}] (${stepLabel(step)}), though the end state differs`);
    }
  }
  return faults;
}

export async function checkTask(admin: Admin, env: Env, id: string): Promise<TaskCheck> {
  let plays = 0;
  try {
    const start = (await startFor(admin, env, { task: id })) as Start & { task: Task };
    const play: Play = (steps, solved) =>
      withScratchRollout(admin, env, start, undefined, async (rollout) => {
        plays++;
        const played = await playSteps(admin, rollout, steps);
        const answered = { ...start, answer: played.answer };
        return { ...played, ...(await gradeTask(admin, rollout, answered, played.report, solved?.report.sites)) };
      });
    return { task: id, faults: await faultsOf(start.task, start.triggers.length, play), plays };
  } catch (error) {
    // Any other status says that the task is unknown, or that something else is down.
    if (error instanceof Refusal && error.status === 400) return { task: id, faults: [error.message], plays };
    throw error;
  }
}
