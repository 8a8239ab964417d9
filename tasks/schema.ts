import { z } from 'zod';
import { isObject, Refusal, stringsIn } from '../lib/issues.ts';
import { checkVariants, fillTask } from './params.ts';
import { type TaskSpec, writtenTask } from './task.ts';

export type { Expectation, ExpectationOf } from './expectations.ts';
export type { Params, SolutionStep, Task, TaskSpec } from './task.ts';

function checkFilled(spec: TaskSpec, ctx: z.RefinementCtx): void {
  try {
    fillTask(spec);
    checkVariants(spec);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    ctx.addIssue({ code: 'custom', path: [...error.path], message: error.reason });
  }
}

/** Gives the task as it was written. A param may stand for a number or a date, so it is checked with its defaults. */
export const taskSchema = writtenTask.check(z.superRefine(checkFilled, { when: ({ issues }) => issues.length === 0 }));

const taskName = z
  .string()
  .regex(/^[A-Za-z\d][\w.-]{0,99}$/, 'must be a name of up to 100 letters, digits, dots, hyphens and underscores');

export const tasksSchema = z.record(taskName, taskSchema);

/** A task with any is valid only in the config file. No param can add a command, or choose its program. */
export const commandsOf = ({ expect = [] }: Pick<TaskSpec, 'expect'>): string[][] =>
  expect.flatMap((each) => (isObject(each) && 'command' in each ? [stringsIn(each.command)] : []));
