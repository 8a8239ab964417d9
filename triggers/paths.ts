import type { z } from 'zod';
import { isObject, parsedBy } from '../lib/issues.ts';
import { pythonLoads, pythonRepr } from '../lib/python.ts';

/** `[*]`: each item of a list. */
const EACH = null;

export type PathSteps = (string | number | typeof EACH)[];

const KEY = /[\p{L}\p{N}_-]+/uy;
const BRACKET = /\[(?:(\d+)|\*|"([^"]*)")\]/y;

/** `orders[0].line-items`, `[0].id`, `items[*].sku` or `["a.b"]`. */
export function parsePath(path: string): PathSteps {
  const steps: PathSteps = [];
  let at = 0;
  const take = (token: RegExp, from: number): RegExpExecArray | null => {
    token.lastIndex = from;
    const match = token.exec(path);
    if (match) at = token.lastIndex;
    return match;
  };
  do {
    const bracket = take(BRACKET, at);
    const key = !bracket && (at === 0 ? take(KEY, 0) : path[at] === '.' && take(KEY, at + 1));
    if (key) steps.push(key[0]);
    else if (!bracket) throw new Error(`invalid path segment ${pythonRepr(path.slice(at))} in ${pythonRepr(path)}`);
    else if (bracket[1] !== undefined) steps.push(Number(bracket[1]));
    else steps.push(bracket[2] ?? EACH);
  } while (at < path.length);
  return steps;
}

function memberOf(value: unknown, step: string | number): unknown {
  if (typeof step === 'number') return Array.isArray(value) ? (value[step] ?? null) : null;
  return isObject(value) && Object.hasOwn(value, step) ? (value[step] ?? null) : null;
}

/** A value that is no list counts as a list of one, as a form's field does when it is given once. */
function valuesAt(root: unknown, steps: PathSteps): unknown[] {
  let values: unknown[] = [root ?? null];
  for (const step of steps)
    values = step === EACH ? values.flatMap((value) => value ?? []) : values.map((value) => memberOf(value, step));
  return values;
}

/** Any miss gives null. A path with `[*]` gives the list of the values that it leads to, without the misses. */
export function readPath(root: unknown, path: string | PathSteps): unknown {
  const steps = typeof path === 'string' ? parsePath(path) : path;
  const values = valuesAt(root, steps);
  if (!steps.includes(EACH)) return values[0];
  const found = values.filter((value) => value !== null);
  return found.length > 0 || Array.isArray(readPath(root, steps.slice(0, steps.indexOf(EACH)))) ? found : null;
}

/** Whether any value that the path leads to passes. With none, null is tried. */
export function holdsAt(root: unknown, steps: PathSteps, test: (value: unknown) => boolean): boolean {
  const values = valuesAt(root, steps);
  return values.length === 0 ? test(null) : values.some((value) => test(value));
}

export const pathSchema: z.ZodString = parsedBy(parsePath);

export type CallPart = 'args' | 'result';

export interface CallPath {
  part: CallPart;
  steps: PathSteps;
}

/** `args.<path>` or `result.<path>`; undefined for any other text. */
export function parseCallPath(text: string): CallPath | undefined {
  // A form may have a field called `args[0]` or `result[name]`.
  const [, part, path] = /^(args|result)(?:\.|(?=\[")|(?<=result)(?=\[[\d*]))(.*)$/s.exec(text) ?? [];
  return part ? { part: part as CallPart, steps: parsePath(path as string) } : undefined;
}

/** A `where` key that is no path is the literal name of an argument. */
export const parseWhereKey = (key: string): CallPath => parseCallPath(key) ?? { part: 'args', steps: [key] };

export function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A tool's result or a body, as predicates and templates read it: JSON as Python parses it, or else the text. */
export function readValue(text: string): unknown {
  try {
    return pythonLoads(text);
  } catch {
    // JSON whose strings are too long to scan for numbers is still JSON.
    return jsonOrText(text);
  }
}
