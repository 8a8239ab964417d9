import { isDeepStrictEqual } from 'node:util';
import { isNoteKey, isObject } from '../lib/issues.ts';

/** These hold users' data, in which `description` is a field like any other. */
const DATA = new Set(['args', 'body', 'equals', 'form', 'headers', 'in', 'query', 'value']);
/** Their keys name fields, and their values are predicates. */
const BY_FIELD = new Set(['match', 'where']);

function withoutNotes(value: unknown, holder = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutNotes(item));
  if (!isObject(value)) return value;
  const members = Object.entries(value).flatMap(([key, item]) => {
    if (BY_FIELD.has(holder)) return [[key, withoutNotes(item)]];
    return isNoteKey(key) ? [] : [[key, DATA.has(key) ? item : withoutNotes(item, key)]];
  });
  return Object.fromEntries(members);
}

/** As it is stored, where -0 is 0 and an undefined member is absent, and with nothing that is only for its reader. */
export const meaningOf = (document: unknown): unknown => withoutNotes(JSON.parse(JSON.stringify(document ?? null)));

export const meansTheSame = (left: unknown, right: unknown): boolean =>
  isDeepStrictEqual(meaningOf(left), meaningOf(right));
