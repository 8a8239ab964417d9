// What is kept of a request and its answer when an env records bodies.
import { isObject, MAX_DEPTH, nestsDeeperThan, stringsIn } from '../lib/issues.ts';
import { jsonOrText } from './paths.ts';

export interface RecordedBody {
  type: string;
  text?: string;
  /** Why there is no text. */
  omitted?: string;
}

export interface Recorded {
  query?: string;
  request?: RecordedBody;
  response?: RecordedBody;
}

const ALWAYS = ['password', 'passwd', 'secret', 'token', 'apikey', 'authorization'];
const HIDDEN = '[secret]';
/** Each becomes a pattern, and the agent decides how many there are. */
const ECHOES = { count: 20, length: 200 };
const FORM = 'application/x-www-form-urlencoded';

const folded = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, '');

const IN_HTML: Record<string, string>[] = [
  { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;' },
  { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#x27;' },
  { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&#34;', "'": '&#39;' },
];
/** A secret this short is hidden only as a word of its own. */
const MAX_SHORT_SECRET = 3;

function spellingsOf(secret: string): string[] {
  const inForm = new URLSearchParams({ '': secret }).toString().slice(1);
  const inUrl = encodeURIComponent(secret.replace(/\p{Surrogate}/gu, ''));
  const inHtml = IN_HTML.map((entities) => secret.replace(/[&<>"']/g, (character) => entities[character] as string));
  return [secret, inForm, inUrl, JSON.stringify(secret).slice(1, -1), ...inHtml];
}

/** Only literal texts: the agent chooses the secrets, and could make a looser pattern backtrack without end. */
function hiding(secrets: string[]): (text: string) => string {
  const patterns = [...new Set(secrets.flatMap(spellingsOf).filter(Boolean))]
    .sort((a, b) => b.length - a.length)
    .map((spelling) => {
      const literal = spelling.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
      return spelling.length > MAX_SHORT_SECRET ? literal : `(?<![a-z\\d])${literal}(?![a-z\\d])`;
    });
  const pattern = new RegExp(patterns.join('|'), 'gi');
  return (text) => (patterns.length === 0 ? text : text.replace(pattern, HIDDEN));
}

/** Hides the fields whose names hold one of `names`, and their values wherever else they appear. */
export function redactRecorded({ query, request, response }: Recorded, names: string[]): Recorded {
  const parts = [...ALWAYS, ...names.map(folded)];
  const secrets: string[] = [];

  const namesSecret = (text: string): boolean => parts.some((part) => folded(text).includes(part));

  function field(name: string, value: unknown): unknown {
    if (!namesSecret(name)) return inJson(value);
    secrets.push(...(typeof value === 'number' ? [String(value)] : stringsIn(value)).slice(0, ECHOES.count));
    return HIDDEN;
  }
  function inJson(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(inJson);
    // Such as GraphQL's `variables` in a query.
    if (typeof value === 'string' && /^\s*[[{]/.test(value)) return inJsonText(value) ?? value;
    return isObject(value) ? Object.fromEntries(Object.entries(value).map((pair) => [pair[0], field(...pair)])) : value;
  }
  /** Undefined if it is no JSON object or list. */
  function inJsonText(text: string): string | undefined {
    const value = jsonOrText(text);
    if (typeof value !== 'object') return undefined;
    if (nestsDeeperThan(value, MAX_DEPTH)) return HIDDEN;
    const found = secrets.length;
    const redacted = JSON.stringify(inJson(value));
    return secrets.length > found ? redacted : text;
  }
  function inForm(text: string): string {
    const pairs = text.split('&').map((pair) => {
      const [name = '', value = ''] = [...new URLSearchParams(pair)][0] ?? [];
      return field(name, value) === value ? pair : `${pair.split('=')[0]}=${HIDDEN}`;
    });
    return pairs.join('&');
  }
  function inBody(body?: RecordedBody): RecordedBody | undefined {
    if (body?.text === undefined) return body;
    const { type } = body;
    const text = inJsonText(body.text) ?? (type === FORM ? inForm(body.text) : undefined);
    if (text === HIDDEN) return { type, omitted: 'nested too deeply' };
    if (text !== undefined) return { type, text };
    // Most pages have such a word.
    const mayHoldSecret = (body === request || type.endsWith('json')) && namesSecret(body.text);
    return mayHoldSecret ? { type, omitted: 'it names a secret, and is neither a form nor JSON' } : body;
  }

  const byName = { query: query && inForm(query), request: inBody(request), response: inBody(response) };
  const hide = hiding([...new Set(secrets)].filter(({ length }) => length <= ECHOES.length).slice(0, ECHOES.count));
  const inText = (body?: RecordedBody): RecordedBody | undefined =>
    body?.text === undefined ? body : { ...body, text: hide(body.text) };
  return {
    query: byName.query && hide(byName.query),
    request: inText(byName.request),
    response: inText(byName.response),
  };
}
