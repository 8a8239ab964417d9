import { isObject, type Path, Refusal, sentence } from '../../lib/issues.ts';
import { variable } from '../variables.ts';

const REFERENCE = /\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

// Triggers and prompts are left alone: their `${…}` belongs to templates.
const PLAIN_PLACES = [
  '*.*.url',
  'executor.a2a_url',
  'executors.*.a2a_url',
  'agents.*.http',
  'agents.*.a2a',
  '*.*.env.*',
  'receivers.*.prefix',
  'automations.*.onFinish.url',
  'websites.*.identities.*.login.path',
];
const SECRET_PLACES = [
  '*.*.controlToken',
  '*.*.roleKey',
  'agents.*.headers.*',
  'servers.*.headers.*',
  'websites.*.identities.*.headers.*',
  'websites.*.identities.*.basic.*',
  'websites.*.identities.*.login.form.*',
  'automations.*.trigger.signingSecret',
  'receivers.*.secret',
];

/** Calls `replace` on each string at `pattern`, where `*` is any key. What aliases share is copied, not changed. */
function mapAt(value: unknown, pattern: string[], replace: (text: string, path: Path) => string, path: Path): unknown {
  const [step, ...rest] = pattern;
  if (step === undefined) return typeof value === 'string' ? replace(value, path) : value;
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      key,
      step === '*' || step === key ? mapAt(item, rest, replace, [...path, key]) : item,
    ]),
  );
}

/** Fills in `${NAME}` and `${NAME:-default}`. `secretNames` are the variables that were read as secrets. */
export function substitute(written: unknown): { value: unknown; secretNames: Set<string> } {
  const secretNames = new Set<string>();
  let value = written;
  for (const place of [...PLAIN_PLACES, ...SECRET_PLACES]) {
    const fill = (text: string, path: Path): string =>
      text.replace(REFERENCE, (whole, escaped: string, name: string, fallback?: string) => {
        if (escaped) return whole.slice(1);
        if (SECRET_PLACES.includes(place)) secretNames.add(name);
        const found = variable(name) ?? fallback;
        if (found !== undefined) return found;
        throw new Refusal(sentence(path, `${name} is not set; set it, or write \${${name}:-a default}`), { path });
      });
    value = mapAt(value, place.split('.'), fill, []);
  }
  return { value, secretNames };
}
