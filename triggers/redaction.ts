import { isObject } from '../lib/issues.ts';
import { pythonLength, pythonTypeName } from '../lib/python.ts';
import { render, type Values } from './templates.ts';

const KEPT_KEY = /^(id|action|createdTime|fileName|kind|mimeType|modifiedTime|name|role|title|type)$|(Id|_id)$/;
const MAX_KEPT_LENGTH = 200;

const hide = (scalar: unknown): object => ({
  redacted: { type: pythonTypeName(scalar), ...(typeof scalar === 'string' && { len: pythonLength(scalar) }) },
});

/** Keeps the structure, and only those scalars whose key says that they identify something. */
export function redact(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => redact(item, key));
  if (isObject(value))
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, redact(item, name)]));
  const kept = KEPT_KEY.test(key) && (typeof value !== 'string' || pythonLength(value) <= MAX_KEPT_LENGTH);
  return kept ? value : hide(value);
}

/** As `redact` on the rendered template, but what came from `values` is hidden whole, under every key. */
export function redactTemplated(template: unknown, values: Values, key = ''): unknown {
  if (Array.isArray(template)) {
    return template.map((item) => redactTemplated(item, values, key)).filter((item) => item !== undefined);
  }
  if (isObject(template)) {
    return Object.fromEntries(
      Object.entries(template).map(([name, item]) => [name, redactTemplated(item, values, name)]),
    );
  }
  const rendered = render(template, values);
  if (rendered === undefined) return undefined;
  if (rendered === template) return redact(template, key);
  // Even an object's keys are the request's text.
  if (Array.isArray(rendered) || isObject(rendered))
    return { redacted: { type: isObject(rendered) ? 'dict' : 'list' } };
  return hide(rendered);
}

/** A character as it is, or escaped for a URL, for HTML, or in a string of JSON or of a programming language. */
function spellingsOf(character: string): string {
  if (/[a-z\d]/i.test(character)) return character;
  const itself = `\\u{${character.codePointAt(0)?.toString(16)}}`;
  const inUrl = `(?:%(?:25)?[\\da-f]{2}){${Buffer.byteLength(character)}}${character === ' ' ? '|\\+' : ''}`;
  const inString = `(?:\\\\{1,2}u[\\da-f]{4}){${character.length}}|(?:\\\\x[\\da-f]{2}){1,4}|\\\\{1,3}(?:${itself}|[nrt])`;
  return `(?:${inUrl}|&(?:amp;)?#?\\w{1,8};|${inString}|${itself})`;
}

/** A secret this short is hidden only as a word of its own, or little would be left of a text. */
const MAX_SHORT_SECRET = 3;
/** A long secret is hidden piece by piece, which keeps each pattern small. */
const SECRET_PIECE = /.{1,64}(?:.{1,16}$)?/gsu;

/** For an upstream's text that is about to be quoted. */
export function hideSecrets(text: string, secrets: string[]): string {
  const patterns = [...new Set(secrets.flatMap((secret) => secret.match(SECRET_PIECE) ?? []))]
    .sort((a, b) => b.length - a.length)
    .map((secret) => {
      const pattern = [...secret].map(spellingsOf).join('');
      return secret.length > MAX_SHORT_SECRET ? pattern : `(?<![a-z\\d])${pattern}(?![a-z\\d])`;
    });
  return patterns.length === 0 ? text : text.replace(new RegExp(patterns.join('|'), 'giu'), '[secret]');
}
