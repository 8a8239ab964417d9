import { messageOf } from './errors.ts';

export type JsonObject = Record<string, unknown>;

const MAX_DEPTH = 100;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Visits every object and array, and refuses nesting that would overflow the stack later. */
export function walk(value: unknown, visit?: (container: object) => void, depth = 1): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_DEPTH) throw new Error(`nested more than ${MAX_DEPTH} levels deep`);
  for (const child of Object.values(value)) walk(child, visit, depth + 1);
  visit?.(value);
}

export const deepFreeze = (value: unknown): void => walk(value, Object.freeze);

export function parseJson(content: string | Uint8Array, source: string): unknown {
  try {
    return JSON.parse(
      typeof content === 'string' ? content : new TextDecoder('utf-8', { fatal: true }).decode(content),
    );
  } catch (error) {
    throw new Error(`${source} is not UTF-8 JSON: ${messageOf(error)}`);
  }
}
