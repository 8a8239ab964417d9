// Behaviour that exists only so that scenarios written for Python's gateway run unchanged.
// Python's regex spellings are translated in regex/translate.ts.
import { MersenneTwister19937 } from 'random-js';

function floatText(value: number): string {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e16)) return value.toExponential().replace(/e-(\d)$/, 'e-0$1');
  return Number.isInteger(value) ? `${Object.is(value, -0) ? '-0' : value}.0` : String(value);
}

/** A number whose spelling a double cannot keep: `2.0`, or an integer beyond 2^53. As JSON it is the nearest double. */
export class SpeltNumber extends Number {
  readonly #written: string;

  constructor(written: string) {
    super(written);
    this.#written = written;
  }

  get isInteger(): boolean {
    return /^-?\d+$/.test(this.#written);
  }

  override toString(): string {
    return this.isInteger ? this.#written : floatText(this.valueOf());
  }
}

export const unspelt = (value: unknown): unknown => (value instanceof SpeltNumber ? value.valueOf() : value);

const MAY_NEED_SPELLING = /\.0|\d[eE]|\d{16}|NaN|Infinity/;
export const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?(?:0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|NaN|-?Infinity/g;

/** `json.loads`, which tells `2.0` from `2`, keeps every digit of an integer, and reads `NaN` and `Infinity`. */
export function pythonLoads(text: string): unknown {
  if (!MAY_NEED_SPELLING.test(text)) return JSON.parse(text);
  // Node 20 does not show a reviver a number's source, so such a number goes through the parser as a marked string.
  const mark = Math.random().toString(36).slice(2, 10);
  const marked = text.replace(STRING_OR_NUMBER, (token, fraction, exponent) => {
    if (token.startsWith('"')) return token;
    const value = Number(token);
    const isKept = fraction || exponent ? Number.isFinite(value) && value % 1 !== 0 : Number.isSafeInteger(value);
    return isKept ? token : `"${mark}${token}"`;
  });
  if (marked.length === text.length) return JSON.parse(text);

  // A walk of our own, since a reviver takes several times as long.
  const root = [JSON.parse(marked)];
  const spelt = new Map<string, SpeltNumber>();
  const containers: object[] = [root];
  for (let container = containers.pop(); container; container = containers.pop()) {
    const members = container as Record<string | number, unknown>;
    for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
      const value = members[key];
      if (typeof key === 'string' && key.startsWith(mark)) throw new SyntaxError('a number cannot be a key');
      if (typeof value === 'object' && value !== null) containers.push(value);
      if (typeof value !== 'string' || !value.startsWith(mark)) continue;
      if (!spelt.has(value)) spelt.set(value, new SpeltNumber(value.slice(mark.length)));
      members[key] = spelt.get(value);
    }
  }
  return root[0];
}

function serialise(value: unknown, scalar: (value: unknown) => string): string {
  if (Array.isArray(value)) return `[${value.map((item) => serialise(item, scalar)).join(', ')}]`;
  if (value instanceof SpeltNumber || Number.isInteger(value)) return String(value);
  if (typeof value === 'number') return floatText(value);
  if (typeof value !== 'object' || value === null) return scalar(value ?? null);
  const members = Object.entries(value).map(([key, item]) => `${scalar(key)}: ${serialise(item, scalar)}`);
  return `{${members.join(', ')}}`;
}

/** JSON that keeps each number's spelling, for `pythonLoads` to read back. */
export const speltJson = (value: unknown): string => serialise(value, JSON.stringify);

/** `json.dumps`: spaces after separators, and non-ASCII escaped. */
export const pythonJson = (value: unknown): string =>
  serialise(value, (scalar) =>
    JSON.stringify(scalar).replace(
      /[\u007f-\uffff]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
    ),
  );

const SHORT_ESCAPES: Record<string, string> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t', ' ': ' ' };

function reprEscape(character: string): string {
  const hex = (character.codePointAt(0) as number).toString(16);
  const [letter, width] = hex.length <= 2 ? ['x', 2] : hex.length <= 4 ? ['u', 4] : ['U', 8];
  return SHORT_ESCAPES[character] ?? `\\${letter}${hex.padStart(width, '0')}`;
}

export const pythonRepr = (value: unknown): string =>
  serialise(value, (scalar) => {
    if (typeof scalar !== 'string') return scalar === null ? 'None' : scalar ? 'True' : 'False';
    const escaped = scalar.replace(/[\\\p{C}\p{Z}]/gu, reprEscape);
    return scalar.includes("'") && !scalar.includes('"') ? `"${escaped}"` : `'${escaped.replaceAll("'", "\\'")}'`;
  });

export function pythonStr(value: unknown): string {
  if (value instanceof SpeltNumber) return String(value).replace('NaN', 'nan').replace('Infinity', 'inf');
  return typeof value === 'string' ? value : pythonRepr(value);
}

export function pythonTypeName(scalar: unknown): string {
  if (scalar instanceof SpeltNumber) return scalar.isInteger ? 'int' : 'float';
  if (typeof scalar === 'number') return Number.isInteger(scalar) ? 'int' : 'float';
  return typeof scalar === 'string' ? 'str' : typeof scalar === 'boolean' ? 'bool' : 'NoneType';
}

/** `len` counts code points. */
export const pythonLength = (text: string): number => text.replace(/[\u{10000}-\u{10ffff}]/gu, '.').length;

/** `==`: deep, with `True == 1` and `False == 0`. */
export function pythonEquals(left: unknown, right: unknown): boolean {
  if (left instanceof SpeltNumber || right instanceof SpeltNumber) return pythonEquals(unspelt(left), unspelt(right));
  if (typeof left !== 'object' || typeof right !== 'object' || left === null || right === null) {
    const plain = (value: unknown): unknown => (typeof value === 'boolean' ? Number(value) : (value ?? null));
    return plain(left) === plain(right);
  }
  const members = Object.entries(left);
  return (
    Array.isArray(left) === Array.isArray(right) &&
    members.length === Object.keys(right).length &&
    members.every(([key, item]) => Object.hasOwn(right, key) && pythonEquals(item, Reflect.get(right, key)))
  );
}

/** `random.Random(seed).random`, after `skip` draws. */
export function pythonRandom(seed: number, skip = 0): () => number {
  const magnitude = Math.abs(seed);
  const words = magnitude < 2 ** 32 ? [magnitude | 0] : [magnitude | 0, Math.floor(magnitude / 2 ** 32)];
  const twister = MersenneTwister19937.seedWithArray(words).discard(skip * 2);
  return () => ((twister.next() >>> 5) * 2 ** 26 + (twister.next() >>> 6)) / 2 ** 53;
}
