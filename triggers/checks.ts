import { isObject } from '../lib/issues.ts';
import { readPath, readValue } from './paths.ts';
import { compilePredicate, exists } from './predicates.ts';
import type { Check, CheckStep } from './schema/checks.ts';
import { select } from './selection.ts';
import type { Values } from './templates.ts';

/** Makes a step's call and gives its text, or undefined if the upstream refused. */
export type ReadStep = (step: CheckStep, values: Values) => Promise<string | undefined>;

function extract(answer: unknown, how: CheckStep['extract']): unknown {
  if (how === undefined) return answer;
  const root = typeof answer === 'string' ? readValue(answer) : answer;
  if (typeof how === 'string') return readPath(root, how);
  const list = readPath(root, how.path);
  const tests = Object.entries(how.match ?? {}).map(([field, predicate]) => ({
    field,
    test: compilePredicate(predicate),
  }));
  const found = (Array.isArray(list) ? list : []).find(
    (item) => isObject(item) && tests.every(({ field, test }) => test(readPath(item, [field]))),
  );
  return readPath(found, how.take === undefined ? [] : [how.take]);
}

/** `onValue` is told what each step extracted. */
export async function passesCheck(
  check: Check,
  given: Values,
  read: ReadStep,
  onValue?: (value: unknown) => void,
): Promise<boolean> {
  let values = given;
  for (const step of check.steps) {
    const text = await read(step, values);
    if (text === undefined) return false;
    const value = extract(step.select ? await select(text, step.select) : text, step.extract);
    onValue?.(value);
    if (step.predicate && !compilePredicate(step.predicate)(value)) return false;
    if (step.bind === undefined) continue;
    if (!exists(value)) return false;
    values = { ...values, [step.bind]: value };
  }
  return true;
}
