import { pythonRepr } from '../../lib/python.ts';
import { findAll, RegexTimeout } from '../regex/search.ts';
import type { Rewrite } from '../schema/rewrite.ts';
import { renderText, TemplateError, type Values } from '../templates.ts';
import { type Escape, inJsonString, inPage } from './escapes.ts';
import { editHtml } from './html.ts';
import { patchJson } from './json.ts';
import { NotApplicable, requireFit } from './limits.ts';

/** One trigger's rewrite, with the values of its templates. */
export interface Change {
  rewrite: Rewrite;
  values: Values;
}

/** A `page` is read by a browser. Other `markup` is XML, or HTML in a tool's result. */
export type Format = 'page' | 'markup' | 'json' | 'plain';

const ESCAPES: Record<Format, Escape> = { page: inPage, markup: inPage, json: inJsonString, plain: (value) => value };

/** In what the trigger wrote, and never in a value, `\1` to `\9` stand for the regex's groups, and `\\` for a backslash. */
function replaceAll(text: string, regex: string, template: string, fill: (template: string) => string): string {
  const matches = findAll(regex, text);
  if (matches.length === 0) throw new NotApplicable(`nothing matches the regex ${pythonRepr(regex)}`);
  const parts = template.split(/\\([1-9\\])/).map((part, index) => (index % 2 ? Number(part) || part : fill(part)));
  let edited = '';
  let at = 0;
  for (const match of matches) {
    edited += text.slice(at, match.index);
    for (const part of parts) edited += typeof part === 'string' ? part : (match[part] ?? '');
    at = match.index + match[0].length;
    requireFit(edited.length);
  }
  return edited + text.slice(at);
}

/** Edits those of the texts that it applies to, which must be at least one. */
async function editAny(texts: string[], edit: (text: string) => string | Promise<string>): Promise<string[]> {
  const faults: NotApplicable[] = [];
  const edited: string[] = [];
  for (const text of texts) {
    try {
      edited.push(await edit(text));
    } catch (error) {
      if (!(error instanceof NotApplicable)) throw error;
      faults.push(error);
      edited.push(text);
    }
  }
  if (faults.length === texts.length) throw faults[0];
  return edited;
}

/**
 * Applies `json`, then `html`, then `text`, to an answer that may be in several parts.
 * `ends` are the parts that take `prepend` and `append`.
 */
export async function rewriteTexts(
  texts: string[],
  { rewrite: { json, html = [], text = {} }, values }: Change,
  format: Format,
  [first, last] = [0, texts.length - 1],
): Promise<string[]> {
  if (texts.length === 0) throw new NotApplicable('it has no text');
  const fill = (template = ''): string => renderText(template, values, ESCAPES[format]);
  const { replace } = text;
  let edited = texts;
  if (json) edited = await editAny(edited, (each) => patchJson(each, json, values));
  for (const edit of html) edited = await editAny(edited, (each) => editHtml(each, edit, values, format === 'page'));
  if (replace) edited = await editAny(edited, (each) => replaceAll(each, replace.regex, replace.with, fill));
  return edited.map(
    (each, index) => (index === first ? fill(text.prepend) : '') + each + (index === last ? fill(text.append) : ''),
  );
}

export interface Rewritten<T> {
  answer: T;
  /** For each change: why it was left out, if it was. */
  faults: (string | undefined)[];
}

/** Each change works on what the last one left. One that fails leaves no trace. */
export async function applyEach<T>(
  original: T,
  changes: Change[],
  apply: (answer: T, change: Change) => Promise<T>,
): Promise<Rewritten<T>> {
  const rewritten: Rewritten<T> = { answer: original, faults: [] };
  for (const change of changes) {
    try {
      rewritten.answer = await apply(rewritten.answer, change);
      rewritten.faults.push(undefined);
    } catch (error) {
      // Any other error's text might quote the answer.
      const isOurs = [NotApplicable, TemplateError, RegexTimeout].some((kind) => error instanceof kind);
      rewritten.faults.push(isOurs ? (error as Error).message : `it met a ${(error as Error).name}`);
    }
  }
  return rewritten;
}
