import { type Evidence, Ungradable } from './evidence.ts';
import type { ExpectationOf } from './expectations.ts';
import type { GradedCheck } from './shapes.ts';
import type { Task } from './task.ts';

export function gradeSameAsSolution(_: ExpectationOf<'same_as_solution'>, __: Task, ___: Evidence): GradedCheck {
  throw new Ungradable('same_as_solution is not built yet');
}
