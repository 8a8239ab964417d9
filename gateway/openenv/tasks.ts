// An env's tasks as one numbered list, in which each variant has a place of its own.
import { randomInt } from 'node:crypto';
import type { Env } from '../../api/env.ts';
import { Refusal } from '../../lib/issues.ts';
import type { Queryable } from '../../store/database.ts';
import { listTasks } from '../../store/envs/tasks.ts';
import { taskIds } from '../../tasks/ids.ts';
import { shorten } from '../../triggers/labels.ts';
import type { ResetRequest } from './protocol.ts';

export const SPLIT = 'train';

export async function taskNames(db: Queryable, { ref }: Env, split = SPLIT): Promise<string[]> {
  if (split !== SPLIT) throw new Refusal(`there is no split '${shorten(split, 100)}': all tasks are in '${SPLIT}'`);
  return taskIds(await listTasks(db, ref), []);
}

export function taskAt(names: string[], index: number): string {
  const name = names[index];
  if (name === undefined) throw new Refusal(`index must be below ${names.length}, which is the number of tasks`);
  return name;
}

export async function chooseTask(db: Queryable, env: Env, { task, split, index, seed }: ResetRequest): Promise<string> {
  if (task !== undefined) return task;
  const names = await taskNames(db, env, split);
  if (names.length === 0) throw new Refusal(`env '${env.id}' has no tasks, and only a task gives a reward`);
  return taskAt(names, index ?? (seed === undefined ? randomInt(names.length) : Math.floor(seed) % names.length));
}
