import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { pythonRepr, SpeltNumber } from './python.ts';

export type Path = readonly PropertyKey[];

/** Input that we refuse. `path` leads to the value at fault, for callers that can point at a line. */
export class Refusal extends Error {
  readonly status: number;
  readonly path: Path;
  /** The message without its path. */
  readonly reason: string;

  constructor(
    message: string,
    { status = 400, path = [], reason = message }: Partial<Pick<Refusal, 'status' | 'path' | 'reason'>> = {},
  ) {
    super(message);
    this.status = status;
    this.path = path;
    this.reason = reason;
  }
}

export const MAX_DEPTH = 64;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof SpeltNumber);

/** A name from outside, such as `constructor`, must not find what every object inherits. */
export const own = <T>(record: Record<string, T> | undefined, name: string): T | undefined =>
  record && Object.hasOwn(record, name) ? record[name] : undefined;

export const stringsIn = (value: unknown): string[] =>
  typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(stringsIn);

export const nestsDeeperThan = (value: unknown, depth: number): boolean =>
  typeof value === 'object' &&
  value !== null &&
  (depth === 0 || Object.values(value).some((child) => nestsDeeperThan(child, depth - 1)));

/** Whether it holds an integer that would not leave here as JSON with the digits that it came with. */
export function losesDigits(value: unknown): boolean {
  if (value instanceof SpeltNumber) return value.isInteger;
  if (typeof value === 'object' && value !== null) return Object.values(value).some(losesDigits);
  return Number.isInteger(value) && !Number.isSafeInteger(value);
}

export const LOSES_DIGITS = 'holds an integer beyond 2^53, which would be rounded';

/** "; did you mean 'x'?" when one of `known` is close to `word`. */
export function suggestion(word: string, known: readonly string[]): string {
  if (known.length === 0 || word.length > 100) return '';
  const best = closest(word.toLowerCase(), known);
  return distance(word.toLowerCase(), best) <= Math.max(2, word.length / 3)
    ? `; did you mean ${pythonRepr(best)}?`
    : '';
}

const NOTE_KEY = /^(description$|x-|_)/;

/** Keys for the reader of a document, which we let pass. */
export const isNoteKey = (key: string): boolean => NOTE_KEY.test(key);

/**
 * An object whose misspelt keys are refused, since a dropped `where` would widen a match.
 * `misplaced` explains keys that belong on another kind of object, and `usage` says what the whole should be.
 */
export function document<Shape extends z.ZodRawShape>(
  shape: Shape,
  misplaced: Record<string, string> = {},
  usage?: string,
): z.ZodObject<Shape> {
  const known = Object.keys(shape);
  const refuseUnknownKeys = (value: object, ctx: z.RefinementCtx): void => {
    for (const key of Object.keys(value)) {
      if (known.includes(key) || isNoteKey(key)) continue;
      const fix = `${suggestion(key, known) || `; the keys are ${known.join(', ')}`}${usage ? ` (${usage})` : ''}`;
      const message = own(misplaced, key) ?? `unknown key(s) ${pythonRepr([key])}${fix}`;
      ctx.addIssue({ code: 'custom', path: [key], message, params: { unknownKey: true } });
    }
  };
  return z
    .looseObject(shape, { error: usage })
    .check(z.superRefine(refuseUnknownKeys, { when: ({ value }) => isObject(value) }))
    .meta({ additionalProperties: false, patternProperties: { [NOTE_KEY.source]: {} } }) as z.ZodObject<Shape>;
}

/** A string that `parse` accepts; the message that it throws becomes the issue. */
export const parsedBy = (parse: (text: string) => unknown, error?: string): z.ZodString =>
  z.string({ error }).superRefine((text, ctx) => {
    try {
      parse(text);
    } catch (thrown) {
      ctx.addIssue({ code: 'custom', message: (thrown as Error).message });
    }
  });

export function formatPath(path: Path): string {
  return path
    .map((key, index) => {
      if (typeof key === 'number') return `[${key}]`;
      if (path[index - 1] === 'executors') return `[${pythonRepr(String(key))}]`;
      return index === 0 ? String(key) : `.${String(key)}`;
    })
    .join('');
}

/** "when.repeat must be a boolean", or "when.path: invalid regex". */
export function sentence(path: Path, message: string): string {
  // These two are about the value that holds the one at fault.
  const isAboutParent =
    (path.at(-1) === 'regex' && message.startsWith('invalid regex')) ||
    (typeof path.at(-1) === 'number' && message.startsWith('must be a non-empty list'));
  if (isAboutParent) return sentence(path.slice(0, -1), message);
  const readsOn = /^(must|is|names|requires) /.test(message);
  if (path.length === 0) return readsOn ? `the body ${message}` : message;
  return `${formatPath(path)}${readsOn ? '' : ':'} ${message}`;
}

export interface Issue {
  path: Path;
  message: string;
}

const TYPE_NAMES: Record<string, string> = {
  object: 'an object',
  record: 'an object',
  array: 'a list',
  int: 'an integer',
};

const isUnknownKey = (issue: z.core.$ZodIssue): boolean =>
  issue.code === 'unrecognized_keys' || (issue.code === 'custom' && issue.params?.unknownKey);

/** The issue most likely to be the cause: a misspelt key also makes the right one look missing. */
export function mainIssue(issues: readonly z.core.$ZodIssue[]): Issue {
  const issue = issues.find(isUnknownKey) ?? (issues[0] as z.core.$ZodIssue);
  const nested =
    issue.code === 'invalid_key'
      ? issue.issues
      : issue.code === 'invalid_union'
        ? issue.errors.find((branch) => !branch.some(({ code, path }) => code === 'invalid_type' && path.length === 0))
        : undefined;
  if (nested) {
    const inner = mainIssue(nested);
    return { path: [...issue.path, ...inner.path], message: inner.message };
  }
  if (issue.code === 'invalid_type' && issue.message.startsWith('Invalid input')) {
    const wanted = `must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}`;
    return { path: issue.path, message: issue.message.endsWith('undefined') ? `${wanted}, and is missing` : wanted };
  }
  return issue;
}

export function parseOrRefuse<T>(schema: z.ZodType<T>, input: unknown, maxDepth = MAX_DEPTH): T {
  if (nestsDeeperThan(input, maxDepth)) throw new Refusal(`the document nests deeper than ${maxDepth} levels`);
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const { path, message } = mainIssue(parsed.error.issues);
  throw new Refusal(sentence(path, message), { path, reason: message });
}
