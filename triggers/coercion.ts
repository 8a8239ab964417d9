// Sites and servers turn text into the numbers and booleans that they want, so an argument has many spellings.
import { isObject } from '../lib/issues.ts';
import { pythonEquals, unspelt } from '../lib/python.ts';

const LONGEST_NUMBER = 400;

/** The number that text such as `500`, ` 5e2`, `0x1F4` or `1_000` is read as; otherwise NaN. */
export function numberIn(text: unknown): number {
  if (typeof text !== 'string' || !/\S/.test(text)) return Number.NaN;
  const plain = text.length > LONGEST_NUMBER ? text : text.normalize('NFKC').replace(/(?<=\d)_(?=\d)/g, '');
  return Number(plain);
}

function booleanIn(text: string): boolean | undefined {
  if (/^(true|1|yes|on)$/i.test(text)) return true;
  return /^(false|0|no|off)$/i.test(text) ? false : undefined;
}

/** `"500"` and `"true"` are how a form writes those values. `"007"` and `"1.10"` are only text. */
function plainValue(text: string): unknown {
  if (text === 'true' || text === 'false') return text === 'true';
  const isNumber = Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER && String(Number(text)) === text;
  return isNumber ? Number(text) : text;
}

/** Whether a site that is given `value` would take it as `wanted`. */
export function readsAs(wanted: unknown, given: unknown): boolean {
  const value = unspelt(given);
  if (Array.isArray(wanted)) {
    const items = typeof value === 'string' ? [value] : value;
    return (
      Array.isArray(items) && items.length === wanted.length && wanted.every((item, at) => readsAs(item, items[at]))
    );
  }
  if (isObject(wanted)) {
    const keys = isObject(value) ? Object.keys(value) : undefined;
    const readsAlike = (key: string): boolean =>
      Object.hasOwn(wanted, key) && readsAs(wanted[key], Reflect.get(Object(value), key));
    return keys?.length === Object.keys(wanted).length && keys.every(readsAlike);
  }
  const plain = typeof wanted === 'string' ? plainValue(wanted) : wanted;
  if (typeof value !== 'string') return pythonEquals(plain, value);
  return value === wanted || plain === (typeof plain === 'boolean' ? booleanIn(value) : numberIn(value));
}

const typesOf = (schema: unknown): unknown[] =>
  isObject(schema) ? [schema.type, [schema.anyOf, schema.oneOf].flat().flatMap(typesOf)].flat() : [];

/** A tool's arguments as its server takes them: text where its schema asks for a number or a boolean is converted. */
export function coerceArgs(value: unknown, schema: unknown): unknown {
  if (!isObject(schema)) return value;
  const { items, properties } = schema;
  if (Array.isArray(value)) return items ? value.map((item) => coerceArgs(item, items)) : value;
  if (isObject(value) && isObject(properties)) {
    const known = Object.keys(properties).filter((key) => Object.hasOwn(value, key));
    return { ...value, ...Object.fromEntries(known.map((key) => [key, coerceArgs(value[key], properties[key])])) };
  }
  const types = typeof value === 'string' ? typesOf(schema) : [];
  if (types.includes('string')) return value;
  if ((types.includes('number') || types.includes('integer')) && Number.isFinite(numberIn(value)))
    return numberIn(value);
  return (types.includes('boolean') ? booleanIn(value as string) : undefined) ?? value;
}
