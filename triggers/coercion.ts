// Sites and servers turn text into the numbers and booleans that they want, so an argument has many spellings.
import { isObject, losesDigits, own } from '../lib/issues.ts';
import { pythonEquals, SpeltNumber, unspelt } from '../lib/python.ts';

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

type Schema = Record<string, unknown>;

const memberOf = (holder: unknown, name: string | number): unknown => own(Object(holder), String(name));

/** Follows a `$ref` within the tool's own schema, such as `#/$defs/Order`. */
function referredTo(ref: unknown, root: unknown): unknown {
  if (typeof ref !== 'string' || !/^#(\/|$)/.test(ref)) return undefined;
  return ref.split('/').slice(1).reduce(memberOf, root);
}

/** The schemas, with all that they refer to or combine. Each is taken once, since references may form a circle. */
function branchesOf(schemas: unknown[], root: unknown): Schema[] {
  const found = new Set(schemas.filter(isObject));
  for (const { anyOf, oneOf, allOf, $ref } of found)
    for (const branch of [anyOf, oneOf, allOf, referredTo($ref, root)].flat().filter(isObject)) found.add(branch);
  return [...found];
}

function coerceText(text: string, types: unknown[]): unknown {
  if (types.includes('string')) return text;
  const number = types.includes('number') || types.includes('integer') ? numberIn(text) : Number.NaN;
  if (!Number.isFinite(number)) return (types.includes('boolean') ? booleanIn(text) : undefined) ?? text;
  // A long id keeps its digits, as it does when it is sent as a number.
  return losesDigits(number) && /^-?[1-9]\d*$/.test(text) ? new SpeltNumber(text) : number;
}

/** A tool's arguments as its server takes them: text where its schema asks for a number or a boolean is converted. */
export function coerceArgs(args: unknown, inputSchema: unknown): unknown {
  function coerce(value: unknown, schemas: unknown[]): unknown {
    if (typeof value !== 'string' && !Array.isArray(value) && !isObject(value)) return value;
    const branches = branchesOf(schemas, inputSchema);
    if (branches.length === 0) return value;
    const ofItem = (at: number): unknown[] => branches.map((each) => memberOf(each.prefixItems, at) ?? each.items);
    const ofKey = (key: string): unknown[] =>
      branches.map((each) => memberOf(each.properties, key) ?? each.additionalProperties);
    if (Array.isArray(value)) return value.map((item, at) => coerce(item, ofItem(at)));
    if (isObject(value))
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, coerce(item, ofKey(key))]));
    const types = branches.flatMap(({ type }) => type);
    return coerceText(value, types);
  }
  return coerce(args, [inputSchema]);
}
