import { isDeepStrictEqual } from 'node:util';
import type { ZodType } from 'zod';
import { InvalidPath } from '../errors.ts';
import { bind, coerce } from './binding.ts';
import type { Route } from './route.ts';

/** The one way to write a value in a path, if it has one. */
function spell(value: unknown): string | undefined {
  if (Array.isArray(value)) return value.length === 1 ? spell(value[0]) : undefined;
  if (value instanceof Date) return value.toJSON()?.replace('T00:00:00.000Z', '');
  if (value === undefined || (typeof value === 'object' && value !== null)) return undefined;
  const text = String(value);
  if (typeof value !== 'number' || !text.includes('e')) return text;
  return value.toLocaleString('en-US', { useGrouping: false, maximumSignificantDigits: 21 });
}

function plainSpelling(schema: ZodType, text: string, bound: unknown): string {
  const ofBound = spell(bound);
  if (ofBound === text || text === '') return text;
  // After a transform such as `page - 1`, the result's spelling would mean another value.
  if (ofBound !== undefined) {
    const again = schema.safeParse(coerce(schema, ofBound, 'text'));
    if (again.success && isDeepStrictEqual(again.data, bound)) return ofBound;
  }
  return spell(coerce(schema, text, 'text')) ?? text;
}

/** Binds a path's parameters. A value has one spelling only, or a trigger on `/mail/1` would miss `/mail/01`. */
export function bindPathParams({ path, params }: Route, sent: Record<string, string>): Record<string, unknown> {
  const plain = path.normalise(sent);
  const bound = bind(params, plain, 'text', 'path');
  for (const [name, text] of Object.entries(plain)) plain[name] = plainSpelling(params.shape[name], text, bound[name]);
  if (Object.keys(sent).every((name) => plain[name] === sent[name])) return bound;
  throw new InvalidPath(`write this path as ${path.fill(plain)}`);
}
