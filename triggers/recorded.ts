// What is kept of a request and its answer when an env records bodies.
import { isObject, MAX_DEPTH, nestsDeeperThan, stringsIn } from '../lib/issues.ts';
import { jsonOrText } from './paths.ts';
import { hideSecrets } from './redaction.ts';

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

/** Hides the fields whose names hold one of `names`, and their values wherever else they appear. */
export function redactRecorded({ query, request, response }: Recorded, names: string[]): Recorded {
  const parts = [...ALWAYS, ...names.map(folded)];
  const secrets: string[] = [];

  function field(name: string, value: unknown): unknown {
    if (!parts.some((part) => folded(name).includes(part))) return inJson(value);
    secrets.push(...(typeof value === 'number' ? [String(value)] : stringsIn(value)));
    return HIDDEN;
  }
  function inJson(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(inJson);
    return isObject(value) ? Object.fromEntries(Object.entries(value).map((pair) => [pair[0], field(...pair)])) : value;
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
    const value = jsonOrText(body.text);
    if (typeof value !== 'object') return body.type === FORM ? { ...body, text: inForm(body.text) } : body;
    if (nestsDeeperThan(value, MAX_DEPTH)) return { type: body.type, omitted: 'nested too deeply' };
    const found = secrets.length;
    const redacted = JSON.stringify(inJson(value));
    return secrets.length > found ? { ...body, text: redacted } : body;
  }

  const byName = { query: query && inForm(query), request: inBody(request), response: inBody(response) };
  const echoed = [...new Set(secrets)].filter(({ length }) => length <= ECHOES.length).slice(0, ECHOES.count);
  const hide = (body?: RecordedBody): RecordedBody | undefined =>
    body?.text === undefined ? body : { ...body, text: hideSecrets(body.text, echoed) };
  return {
    query: byName.query && hideSecrets(byName.query, echoed),
    request: hide(byName.request),
    response: hide(byName.response),
  };
}
