import { setTimeout as sleep } from 'node:timers/promises';
import { eventTime, lineTime } from '../api/log-times.ts';
import type { TimelineEvent, TrajectoryLine } from '../api/shapes.ts';
import { isOutage, type StagecueError } from './errors.ts';
import type { Answer, Query } from './routes.ts';
import type { CallOptions } from './transport.ts';

export interface FollowOptions extends CallOptions {
  /** How many of the latest entries to begin with. All of them by default. */
  last?: number;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

export type Update =
  | { type: 'event'; event: TimelineEvent }
  | { type: 'line'; line: TrajectoryLine }
  /** A reset or a clear emptied the firing log, and `seq` starts again. */
  | { type: 'cleared' }
  /** Everything stored so far has been given. It comes once at the start, and once after each outage. */
  | { type: 'live' }
  | { type: 'outage'; error: StagecueError };

type ReadTimeline = (query: Query<'timeline'>) => Promise<Answer<'timeline'>>;

const PAGE = 1000;
const POLL_MS = 200;
const OUTAGE_POLL_MS = 500;
const PAST_THE_END = 2 ** 31 - 1;

/**
 * A place in a log whose numbers start again when it is emptied. Each page begins with the entry that was read last,
 * so that a log which has been emptied is noticed even if it has grown back past this place.
 */
class Place<Entry> {
  private mark?: string;

  constructor(
    /** The cursor of the next page. */
    public after: number,
    private readonly identify: (entry: Entry) => string,
    private readonly timeOf: (entry: Entry) => number,
    private skipsFirst = after >= 0,
  ) {
    this.after = Math.max(after, 0);
  }

  /** Past this time, the log may have entries that the page lacks. */
  completeUntil(page: Entry[]): number {
    return page.length === PAGE ? this.timeOf(page.at(-1) as Entry) : Number.POSITIVE_INFINITY;
  }

  /** The page's new entries up to a time, or undefined if the log is not the one that was being read. */
  advance(whole: Entry[], until: number): Entry[] | undefined {
    const due = whole.findLastIndex((entry) => !(this.timeOf(entry) > until)) + 1;
    const page = whole.slice(0, Math.max(due, Number(this.skipsFirst)));
    const [first, latest] = [page[0], page.at(-1)];
    if (this.skipsFirst && (!first || (this.mark && this.mark !== this.identify(first)))) {
      [this.after, this.mark, this.skipsFirst] = [0, undefined, false];
      return undefined;
    }
    if (!latest) return [];
    const fresh = page.slice(Number(this.skipsFirst));
    [this.after, this.mark, this.skipsFirst] = [this.after + page.length - 1, this.identify(latest), true];
    return fresh;
  }
}

/** By time, without changing the order of either log. A call goes before the events of its own millisecond. */
function* interleave(lines: TrajectoryLine[], events: TimelineEvent[]): Generator<Update> {
  for (const event of events) {
    while (lines[0] && lineTime(lines[0]) <= eventTime(event))
      yield { type: 'line', line: lines.shift() as TrajectoryLine };
    yield { type: 'event', event };
  }
  for (const line of lines) yield { type: 'line', line };
}

async function* updates(read: ReadTimeline, withLines: boolean, options: FollowOptions): AsyncGenerator<Update> {
  const { last = Number.POSITIVE_INFINITY, signal } = options;
  // An outage at the very start is thrown, as it is more likely a wrong address.
  const { total } = await read({ events: PAST_THE_END, lines: PAST_THE_END, limit: 1 });
  const events = new Place<TimelineEvent>(
    total.events - last - 1,
    (e) => `${e.ts} ${e.kind} ${e.trigger_id}`,
    eventTime,
  );
  const lines = new Place<TrajectoryLine>(
    total.lines - last - 1,
    (l) => `${l.timestamp_utc} ${l.event_type}`,
    lineTime,
  );

  for (let state: 'behind' | 'live' | 'outage' = 'behind'; ; ) {
    let page: Answer<'timeline'>;
    try {
      page = await read({ events: events.after, lines: withLines ? lines.after : PAST_THE_END, limit: PAGE });
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (state !== 'outage') yield { type: 'outage', error };
      state = 'outage';
      await sleep(OUTAGE_POLL_MS, undefined, { signal });
      continue;
    }
    const until = Math.min(events.completeUntil(page.events), lines.completeUntil(page.lines));
    const newEvents = events.advance(page.events, until);
    const newLines = withLines ? lines.advance(page.lines, until) : [];
    if (!newEvents) yield { type: 'cleared' };
    yield* interleave(newLines ?? [], newEvents ?? []);
    if (!newEvents || !newLines || page.events.length === PAGE || page.lines.length === PAGE) continue;
    if (state !== 'live') yield { type: 'live' };
    state = 'live';
    await sleep(POLL_MS, undefined, { signal });
  }
}

export async function* watch(read: ReadTimeline, withLines: boolean, options: FollowOptions): AsyncGenerator<Update> {
  try {
    for await (const update of updates(read, withLines, options)) {
      if (options.signal?.aborted) return;
      yield update;
    }
  } catch (error) {
    if (!options.signal?.aborted) throw error;
  }
}
