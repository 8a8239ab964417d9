import { eventLabel, lineLabel } from '../../../api/event-labels.ts';
import { eventTime, lineTime } from '../../../api/log-times.ts';
import type { TimelineEvent, TrajectoryLine } from '../../../api/shapes.ts';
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
  hasFailed: boolean;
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
  action_failed: 'action',
  verify_ok: 'verify',
  verify_failed: 'verify',
  fired: 'fire',
  failed: 'fire',
  barrier_timeout: 'barrier',
};

const FAILURE = /failed$|error$|timeout$|lost$|^outage$|^not_anchored$|^chain_stopped$|^body_|_not_/;

const lineFailed = ({ event_type, status, tool_call_result }: TrajectoryLine): boolean =>
  FAILURE.test(event_type) || Number(status) >= 400 || (tool_call_result as { isError?: boolean })?.isError === true;

function lineRows(all: TrajectoryLine[]): Row[] {
  // The firing log has the engine's own lines too, and with their durations.
  const lines = all.filter((line) => line.source !== 'trigger_engine');
  const ids = new Set<unknown>(lines.map((line) => line.event_id));
  const endings = new Map(lines.map((line) => [line.tool_call_event_id, line]));
  return lines
    .filter((line) => !ids.has(line.tool_call_event_id))
    .map((line) => {
      const ending = endings.get(line.event_id);
      // A request is logged when its answer begins, and a tool call when it is made.
      const took = line.duration_ms as number | undefined;
      return {
        key: line.event_id,
        actor: line.actor === 'world' ? 'world' : 'agent',
        kind: KINDS[line.event_type] ?? 'call',
        label: lineLabel(line),
        start: lineTime(line) - (took ?? 0),
        ms: ending ? Math.max(lineTime(ending) - lineTime(line), 0) : took,
        hasFailed: lineFailed(ending ?? line),
        entry: ending ? [line, ending] : line,
      };
    });
}

function eventRow(event: TimelineEvent): Row {
  // A verify is timed together with its action, which gets the bar.
  const timing = event.kind === 'verify_ok' ? undefined : event.timing;
  return {
    key: `seq_${event.seq}`,
    actor: 'world',
    kind: KINDS[event.kind] ?? (event.trigger_id ? 'trigger' : 'env'),
    trigger: event.trigger_id,
    label: eventLabel(event),
    start: timing?.started_at ?? eventTime(event),
    ms: timing?.duration_ms,
    hasFailed: FAILURE.test(event.kind),
    entry: event,
  };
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

export const rowsOf = ({ events, lines }: Logs): Row[] =>
  [...lineRows(lines), ...events.map(eventRow), ...holdRows(events)].sort(
    (a, b) => a.start - b.start || rank(a) - rank(b),
  );

export function burstsOf(rows: Row[]): Burst[] {
  const bursts: Burst[] = [];
  for (const row of rows) {
    const end = row.start + (row.ms ?? 0);
    const last = bursts.at(-1);
    if (last && row.start - last.end < PAUSE_MS) {
      last.rows.push(row);
      last.end = Math.max(last.end, end);
    } else bursts.push({ start: row.start, end, rows: [row] });
  }
  return bursts;
}
