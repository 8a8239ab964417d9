// What a call's args or result are, as a site would read them. Sites differ, so a request may have several readings.
import { parse as parseForm } from 'node:querystring';
import { isObject, nestsDeeperThan } from '../../lib/issues.ts';
import { readValue } from '../paths.ts';
import type { Trouble } from '../problems.ts';

export const MAX_BODY_DEPTH = 200;
/** A form is copied for each way to read it, and a million fields would fill the heap. */
export const MAX_FIELDS = 100_000;

/** Why some of a call could not be read. */
export interface Lack extends Trouble {
  /** The body may hold no args at all, so this matters only if the site took it and a trigger did not match. */
  isGuess?: boolean;
}

export interface RequestSource {
  query: string;
  /** Unpacked, with its media type and charset. */
  body?: { bytes: Uint8Array; type: string; charset?: string };
  /** A multipart form's text fields, as JSON pairs of name and value. */
  fields?: string;
  /** The site is known to take the last of a repeated field. */
  takesLast: boolean;
}

/** Plain data, so that another thread can be given it. */
export type Source = { value: unknown } | { text: string } | { request: RequestSource };

/** One operation that a call asks for; a batch has several. */
export interface Item {
  /** How most sites read it. */
  usual: unknown[];
  /** How some read it. A trigger that matches only so fires, and marks the env. */
  unusual: unknown[];
}

export interface Readings {
  /** The items of a batch that have one of these fields; with none, the call as a whole. */
  itemsWith(names: PropertyKey[]): Item[];
  lack?: Lack;
}

type Fields = Record<string, unknown>;

export const unread = (detail: string): Lack => ({
  kind: 'body_unread',
  detail: `${detail}, so a fire may have been missed`,
});

export const isJsonType = (type: string): boolean => /^application\/json$|\+json$/.test(type);
export const isFormType = (type: string): boolean => type === 'application/x-www-form-urlencoded';

