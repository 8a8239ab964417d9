// Behaviour that exists only so that scenarios written for Python's gateway run unchanged.
// Python's regex spellings are translated in regex/translate.ts.
import { MersenneTwister19937 } from 'random-js';

function floatText(value: number): string {
  if (Number.isInteger(value) || Math.abs(value) >= 1e-4) return String(value);
  return value.toExponential().replace(/e-(\d)$/, 'e-0$1');
}

function serialise(value: unknown, scalar: (value: unknown) => string): string {
  if (Array.isArray(value)) return `[${value.map((item) => serialise(item, scalar)).join(', ')}]`;
  if (typeof value === 'number') return floatText(value);
  if (typeof value !== 'object' || value === null) return scalar(value ?? null);
  const members = Object.entries(value).map(([key, item]) => `${scalar(key)}: ${serialise(item, scalar)}`);
  return `{${members.join(', ')}}`;
}

/** `json.dumps`: spaces after separators, and non-ASCII escaped. */
export const pythonJson = (value: unknown): string =>
  serialise(value, (scalar) =>
    JSON.stringify(scalar).replace(
      /[\u007f-\uffff]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
    ),
  );

export const pythonRepr = (value: unknown): string =>
  serialise(value, (scalar) => {
    if (typeof scalar !== 'string') return scalar === null ? 'None' : scalar ? 'True' : 'False';
    const escaped = JSON.stringify(scalar).slice(1, -1).replaceAll('\\"', '"');
    return scalar.includes("'") && !scalar.includes('"') ? `"${escaped}"` : `'${escaped.replaceAll("'", "\\'")}'`;
  });

export const pythonStr = (value: unknown): string => (typeof value === 'string' ? value : pythonRepr(value));

export function pythonTypeName(scalar: unknown): string {
  if (typeof scalar === 'number') return Number.isInteger(scalar) ? 'int' : 'float';
  return typeof scalar === 'string' ? 'str' : typeof scalar === 'boolean' ? 'bool' : 'NoneType';
}

/** `len` counts code points. */
export const pythonLength = (text: string): number => text.replace(/[\u{10000}-\u{10ffff}]/gu, '.').length;

/** `==`: deep, with `True == 1` and `False == 0`. */
export function pythonEquals(left: unknown, right: unknown): boolean {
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
