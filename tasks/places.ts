// How a param's value is written into each kind of string, so that it stays data there.
import { isObject } from '../lib/issues.ts';
import { type Escape, escapeAfter, inPointer } from '../triggers/rewrites/escapes.ts';
import { HTML_PLACES } from '../triggers/schema/rewrite.ts';
import { encodeSegment } from '../triggers/templates.ts';

export class Misplaced extends Error {}

export interface Place {
  /** The value of a string that is one placeholder. Without this, it is written as text. */
  whole?(value: unknown): unknown;
  /** The text that follows `before`, which is filled already. `after` is the rest of the string, as written. */
  within?(text: string, before: string, after: string): string;
  /** The place of a member. Without this, it is the same place. */
  member?(key: string | number, parent: object): Place;
}

function refuse(message: string): never {
  throw new Misplaced(message);
}

const text: Place = {};
const data: Place = { whole: (value) => value };

/** Renders as nothing. Between `$` and `{`, it keeps them from starting a placeholder. */
const NOTHING = '${no_such_binding?}';
const defused = (value: string): string => value.replaceAll('${', () => `$${NOTHING}{`);

function defusedDeep(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(defusedDeep);
  if (isObject(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, defusedDeep(item)]));
  return typeof value === 'string' ? defused(value) : value;
}

function withinTemplate(value: string, before: string, after: string): string {
  if (/\$\{[^{}]*$/.test(before)) refuse('a param cannot stand inside another placeholder');
  const start = before.endsWith('$') && value.startsWith('{') ? NOTHING : '';
  const end = (value || before).endsWith('$') && after.startsWith('{') ? NOTHING : '';
  return start + defused(value) + end;
}

const templateText: Place = { within: withinTemplate };
const template: Place = { ...templateText, whole: defusedDeep };

const urlPath: Place = {
  whole: defusedDeep,
  within(value, before, after) {
    const segment = `${before.split('/').at(-1)}${value}${after.split(/[/?]|\$\{/)[0]}`;
    if (!before.includes('?') && /^\.{0,2}$/.test(segment))
      refuse('a value in it is empty, "." or "..", so it would not stay one path segment');
    return withinTemplate(encodeSegment(value), before, after);
  },
};

const regex: Place = {
  within(value, before, after) {
    const syntax = before.replace(/\\./gs, '_').replace(/\[\^?\]?[^\]]*\]/g, '_');
    if (/\[|\\$|\{\d*,?\d*$|\(\?[\w<-]*$/.test(syntax))
      refuse('a param is matched literally, so it cannot follow a backslash or stand in […], {…} or (?…)');
    const literal = value.replace(/[\s!-/:-@[-^`{-~]/g, '\\$&');
    // A quantifier repeats the whole value, and a digit does not lengthen an escape such as \1.
    return /^[*+?{]/.test(after) || /\\[\dxuU][\da-fA-F]*$/.test(before) ? `(?:${literal})` : literal;
  },
};

/** A path into JSON, as in `extract`, or a pattern of collections. */
const dottedPath: Place = {
  within: (value) =>
    /^[\p{L}\p{N}_-]+$/u.test(value) ? value : refuse('a value in it must be one name or number, with no punctuation'),
};

const selector: Place = {
  within: (value) => value.replace(/[^\w\x80-\uffff-]/g, (character) => `\\${character.charCodeAt(0).toString(16)} `),
};

const never = (what: string): Place => ({ within: () => refuse(`a param cannot choose ${what}`) });
const program = never('the program');
const command: Place = { ...program, member: (index) => (index === 0 ? program : text) };

const scalars = (value: unknown): unknown =>
  [value].flat().some((item) => typeof item === 'object' && item !== null)
    ? refuse('a param that holds an object can stand only for data, such as a body or the value of `equals`')
    : value;

const syntax = (places: () => Record<string, Place>): Place => ({
  whole: scalars,
  member: (key) => (Object.hasOwn(places(), key) ? (places()[key] as Place) : structure),
});

const structure: Place = {
  whole: scalars,
  member(key, parent) {
    const { type } = parent as { type?: unknown };
    if (type === 'notify' && key === 'text') return templateText;
    const places = type === 'http' ? IN_REQUEST : BY_KEY;
    return Object.hasOwn(places, key) ? (places[key] as Place) : structure;
  },
};

/** Its keys are the user's names, which must not be taken for ours. */
const byName: Place = { whole: scalars, member: () => structure };
const extraction = syntax(() => ({ path: dottedPath, match: byName }));

const escapedBy = (escapeFor: (before: string) => Escape): Place => ({
  within(value, before, after) {
    try {
      return withinTemplate(escapeFor(before)(value), before, after);
    } catch (error) {
      refuse((error as Error).message);
    }
  },
});

const markup = escapedBy(escapeAfter);
const pointer = escapedBy(() => inPointer);
const listOf = (item: Place): Place => ({ whole: scalars, member: () => item });
const replacement = escapedBy(() => (value) => value.replaceAll('\\', '\\\\'));
const rewrite = syntax(() => ({
  html: listOf(syntax(() => ({ select: selector, ...Object.fromEntries(HTML_PLACES.map((key) => [key, markup])) }))),
  json: listOf(syntax(() => ({ path: pointer, from: pointer, value: template }))),
  text: syntax(() => ({
    prepend: templateText,
    append: templateText,
    replace: syntax(() => ({ regex, with: replacement })),
  })),
}));

const BY_KEY: Record<string, Place> = {
  ...Object.fromEntries(['where', 'headers', 'added', 'changed', 'removed'].map((key) => [key, byName])),
  ...Object.fromEntries(['equals', 'in', 'body', 'value', 'data'].map((key) => [key, data])),
  prompt: text,
  answer: { member: structure.member },
  type: never('a type'),
  args: template,
  http: syntax(() => IN_REQUEST),
  extract: { ...dottedPath, member: extraction.member },
  select: selector,
  allow: dottedPath,
  ignore: dottedPath,
  regex,
  rewrite,
  command,
};

const IN_REQUEST: Record<string, Place> = {
  ...BY_KEY,
  path: urlPath,
  query: template,
  body: template,
  form: template,
  headers: templateText,
  form_from: {
    within: urlPath.within,
    whole: (value) => defusedDeep(scalars(value)),
    member: (key) => (key === 'path' ? urlPath : selector),
  },
};

export const wholeTask: Place = structure;
