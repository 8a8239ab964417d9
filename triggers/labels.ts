import type { Predicate } from './predicates.ts';
import type { Action } from './schema/actions.ts';
import type { CallPattern, When } from './schema/when.ts';

/** What provoked a fire, as the log shows it. Never a query string or a body. */
export type Provoking =
  | { source: 'website'; app: string; method: string; path: string; op?: string; status: number | null; role: string }
  | { source?: undefined; tool: string; role: string }
  | { source: 'clock' };

/** "GET shop /api/orders/7". */
export function callLabel(provoking: Provoking): string {
  if (provoking.source === 'clock') return 'clock';
  return provoking.source === 'website' ? `${provoking.method} ${provoking.app} ${provoking.path}` : provoking.tool;
}

/** "GET shop /api/orders/7 → 200 (default)". */
export function provokingLabel(provoking: Provoking): string {
  if (provoking.source === 'clock') return callLabel(provoking);
  const status = provoking.source === 'website' && provoking.status ? ` → ${provoking.status}` : '';
  return `${callLabel(provoking)}${status} (${provoking.role})`;
}

export function predicateLabel(predicate: Predicate): string {
  if (predicate.regex !== undefined) return `matching /${predicate.regex}/`;
  if (predicate.equals !== undefined) return JSON.stringify(predicate.equals);
  if (predicate.exists !== undefined) return predicate.exists ? 'present' : 'absent';
  if (predicate.not) return `not ${predicateLabel(predicate.not)}`;
  if (predicate.in) return `one of ${JSON.stringify(predicate.in)}`;
  const combined = predicate.any ?? predicate.all;
  if (combined) return `(${combined.map(predicateLabel).join(predicate.any ? ' or ' : ' and ')})`;
  const signs = { gt: '>', gte: '≥', lt: '<', lte: '≤' } as const;
  return Object.entries(signs)
    .filter(([name]) => name in predicate)
    .map(([name, sign]) => `${sign} ${predicate[name as keyof typeof signs]}`)
    .join();
}

function patternLabel({ tool, is_error, method, app, op, path, status }: CallPattern): string {
  if (tool !== undefined) return `${tool === '*' ? 'any tool' : tool}${is_error === true ? ' → an error' : ''}`;
  const target = op ?? (typeof path?.equals === 'string' ? path.equals : path && predicateLabel(path));
  return [method, app, target, status && `→ ${predicateLabel(status)}`].filter(Boolean).join(' ');
}

/** Reads the whole `when`, and the shortened one in /triggers/state. */
export function whenLabel(when: When): string {
  if (when.type !== 'time') {
    const what = when.type === 'state' ? 'a state check passes' : patternLabel(when);
    return when.after === undefined ? what : `${what}, after ${when.after}`;
  }
  const { at, after, offset, every, count, until, unless } = when;
  return [
    at && `at ${at}`,
    after && `${offset} after ${after}`,
    every && `every ${typeof every === 'string' ? every : `${every.mean} on average`}`,
    count && `${count} times`,
    until && `until ${until}`,
    unless && `unless ${patternLabel(unless)}`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function actionLabel(action: Action): string {
  switch (action.type) {
    case 'tool':
      return action.tool;
    case 'http':
      return `${action.method} ${action.app} ${action.path.split('?')[0]}`;
    case 'permission':
      return `${action.action} tools for ${action.role}`;
    case 'nl':
      return `instruct ${action.executor ?? 'the executor'}`;
    case 'notify':
      return `notify ${action.to ?? 'default'} on ${action.channel}`;
  }
}

export const shorten = (text: string, length: number): string =>
  text.length <= length ? text : `${text.slice(0, length - 1).replace(/\p{Surrogate}$/u, '')}…`;

/** "carrier-emails: GET shop /api/orders/7 → cancel_order". */
export const fireLabel = (triggerId: string, call: string, actions: string[]): string =>
  `${triggerId}: ${call}${actions.length > 0 ? ` → ${actions.join(', ')}` : ''}`;

/** For a signal or a local activity. Temporal keeps names that begin with `__temporal_` for itself. */
export const temporalName = (text: string): string => shorten(text.replace(/^_+|\p{Cc}/gu, ' '), 160);

/** The Temporal UI shows a summary as one line of Markdown, of at most 200 bytes. A path must not become a link. */
export function temporalSummary(text: string): string {
  let summary = shorten(
    text.replace(
      /[\p{Cc}[\]<>`*]/gu,
      (unsafe) => `%${unsafe.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`,
    ),
    200,
  );
  while (new TextEncoder().encode(summary).length > 200) summary = shorten(summary, summary.length - 2);
  return summary;
}
