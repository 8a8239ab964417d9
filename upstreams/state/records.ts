import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../lib/issues.ts';
import type { Ignored } from './ignore.ts';
import { checkChanges } from './limits.ts';

export type Fields = Record<string, unknown>;

/** A record as a look found it. One with no `key` is known only by its content, and has no `id` yet. */
export interface Found {
  collection: string;
  key?: string;
  row: Fields;
}

/** What became of one record between two looks. */
export interface Write {
  collection: string;
  /** Of a record with no key, the hash of its content, which equal records share. */
  key: string;
  hasKey: boolean;
  before: Fields | null;
  after: Fields | null;
}

export const sha256 = (content: string | Buffer): string => createHash('sha256').update(content).digest('hex');

export const sizeOf = (row: Fields | null): number => (row ? JSON.stringify(row).length : 0);

/** A record's id is a string or a number, whatever its key is made of. */
export function idOf(key: unknown[]): string | number {
  const [only] = key;
  if (key.length > 1) return JSON.stringify(key);
  if (typeof only === 'string' || typeof only === 'number') return only;
  return (only as { integer?: string }).integer ?? JSON.stringify(only);
}

/** Makes a record whose `id` is its key. A field `id` that is not the key becomes `_id`. */
export function toRecord(
  collection: string,
  fields: Fields,
  ignored: Ignored,
  identity?: { key: string; id: string | number; isIdField?: boolean },
): Found {
  let spareName = '_id';
  while (Object.hasOwn(fields, spareName)) spareName = `_${spareName}`;
  const kept = Object.entries(fields)
    .filter(([name]) => !(name === 'id' && identity?.isIdField) && !ignored.field(collection, name))
    .map(([name, value]) => [name === 'id' ? spareName : name, value]);
  return { collection, key: identity?.key, row: Object.fromEntries(identity ? [['id', identity.id], ...kept] : kept) };
}

const inKeyOrder = (_key: string, value: unknown): unknown =>
  isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** Records that are in neither list are taken to be unchanged. */
export function writesBetween(before: Iterable<Found>, after: Iterable<Found>): Write[] {
  const unmatched = new Map<string, Write[]>();
  const place = ({ collection, key, row }: Found): [Write, Write[]] => {
    const hasKey = key !== undefined;
    key ??= sha256(JSON.stringify(row, inKeyOrder)).slice(0, 24);
    const name = `${collection.length}:${collection}${hasKey}${key}`;
    const sameName = unmatched.get(name) ?? [];
    unmatched.set(name, sameName);
    return [{ collection, key, hasKey, before: null, after: null }, sameName];
  };
  const writes: Write[] = [];
  let bytes = 0;
  const add = (write: Write): void => {
    bytes += sizeOf(write.before) + sizeOf(write.after);
    checkChanges(writes.push(write), bytes);
  };

  for (const found of before) {
    const [write, sameName] = place(found);
    write.before = found.row;
    sameName.push(write);
  }
  for (const found of after) {
    const [added, sameName] = place(found);
    const write = sameName.pop() ?? added;
    write.after = found.row;
    if (!isDeepStrictEqual(write.before, write.after)) add(write);
  }
  for (const removed of unmatched.values()) removed.forEach(add);
  return writes;
}
