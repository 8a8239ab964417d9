import { isUtf8 } from 'node:buffer';
import { MAX_VALUE_BYTES } from '../limits.ts';
import { sha256 } from '../records.ts';

/** Selects a column as its type and its value. Text is read as bytes, since it need not be valid and may hold NUL. */
export const selectExactly = (column: string): string =>
  `typeof(${column}), iif(typeof(${column}) = 'text', CAST(${column} AS BLOB), ${column})`;

/** A value as JSON, such that two that SQLite tells apart stay apart. */
export function toJson(type: unknown, value: unknown): unknown {
  if (type === 'null') return null;
  if (type === 'integer') return Number.isSafeInteger(Number(value)) ? Number(value) : { integer: String(value) };
  if (type === 'real') return Number.isFinite(value) ? value || 0 : { real: String(value) };
  const bytes = Buffer.from(value as ArrayBuffer);
  if (bytes.length > MAX_VALUE_BYTES) return { type, size: bytes.length, sha256: sha256(bytes) };
  return type === 'text' && isUtf8(bytes) ? bytes.toString() : { type, base64: bytes.toString('base64') };
}
