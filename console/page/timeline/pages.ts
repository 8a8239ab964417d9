// The firing log and the trajectory are paged apart. A page of the timeline is the stretch of time that both cover.

import { eventTime, lineTime } from '../../../api/log-times.ts';
import type { TimelineEvent, TrajectoryLine } from '../../../api/shapes.ts';

export const ENTRIES_PER_LOG = 100;

/** How many events and lines come up to a point. */
export interface Position {
  events: number;
  lines: number;
}

export interface Logs {
  events: TimelineEvent[];
  lines: TrajectoryLine[];
  /** Lines from elsewhere, among which are the other halves of these tool calls. */
  other_halves?: TrajectoryLine[];
}

export interface TimelinePage extends Logs {
  total: Position;
  /** Where the page before this one ends, if there is one. */
  older?: Position;
}

export const cursorOf = ({ events, lines }: Position): string => `${events}-${lines}`;

export function positionIn(cursor = ''): Position | undefined {
  const [, events, lines] = /^(\d+)-(\d+)$/.exec(cursor) ?? [];
  return events === undefined ? undefined : { events: Number(events), lines: Number(lines) };
}

/** The query for the entries that lead up to `end`, or for the latest. */
export const queryBefore = (end?: Position): Partial<Position> & { limit: number } => ({
  events: end && Math.max(end.events - ENTRIES_PER_LOG, 0),
  lines: end && Math.max(end.lines - ENTRIES_PER_LOG, 0),
  limit: ENTRIES_PER_LOG,
});

function stretch<T>(fetched: T[], end: number, timeOf: (entry: T) => number) {
  const entries = fetched.slice(0, end);
  const [first] = entries;
  return {
    /** The log has unfetched entries before this time. */
    completeFrom: first && end > entries.length ? timeOf(first) : Number.NEGATIVE_INFINITY,
    since(time: number): T[] {
      const index = entries.findIndex((entry) => timeOf(entry) >= time);
      return index < 0 ? [] : entries.slice(index);
    },
  };
}

export function pageOf(answer: Logs & { total: Position }, end = answer.total): TimelinePage {
  const ofEvents = stretch(answer.events, end.events, eventTime);
  const ofLines = stretch(answer.lines, end.lines, lineTime);
  const start = Math.max(ofEvents.completeFrom, ofLines.completeFrom);
  const [events, lines] = [ofEvents.since(start), ofLines.since(start)];
  const older = { events: end.events - events.length, lines: end.lines - lines.length };
  const other_halves = [...answer.lines, ...(answer.other_halves ?? [])];
  return { events, lines, other_halves, total: answer.total, older: Number.isFinite(start) ? older : undefined };
}
