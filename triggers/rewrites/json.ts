import { applyPatch, type Operation, Pointer } from 'rfc6902';
import { pythonRepr, STRING_OR_NUMBER } from '../../lib/python.ts';
import type { JsonEdit } from '../schema/rewrite.ts';
import { render, renderText, type Values } from '../templates.ts';
import { inPointer } from './escapes.ts';
import { NotApplicable, requireFit } from './limits.ts';

/** Undefined if it is not JSON. */
export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// A number that a double would respell, such as 2.0 or an id beyond 2^53, goes through the patch as a marked string.
const MARK = Math.random().toString(36).slice(2);
const MARKED = new RegExp(`"${MARK}([^"]+)"`, 'g');

const mark = (text: string): string =>
  text.replace(STRING_OR_NUMBER, (token) =>
    token[0] === '"' || String(+token) === token ? token : `"${MARK}${token}"`,
  );
const unmarked = (value: unknown): string => JSON.stringify(value ?? null).replace(MARKED, '$1');

/** The library would also follow what every object inherits, and it skips these three names. */
function exists(root: unknown, tokens: string[]): boolean {
  let value = root;
  for (const token of tokens) {
    if (typeof value !== 'object' || value === null || /^(__proto__|constructor|prototype)$/.test(token)) return false;
    if (!Object.prototype.propertyIsEnumerable.call(value, token)) return false;
    value = Reflect.get(value, token);
  }
  return true;
}

/** `holder` is a list of one, so that a patch can replace the whole document. */
function apply(holder: unknown[], edit: JsonEdit, values: Values): boolean {
  const pointerTo = (written = ''): string => `/0${renderText(written, values, inPointer)}`;
  const tokensOf = (pointer: string): string[] => Pointer.fromJSON(pointer).tokens.slice(1);
  const [path, from] = [pointerTo(edit.path), pointerTo(edit.from)];
  const adds = edit.op === 'add' || edit.from !== undefined;
  const needed = adds ? tokensOf(path).slice(0, -1) : tokensOf(path);
  if (!exists(holder, tokensOf(from)) || !exists(holder, needed)) return false;
  const value = JSON.parse(JSON.stringify(render(edit.value, values) ?? null));
  const target = edit.op === 'test' ? JSON.parse(unmarked(holder)) : holder;
  if (adds && typeof Pointer.fromJSON(path).evaluate(holder).parent !== 'object') return false;
  return !applyPatch(target, [{ op: edit.op, path, from, value } as Operation])[0];
}

/** RFC 6902: every operation is applied, or none. */
export function patchJson(text: string, edits: JsonEdit[], values: Values): string {
  const holder = [jsonIn(mark(text))];
  if (holder[0] === undefined) throw new NotApplicable('it is not JSON');
  for (const [index, edit] of edits.entries()) {
    const why = edit.op === 'test' ? 'does not hold' : 'leads nowhere';
    if (!apply(holder, edit, values))
      throw new NotApplicable(`json[${index}], ${edit.op} ${pythonRepr(edit.from ?? edit.path)}, ${why}`);
    // Each copy can double it.
    if (edit.op === 'copy') requireFit(JSON.stringify(holder).length);
  }
  return unmarked(holder[0]);
}
