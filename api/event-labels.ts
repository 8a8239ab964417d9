import { callLabel, type Provoking, provokingLabel } from '../triggers/labels.ts';
import { PROBLEM_KINDS } from '../triggers/problems.ts';
import type { FiringEvent, TrajectoryLine } from './shapes.ts';

type Fields = Record<string, unknown>;

/** The lines of the firing log that say that something went wrong. */
export const FAILED_EVENT_KINDS: readonly string[] = [...PROBLEM_KINDS, 'failed', 'chain_stopped'];

export const FAILED_LINE_TYPE = /failed|refused/;

/** The lines of the trajectory that say again what the firing log says. */
export const REPEATED_LINE_TYPES: readonly string[] = [
  'trigger_fired',
  'internal_tool_call',
  'internal_http_call',
  'trigger_barrier_timeout',
];

const words = (kind: string): string => kind.replaceAll('_', ' ');

const withCause = (what: string, cause: unknown): string =>
  typeof cause === 'string' && cause ? `${what}: ${cause}` : what;

/** What an action did, from the fields that its log lines carry. */
function doneLabel({ tool, app, method, path, nl, executor, notify, role, action }: Fields): string | undefined {
  if (tool) return String(tool);
  if (app) return `${method} ${app} ${String(path).split('?')[0]}`;
  if (nl ?? executor) return `instruct ${executor ?? 'the executor'}`;
  if (notify) return `notify on ${notify}`;
  return action ? `${action} tools for ${role}` : undefined;
}

export const actionOf = (event: FiringEvent, about: unknown = {}): string =>
  doneLabel(about as Fields) ?? `action ${event.action_index}`;

const callOf = ({ provoking }: FiringEvent): string => provokingLabel(provoking as Provoking);

const shortfallOf = ({ check, wanted, got }: FiringEvent): unknown =>
  check && `it wanted ${check} to be ${wanted}, and got ${got}`;

const EVENT_LABELS: Record<string, (event: FiringEvent) => string> = {
  added: () => 'registered',
  detected(event) {
    if (event.first_mark)
      return event.due === 1 ? `due at ${event.first_mark}` : `${event.due} marks due, up to ${event.last_mark}`;
    return `${callOf(event)}${event.queued ? `, behind ${event.queued} more` : ''}`;
  },
  anchored: ({ anchor, mark }) => `set for ${mark} by ${anchor}`,
  not_anchored: ({ anchor, detail }) => withCause(`not set by ${anchor}`, detail),
  reanchored: ({ dropped_mark }) => `the clock was set anew, so the mark at ${dropped_mark} was dropped`,
  delayed: (event) => `${actionOf(event, event)} waits ${event.virtual_seconds} s`,
  deferred: (event) => `${actionOf(event, event)} waits for working hours, until ${event.until}`,
  verify_ok: (event) => `${actionOf(event, event.action)} verified`,
  verify_failed: (event) =>
    withCause(`${actionOf(event, event.sent)} failed its verify`, event.detail ?? shortfallOf(event)),
  action_ok: (event) => actionOf(event, event.detail),
  action_skipped: (event) => `${actionOf(event, event.detail)} skipped, as its 'if' did not hold`,
  action_failed: (event) => withCause(`${actionOf(event, event)} failed`, event.detail),
  rewritten: ({ detail }) => String(detail),
  fired: ({ fire_count }) => (fire_count === 1 ? 'fired' : `fired (${fire_count} times)`),
  failed: (event) =>
    withCause(event.action_index === undefined ? 'failed' : `failed at ${actionOf(event)}`, event.detail),
  cancelled: (event) => (event.anchor ? `cancelled with ${event.anchor}` : `cancelled by ${callOf(event)}`),
};

/** A line of the firing log in words, without its trigger's id. */
export const eventLabel = (event: FiringEvent): string =>
  EVENT_LABELS[event.kind]?.(event) ?? withCause(words(event.kind), event.detail);

const internalLabel = (line: TrajectoryLine): string =>
  `${line.trigger_id}: ${doneLabel(line)}${line.ok ? '' : ' failed'}`;

const LINE_LABELS: Record<string, (line: TrajectoryLine) => string> = {
  http_request: (line) => provokingLabel({ ...line, source: 'website', app: line.service } as unknown as Provoking),
  tool_call: ({ tool_call, role }) =>
    provokingLabel({ tool: String((tool_call as Fields).function_name), role: String(role) }),
  tool_call_result: ({ tool_call_result }) =>
    (tool_call_result as Fields).isError ? 'the tool returned an error' : 'the tool answered',
  tool_call_failed: ({ error }) => withCause('the tool gave no answer', error),
  trigger_fired({ trigger_id, provoking_request, provoking_tool }) {
    const call = provoking_request
      ? callLabel({ ...provoking_request, source: 'website' } as Provoking)
      : provoking_tool;
    return `${trigger_id} fires${call ? ` on ${call}` : ''}`;
  },
  host_refused: ({ method, host, port }) =>
    `${method} ${host}:${port} was refused, as it is not one of the env's names`,
  internal_tool_call: internalLabel,
  internal_http_call: internalLabel,
  trigger_barrier_timeout: ({ trigger_ids, timeout_s }) =>
    `the barrier of ${(trigger_ids as string[]).join(', ')} timed out after ${timeout_s} s`,
};

/** For a kind of line with no words of its own: the call that it is about, as far as it names one. */
function plainLabel({ event_type, method, service, host, path, status, detail }: TrajectoryLine): string {
  const call = [method, service ?? host, path, status && `→ ${status}`].filter(Boolean).join(' ');
  return withCause(withCause(words(event_type), call), detail);
}

/** A line of the trajectory in words. It never holds arguments or results. */
export function lineLabel(line: TrajectoryLine): string {
  const remarks = [
    line.intercepted && 'intercepted',
    line.rewritten_by && `rewritten by ${(line.rewritten_by as string[]).join(', ')}`,
    line.unanswered && 'as the site gave no answer',
  ];
  return [(LINE_LABELS[line.event_type] ?? plainLabel)(line), ...remarks.filter(Boolean)].join(', ');
}
