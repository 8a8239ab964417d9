import {
  isObject,
  LOSES_DIGITS,
  losesDigits,
  MAX_DEPTH,
  nestsDeeperThan,
  type Path,
  parseOrRefuse,
  Refusal,
  sentence,
  suggestion,
} from '../lib/issues.ts';
import { shorten } from '../triggers/labels.ts';
import { Misplaced, type Place, wholeTask } from './places.ts';
import { filledTask, type Params, type Task, type TaskSpec } from './task.ts';

const START = '${params.';
const PLACEHOLDER = /\$\{params\.([^{}]*)(\}?)/g;
const WHOLE = /^\$\{params\.([^{}]*)\}$/;

const refusal = (path: Path, reason: string): Refusal => new Refusal(sentence(path, reason), { path, reason });

const hint = (name: string, known: Params): string =>
  suggestion(name, Object.keys(known)) || '; give it a default under params';

function fillString(written: string, place: Place, params: Params): unknown {
  function paramNamed(name: string): unknown {
    if (Object.hasOwn(params, name)) return params[name];
    throw new Misplaced(`names unknown param '${shorten(name, 100)}'${hint(name, params)}`);
  }
  const whole = WHOLE.exec(written);
  if (whole && place.whole) return place.whole(paramNamed(whole[1] as string));
  let filled = '';
  let at = 0;
  for (const { 0: placeholder, 1: name, 2: brace, index } of written.matchAll(PLACEHOLDER)) {
    if (!brace) throw new Misplaced(`${shorten(placeholder, 40)} lacks its closing }`);
    const value = paramNamed(name as string);
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    filled += written.slice(at, index);
    at = index + placeholder.length;
    filled += place.within?.(text, filled, written.slice(at)) ?? text;
  }
  return filled + written.slice(at);
}

function fill(written: unknown, place: Place, params: Params, path: Path): unknown {
  if (typeof written === 'string' && written.includes(START)) {
    try {
      return fillString(written, place, params);
    } catch (error) {
      throw error instanceof Misplaced ? refusal(path, error.message) : error;
    }
  }
  if (typeof written !== 'object' || written === null) return written;
  function member(item: unknown, key: string | number): unknown {
    if (String(key).includes(START)) throw refusal([...path, key], 'a param cannot stand in a key');
    return fill(item, place.member?.(key, written as object) ?? place, params, [...path, key]);
  }
  if (Array.isArray(written)) return written.map(member);
  return isObject(written)
    ? Object.fromEntries(Object.entries(written).map(([key, item]) => [key, member(item, key)]))
    : written;
}

function typeOf(value: unknown): string {
  if (typeof value === 'boolean') return 'true or false';
  if (Array.isArray(value)) return 'a list';
  if (value === null || value === undefined) return 'null';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

function checkParams(given: Params, defaults: Params, path: Path): void {
  for (const [name, value] of Object.entries(given)) {
    const refuse = (reason: string): Refusal => refusal([...path, name], reason);
    if (!Object.hasOwn(defaults, name)) throw refuse(`is not one of the task's params${hint(name, defaults)}`);
    if (defaults[name] !== null && typeOf(value) !== typeOf(defaults[name]))
      throw refuse(`must be ${typeOf(defaults[name])}, as its default is, not ${typeOf(value)}`);
    if (nestsDeeperThan(value, MAX_DEPTH)) throw refuse(`nests deeper than ${MAX_DEPTH} levels`);
    if (losesDigits(value)) throw refuse(`${LOSES_DIGITS}; write it as a string`);
  }
}

/** The task with `given` in place of its defaults. For a variant, give its row. */
export function fillTask(spec: TaskSpec, given: Params = {}): Task {
  const { params: defaults = {}, variants: _, ...written } = spec;
  const params = { ...defaults, ...given };
  checkParams(params, defaults, ['params']);
  return parseOrRefuse(filledTask, { ...(fill(written, wholeTask, params, []) as object), params });
}

/** Names and types only. Whether a row's values make a valid task shows when it is filled. */
export function checkVariants({ params = {}, variants = [] }: TaskSpec): void {
  for (const [index, row] of variants.entries()) checkParams(row, params, ['variants', index]);
}
