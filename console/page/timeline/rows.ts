import {
  actionOf,
  eventLabel,
  FAILED_EVENT_KINDS,
  FAILED_LINE_TYPE,
  lineLabel,
  REPEATED_LINE_TYPES,
} from '../../../api/event-labels.ts';
import { eventTime, lineTime } from '../../../api/log-times.ts';
import type { Running, TimelineEvent, TrajectoryLine } from '../../../api/shapes.ts';
import { callLabel, type Provoking } from '../../../triggers/labels.ts';
import type { Logs } from './pages.ts';

export interface Row {
  key: string;
  actor: 'agent' | 'world';
  kind: string;
  trigger?: string | null;
  label: string;
  start: number;
  /** Absent for what takes no time, or is not timed. */
  ms?: number;
  /** When the firing log says that it happened, which is also the time of its problem. */
  loggedAt?: number;
  hasFailed: boolean;
  isRunning?: boolean;
  /** For a fire: the run of the env's workflow that holds it. */
  runId?: string;
  /** What the logs say, for the opened row. */
  entry: unknown;
}

/** Rows with no long pause between them, which are drawn to one scale. */
export interface Burst {
  start: number;
  end: number;
  rows: Row[];
}

const PAUSE_MS = 1000;

const KINDS: Record<string, string> = {
  http_request: 'request',
  tool_call: 'tool call',
  tool_call_result: 'tool call',
  tool_call_failed: 'tool call',
  detected: 'detection',
  action_ok: 'action',
  action_skipped: 'action',
  action_failed: 'action',
  verify_ok: 'verify',
  verify_failed: 'verify',
  fired: 'fire',
  failed: 'fire',
  barrier_timeout: 'barrier',
};

const lineFailed = ({ event_type, status, unanswered, tool_call_result }: TrajectoryLine): boolean =>
  FAILED_LINE_TYPE.test(event_type) ||
  Number(status) >= 400 ||
  unanswered === true ||
  (tool_call_result as { isError?: boolean })?.isError === true;

function lineRow(line: TrajectoryLine, ending?: TrajectoryLine): Row {
  // A request is logged when its answer begins, and a tool call when it is made.
  const took = line.duration_ms as number | undefined;
  const outcome = ending ? lineLabel(ending) : line.event_type === 'tool_call' && 'no answer so far';
  return {
    key: line.event_id,
    actor: line.actor === 'world' || line.source === 'trigger_engine' ? 'world' : 'agent',
    kind: KINDS[line.event_type] ?? 'call',
    label: outcome ? `${lineLabel(line)}: ${outcome}` : lineLabel(line),
    start: lineTime(line) - (took ?? 0),
    ms: ending ? Math.max(lineTime(ending) - lineTime(line), 0) : took,
    hasFailed: lineFailed(ending ?? line),
    entry: ending ? [line, ending] : line,
  };
}

/** A tool call is one row, whichever of its two lines is here. */
function lineRows({ lines, other_halves = [] }: Logs): Row[] {
  const known = [...other_halves, ...lines];
  const byId = new Map<unknown, TrajectoryLine>(known.map((line) => [line.event_id, line]));
  const endings = new Map(known.map((line) => [line.tool_call_event_id, line]));
  const firsts = lines
    .filter((line) => !REPEATED_LINE_TYPES.includes(line.event_type))
    .map((line) => byId.get(line.tool_call_event_id) ?? byId.get(line.event_id) ?? line);
  return [...new Set(firsts)].map((line) => lineRow(line, endings.get(line.event_id)));
}

function eventRows(event: TimelineEvent): Row[] {
  const { kind, seq, trigger_id, timing } = event;
  const row: Row = {
    key: `seq_${seq}`,
    actor: 'world',
    kind: KINDS[kind] ?? (trigger_id ? 'trigger' : 'env'),
    trigger: trigger_id,
    label: eventLabel(event),
    start: eventTime(event),
    loggedAt: eventTime(event),
    hasFailed: FAILED_EVENT_KINDS.includes(kind),
    runId: event.workflow_run_id,
    entry: event,
  };
  const timed = { ...row, start: timing?.started_at ?? row.start, ms: timing?.duration_ms };
  // A verify is timed together with its action, which gets the bar.
  if (row.kind !== 'verify') return [timed];
  if (!event.sent) return [row];
  const { status } = event.sent as { status?: number };
  const label = `${actionOf(event, event.sent)}${status ? ` → ${status}` : ''}`;
  return [{ ...timed, key: `sent_${seq}`, kind: 'action', label, hasFailed: false, entry: event.sent }, row];
}

/** One hold comes with the detection of each trigger that it waited for. */
function holdRows(events: TimelineEvent[]): Row[] {
  const firstTrigger = new Map<string, string | null>();
  return events.flatMap(({ kind, seq, ts, hold, trigger_id, provoking }): Row[] => {
    if (kind !== 'detected' || !hold) return [];
    const same = JSON.stringify(hold);
    if (!firstTrigger.has(same)) firstTrigger.set(same, trigger_id);
    if (firstTrigger.get(same) !== trigger_id) return [];
    const call = provoking ? callLabel(provoking as Provoking) : 'the call';
    return [
      {
        key: `hold_${seq}`,
        actor: 'world',
        kind: 'barrier',
        trigger: hold.trigger_ids.join(', '),
        label: `held ${call}${hold.released ? '' : ', and gave up'}`,
        start: Math.max(Date.parse(hold.started_at), Date.parse(ts)),
        ms: hold.held_ms,
        hasFailed: !hold.released,
        entry: hold,
      },
    ];
  });
}

/** Within one millisecond, a cause comes before its effect. */
const rank = ({ kind, actor }: Row): number =>
  actor === 'agent' ? 0 : ({ detection: 1, barrier: 2, action: 3 }[kind] ?? 4);

export const rowsOf = (logs: Logs): Row[] =>
  [...lineRows(logs), ...logs.events.flatMap(eventRows), ...holdRows(logs.events)].sort(
    (a, b) => a.start - b.start || rank(a) - rank(b),
  );

export function runningLabel({ kind, label }: Running): string {
  if (kind === 'detection') return `${label} waits for the workflow`;
  return kind === 'barrier' ? `holding ${label}` : label;
}

/** They go after the `logged` rows. What runs is read apart from the logs, so one of those may show that it has ended. */
export const runningRows = (running: Running[], logged: Row[]): Row[] =>
  running
    .map(
      (each, index): Row => ({
        key: `running_${index}`,
        actor: 'world',
        kind: each.kind,
        trigger: each.trigger_id,
        label: runningLabel(each),
        start: Date.parse(each.started_at),
        ms: Math.max(Date.now() - Date.parse(each.started_at), 0),
        hasFailed: false,
        isRunning: true,
        entry: each,
      }),
    )
    .filter(
      ({ kind, trigger, start }) =>
        !logged.some((row) => row.kind === kind && row.trigger === trigger && row.start >= start),
    );

export const ROW_FILTERS = { Failures: 'failed', Agent: 'agent', World: 'world' };

export const shownBy =
  (filter?: string) =>
  (row: Row): boolean =>
    filter === 'failed' ? row.hasFailed : !filter || row.actor === filter;

export function burstsOf(rows: Row[]): Burst[] {
  const bursts: Burst[] = [];
  for (const row of rows) {
    const end = row.start + (row.ms ?? 0);
    const last = bursts.at(-1);
    if (last && row.start - last.end < PAUSE_MS) {
      last.rows.push(row);
      last.start = Math.min(last.start, row.start);
      last.end = Math.max(last.end, end);
    } else bursts.push({ start: row.start, end, rows: [row] });
  }
  return bursts;
}
