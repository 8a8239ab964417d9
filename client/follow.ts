import { setTimeout as sleep } from 'node:timers/promises';
import type { TimelineEvent, TrajectoryLine } from '../triggers/api/shapes.ts';
import { isOutage, type StagecueError } from './errors.ts';
import type { Answer, Query } from './routes.ts';

export interface FollowOptions {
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
    private skipsFirst = after >= 0,
  ) {
    this.after = Math.max(after, 0);
  }

  /** The page's new entries, or undefined if the log is not the one that was being read. */
  advance(page: Entry[]): Entry[] | undefined {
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

const timeOf = (update: Update): number =>
  Date.parse(update.type === 'event' ? update.event.ts : update.type === 'line' ? update.line.timestamp_utc : '');

/** By time, without changing the order of either log. A call goes before the events of its own millisecond. */
function* interleave(lines: Update[], events: Update[]): Generator<Update> {
  for (const event of events) {
    while (lines[0] && timeOf(lines[0]) <= timeOf(event)) yield lines.shift() as Update;
    yield event;
  }
  yield* lines;
}

async function* updates(read: ReadTimeline, withLines: boolean, options: FollowOptions): AsyncGenerator<Update> {
  const { last = Number.POSITIVE_INFINITY, signal } = options;
  // An outage at the very start is thrown, as it is more likely a wrong address.
  const { total } = await read({ events: PAST_THE_END, lines: PAST_THE_END, limit: 1 });
  const events = new Place<TimelineEvent>(total.events - last - 1, (e) => `${e.ts} ${e.kind} ${e.trigger_id}`);
  const lines = new Place<TrajectoryLine>(total.lines - last - 1, (l) => `${l.timestamp_utc} ${l.event_type}`);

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
    const [newEvents, newLines] = [events.advance(page.events), withLines ? lines.advance(page.lines) : []];
    if (!newEvents) yield { type: 'cleared' };
    yield* interleave(
      (newLines ?? []).map((line) => ({ type: 'line', line })),
      (newEvents ?? []).map((event) => ({ type: 'event', event })),
    );
    if (!newEvents || !newLines || page.events.length === PAGE || page.lines.length === PAGE) continue;
    if (state !== 'live') yield { type: 'live' };
    state = 'live';
    await sleep(POLL_MS, undefined, { signal });
  }
}

export async function* watch(read: ReadTimeline, withLines: boolean, options: FollowOptions): AsyncGenerator<Update> {
  try {
    yield* updates(read, withLines, options);
  } catch (error) {
    if (!options.signal?.aborted) throw error;
  }
}
