import type { z } from 'zod';
import { isObject, parsedBy } from '../lib/issues.ts';
import { pythonLoads, pythonRepr } from '../lib/python.ts';

export type PathSteps = (string | number)[];

const KEY = /[\p{L}\p{N}_-]+/uy;
const BRACKET = /\[(?:(\d+)|\*|"([^"]*)")\]/y;

/** `orders[0].line-items`, `[0].id` or `["a.b"]`. `[*]` is allowed and does nothing. */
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
    else if (bracket[2] !== undefined) steps.push(bracket[2]);
  } while (at < path.length);
  return steps;
}

/** Any miss gives null. */
export function readPath(root: unknown, path: string | PathSteps): unknown {
  let value = root;
  for (const step of typeof path === 'string' ? parsePath(path) : path) {
    if (typeof step === 'number') value = Array.isArray(value) ? value[step] : null;
    else value = isObject(value) && Object.hasOwn(value, step) ? value[step] : null;
  }
  return value ?? null;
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
