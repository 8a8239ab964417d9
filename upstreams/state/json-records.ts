import { causeOf } from '../../lib/cause.ts';
import { isObject, MAX_DEPTH, nestsDeeperThan } from '../../lib/issues.ts';
import { pythonLoads, SpeltNumber } from '../../lib/python.ts';
import type { Ignored } from './ignore.ts';
import { BadData } from './limits.ts';
import { type Fields, type Found, idOf, toRecord } from './records.ts';

/** Lists the top-level keys, so that one with no records is seen to come and go. */
const KEYS = '$keys';

export class NotJson extends BadData {}

/** Spells out the numbers that a report would round. */
function exact(value: unknown): unknown {
  if (value instanceof SpeltNumber) {
    if (value.isInteger) return { integer: String(value) };
    return Number.isFinite(Number(value)) ? Number(value) + 0 : { real: String(Number(value)) };
  }
  if (typeof value !== 'object' || value === null) return value === 0 ? 0 : value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = exact(members[key]);
  return value;
}

export function parseDocument(bytes: Uint8Array): unknown {
  let parsed: unknown;
  try {
    parsed = pythonLoads(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    // The parser's own message quotes the data, which must stay out of logs.
    throw new NotJson(`it is not UTF-8 JSON${/ at position \d+/.exec(causeOf(error))?.[0] ?? ''}`);
  }
  if (nestsDeeperThan(parsed, MAX_DEPTH)) throw new BadData(`it nests deeper than ${MAX_DEPTH} levels`);
  return parsed;
}

function* listed(collection: string, items: unknown[], ignored: Ignored): Generator<Found> {
  const taken = new Set<string>();
  for (const item of items) {
    const fields = exact(isObject(item) ? item : { $value: item }) as Fields;
    const key = JSON.stringify(fields.id ?? null);
    const identity = key === 'null' || taken.has(key) ? undefined : { key, id: idOf([fields.id]), isIdField: true };
    taken.add(key);
    yield toRecord(collection, fields, ignored, identity);
  }
}

export function* recordsIn(document: unknown, ignored: Ignored): Generator<Found> {
  const collections = isObject(document) ? document : { items: document };
  for (const [name, value] of Object.entries(collections)) {
    if (ignored.collection(name)) continue;
    const identity = { key: `key ${name}`, id: name };
    const type = Array.isArray(value) ? 'list' : isObject(value) ? 'object' : 'value';
    if (isObject(document) && !ignored.collection(KEYS)) {
      yield toRecord(KEYS, { type }, ignored, { key: `type ${name}`, id: name });
    }
    if (Array.isArray(value) && (value.length === 0 || value.some(isObject))) yield* listed(name, value, ignored);
    else yield toRecord(name, exact(isObject(value) ? value : { value }) as Fields, ignored, identity);
  }
}