/** `curl -d` calls JSON a form and `fetch` calls it text, and many sites read it all the same. UTF-16 has NULs. */
export const mayBeJson = (bytes: Uint8Array): boolean =>
  /^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\[[\s\0]*)?(\{[\s\0]*(["}]|$)|$)/.test(
    Buffer.from(bytes.subarray(0, 64)).toString('latin1'),
  );

/** Rack reads a body with no label as a form. */
export const mayBeForm = (type: string, bytes: Uint8Array): boolean =>
  type === '' && /^[!-~]*=/.test(Buffer.from(bytes.subarray(0, 1024)).toString('latin1'));

const ALL_KEYS = { maxKeys: 0 };
const FIRST_KEYS = { maxKeys: MAX_FIELDS };
const AMPERSAND = 0x26;

const TOO_MANY_FIELDS: Lack = { ...unread(`a form has over ${MAX_FIELDS} fields`), kind: 'body_too_large' };

function hasTooManyFields({ body }: RequestSource): boolean {
  if (!body || !(isFormType(body.type) || mayBeForm(body.type, body.bytes))) return false;
  let fields = 1;
  for (const byte of body.bytes) if (byte === AMPERSAND) fields++;
  return fields > MAX_FIELDS;
}

function formIn(bytes: Uint8Array, decoder: InstanceType<typeof TextDecoder>): Fields {
  if (decoder.encoding === 'utf-8') return parseForm(decoder.decode(bytes), '&', '=', FIRST_KEYS);
  const toByte = (_: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
  const decode = (text: string): string =>
    decoder.decode(Buffer.from(text.replace(/%([\da-f]{2})/gi, toByte), 'latin1'));
  return parseForm(Buffer.from(bytes).toString('latin1'), '&', '=', { ...FIRST_KEYS, decodeURIComponent: decode });
}

function fieldsFrom(pairs: [string, string][]): Fields {
  const fields: Record<string, string | string[]> = Object.create(null);
  for (const [name, value] of pairs) {
    const earlier = fields[name];
    if (Array.isArray(earlier)) earlier.push(value);
    else fields[name] = earlier === undefined ? value : [earlier, value];
  }
  return fields;
}

/** With one value of each repeated field; undefined if none is repeated. */
function single(fields: Fields, at: 0 | -1): Fields | undefined {
  const repeated = Object.keys(fields).filter((name) => Array.isArray(fields[name]));
  if (repeated.length === 0) return undefined;
  return { ...fields, ...Object.fromEntries(repeated.map((name) => [name, (fields[name] as unknown[]).at(at)])) };
}

interface Content {
  json?: unknown;
  form?: Fields;
  /** The form as it reads to a site that pays no heed to its label or its charset. */
  otherwise?: Fields;
  lack?: Lack;
}

function contentOf({ body, fields }: RequestSource): Content {
  if (fields !== undefined) return { form: fieldsFrom(JSON.parse(fields)) };
  if (!body?.bytes.length) return {};
  const { bytes, type, charset } = body;
  const utf8 = new TextDecoder();
  const decoder = new TextDecoder(charset);
  const inUtf8 = (read: (decoder: typeof utf8) => unknown): Fields | undefined => {
    const value = decoder.encoding === 'utf-8' ? undefined : read(utf8);
    return isObject(value) && !JSON.stringify(value).includes('\ufffd') ? value : undefined;
  };
  const isJson = isJsonType(type) || mayBeJson(bytes);
  const text = isJson ? decoder.decode(bytes) : '';
  const json = isJson ? readValue(text) : text;
  if (typeof json === 'object') {
    if (!isFormType(type)) return { json, otherwise: inUtf8((other) => readValue(other.decode(bytes))) };
    return { json, otherwise: formIn(bytes, decoder) };
  }
  const lack =
    json === text && /\S/.test(text) ? { ...unread('a request body is not valid JSON'), isGuess: true } : undefined;
  if (!isFormType(type)) return { lack, otherwise: mayBeForm(type, bytes) ? formIn(bytes, utf8) : undefined };
  return { form: formIn(bytes, decoder), otherwise: inUtf8((other) => formIn(bytes, other)), lack };
}

function requestReadings(request: RequestSource): Readings {
  const wholeQuery: Fields = parseForm(request.query.slice(1), '&', '=', ALL_KEYS);
  let content: Content;
  try {
    content = contentOf(request);
  } catch {
    content = { lack: unread('a request body is in a character set that cannot be read') };
  }
  if (nestsDeeperThan(content.json, MAX_BODY_DEPTH))
    content = { lack: unread(`a request body nests deeper than ${MAX_BODY_DEPTH} levels`) };
  const { json, form = {} } = content;
  const lack = hasTooManyFields(request) ? TOO_MANY_FIELDS : content.lack;
  const batch = Array.isArray(json) ? json.filter(isObject) : [];

  function itemOf(query: Fields, members: Fields | undefined, otherwise: Fields | undefined): Item {
    const texts = { ...query, ...form };
    const merged = (fields: Fields | undefined): Fields[] => (fields ? [{ ...fields, ...members }] : []);
    const usual = [...merged(texts), ...merged(single(texts, -1))];
    const first = request.takesLast ? [] : merged(single(texts, 0));
    const clashes = Object.keys(query).some((name) => Object.hasOwn(form, name) || Object.hasOwn(members ?? {}, name));
    const overrides = [otherwise, clashes && query].flatMap((fields) =>
      fields ? [fields, single(fields, -1) ?? []].flat() : [],
    );
    return { usual, unusual: [...first, ...overrides.map((fields) => ({ ...usual[0], ...fields }))] };
  }

  let whole: Item | undefined;
  function itemsWith(names: PropertyKey[]): Item[] {
    const concerned = batch.filter((item) => names.some((name) => Object.hasOwn(item, name)));
    whole ??= itemOf(wholeQuery, isObject(json) ? json : undefined, content.otherwise);
    if (concerned.length === 0) return [whole];
    // Each item gets a copy, so only what is asked for.
    const [query = {}, otherwise] = [wholeQuery, content.otherwise].map(
      (fields) => fields && Object.fromEntries(Object.entries(fields).filter(([name]) => names.includes(name))),
    );
    return concerned.map((item) => itemOf(query, item, otherwise));
  }
  return { itemsWith, lack };
}

const only = (value: unknown): Readings => ({ itemsWith: () => [{ usual: [value], unusual: [] }] });

export function readingsOf(source: Source): Readings {
  if ('request' in source) return requestReadings(source.request);
  const value = 'text' in source ? readValue(source.text) : source.value;
  if (!nestsDeeperThan(value, MAX_BODY_DEPTH)) return only(value);
  // An agent's arguments were refused at this depth, so it is an upstream's answer.
  const lack: Lack = { ...unread(`a result nests deeper than ${MAX_BODY_DEPTH} levels`), cause: 'scenario' };
  return { ...only(null), lack };
}
