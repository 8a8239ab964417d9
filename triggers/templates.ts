import { isObject, LOSES_DIGITS, losesDigits, own, stringsIn } from '../lib/issues.ts';
import { pythonJson, pythonRepr, pythonStr, SpeltNumber } from '../lib/python.ts';
import { type CallPart, type CallPath, parseCallPath, readPath, readValue } from './paths.ts';

export interface Placeholder {
  /** `args.to`, or a binding's name. */
  name: string;
  optional: boolean;
  /** Absent for a check binding. */
  source?: CallPath;
  /** It was written `$${name}`. Unless the name is bound, that stands for the text `${name}`. */
  isEscaped?: boolean;
}

/** What placeholders stand for, by name. */
export type Values = Record<string, unknown>;

export class TemplateError extends Error {}

export const BINDING_NAME = /^[\p{L}\p{N}_]+$/u;
const PLACEHOLDER = /(\$?)\$\{([^{}]*)\}/g;
const WHOLE = /^\$\{([^{}]*)\}$/;
const SHAPES = 'write ${args.<path>}, ${result.<path>} or ${<binding>}';

function parsePlaceholder(inner: string): Placeholder {
  const optional = inner.endsWith('?');
  const name = optional ? inner.slice(0, -1) : inner;
  if (name === 'args' || name === 'result') return { name, optional, source: { part: name, steps: [] } };
  if (/^(args|result)\.$/.test(name)) throw new Error(`\${${inner}} has an empty path`);
  if (BINDING_NAME.test(name)) return { name, optional };
  let cause = 'it must be a check binding name, or start with args or result';
  try {
    const source = parseCallPath(name);
    if (source) return { name, optional, source };
  } catch (error) {
    cause = (error as Error).message;
  }
  throw new Error(`\${${inner}} is not a placeholder: ${cause}`);
}

/** Every placeholder at any depth. Throws on text that starts like one and is not. */
export const placeholdersIn = (template: unknown): Placeholder[] =>
  stringsIn(template).flatMap((text) => {
    const stray = /\$\{.{0,30}/s.exec(text.replace(PLACEHOLDER, ' '));
    if (stray) throw new Error(`${pythonRepr(stray[0])} is not a placeholder: ${SHAPES}`);
    return [...text.matchAll(PLACEHOLDER)].map(([, dollar, inner]) => ({
      ...parsePlaceholder(inner as string),
      ...(dollar && { isEscaped: true }),
    }));
  });

export const mentionsCall = (text: string): boolean => /\$\{(args|result)[.[]/.test(text);

const holdsSpeltNumber = (value: unknown): boolean =>
  value instanceof SpeltNumber || (typeof value === 'object' && Object.values(value ?? {}).some(holdsSpeltNumber));

/** Values are stored as JSON, which forgets how a number was spelt. Such a value's text is kept under this name. */
const textName = (name: string): string => `text of ${name}`;

/** Only what the placeholders name, so that nothing else of a call is ever stored. */
export function pickValues(placeholders: Placeholder[], call: Partial<Record<CallPart, unknown>>): Values {
  const values: Values = {};
  for (const { name, source } of placeholders) {
    if (!source) continue;
    values[name] = readPath(call[source.part], source.steps);
    if (holdsSpeltNumber(values[name])) values[textName(name)] = pythonJson(values[name]);
  }
  return values;
}

const DROPPED = Symbol('dropped');
const LITERAL = Symbol('literal');

function resolve({ name, optional, source }: Placeholder, values: Values): unknown {
  const text = values[textName(name)];
  if (typeof text === 'string') return readValue(text);
  const value = own(values, name) ?? null;
  if (value != null) return value;
  if (optional) return DROPPED;
  if (source) throw new TemplateError(`unresolved placeholder \${${name}}`);
  return LITERAL;
}

const asText = (value: unknown): string => (typeof value === 'string' ? value : pythonJson(value));

/** Values go in once: a value that itself looks like a placeholder stays text. */
export const renderText = (
  template: string,
  values: Values,
  encode: (text: string, at: number) => string = (text) => text,
): string =>
  template.replace(PLACEHOLDER, (_, dollar, inner, at) => {
    const value = resolve(parsePlaceholder(inner), values);
    if (value === LITERAL) return `\${${inner}}`;
    return dollar + (value === DROPPED ? '' : encode(asText(value), at));
  });

function renderValue(template: unknown, values: Values): unknown {
  if (Array.isArray(template))
    return template.map((item) => renderValue(item, values)).filter((item) => item !== DROPPED);
  if (isObject(template)) {
    const members = Object.entries(template).map(([key, item]) => [key, renderValue(item, values)]);
    return Object.fromEntries(members.filter(([, item]) => item !== DROPPED));
  }
  if (typeof template !== 'string') return template;
  const whole = WHOLE.exec(template);
  if (!whole) return renderText(template, values);
  const placeholder = parsePlaceholder(whole[1] as string);
  const value = resolve(placeholder, values);
  if (value === LITERAL) return template;
  if (!placeholder.source) return value === DROPPED ? value : pythonStr(value);
  if (losesDigits(value)) throw new TemplateError(`${template} ${LOSES_DIGITS}`);
  return value;
}

export function render(template: unknown, values: Values): unknown {
  const rendered = renderValue(template, values);
  return rendered === DROPPED ? undefined : rendered;
}

/** A lone surrogate, which JSON can carry and a URL cannot, becomes U+FFFD. */
export const encodeSegment = (text: string): string => encodeURIComponent(text.replace(/\p{Surrogate}/gu, '\ufffd'));

/** A path and query in which each value stays one path segment or one query value. */
export function renderTarget(path: string, query: unknown, values: Values): string {
  const rendered = renderText(path, values, encodeSegment).replace(/[^\x21-\x7e]+/g, encodeSegment);
  const written = path.replace(PLACEHOLDER, '$1\0').split('?')[0]?.split('/') ?? [];
  for (const [index, segment] of rendered.split('?')[0]?.split('/').entries() ?? []) {
    if (written[index]?.includes('\0') && /^\.{0,2}$/.test(segment)) {
      throw new TemplateError(`a value in ${path} is empty, "." or "..", so it would not stay one path segment`);
    }
  }
  const pairs = Object.entries(render(query ?? {}, values) as Values).flatMap(([key, value]) =>
    [value]
      .flat()
      .map((item) => `${encodeSegment(key)}=${encodeSegment(typeof item === 'string' ? item : JSON.stringify(item))}`),
  );
  return pairs.length === 0 ? rendered : `${rendered}${rendered.includes('?') ? '&' : '?'}${pairs.join('&')}`;
}

/** By field. `true` and `false` are kept, since for a checkbox they mean ticked or not. */
export type FormValues = Record<string, (string | boolean)[]>;

export const spellForm = (form: Values): FormValues =>
  Object.fromEntries(
    Object.entries(form).map(([field, value]) => [
      field,
      [value].flat().map((item) => (typeof item === 'boolean' ? item : asText(item))),
    ]),
  );

export const renderForm = (form: object, values: Values): FormValues => spellForm(render(form, values) as Values);

export const HEADER_VALUE = /^[\t\x20-\x7e]*$/;

export function renderHeaders(headers: object, values: Values): Record<string, string> {
  const rendered = Object.entries(render(headers, values) as Values).map(([name, value]) => {
    if (HEADER_VALUE.test(asText(value))) return [name, asText(value)];
    throw new TemplateError(`a value in the header ${name} is not printable ASCII on one line`);
  });
  return Object.fromEntries(rendered);
}
