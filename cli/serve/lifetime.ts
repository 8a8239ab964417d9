import type { Logger } from 'pino';
import { within } from '../../lib/timing.ts';
import { briefCauseOf } from '../errors.ts';

/** What a serving command has started, to be stopped in reverse order however the command ends. */
export interface Lifetime {
  defer(stop: () => unknown): void;
  /** After SIGTERM, nothing is stopped until this has resolved or another signal comes. */
  windDownWith(windDown: () => Promise<void>): void;
  /** Ends the command with an error. */
  fail(error: unknown): void;
  /** Aborts once the command is ending, so that a start can give up. */
  signal: AbortSignal;
}

/** Under npm, one signal arrives twice. */
const SAME_SIGNAL_MS = 1000;
/** A part that hangs must not keep the children after it alive. */
const STOP_PATIENCE_MS = 20_000;

/** Like `Promise.all`, but a failure waits for the others, so that whatever they start is stopped too. */
export async function together<T extends readonly unknown[] | []>(starts: T): ReturnType<typeof Promise.all<T>> {
  await Promise.allSettled(starts);
  return Promise.all(starts);
}

/** Runs `start`, serves until a signal or a failure, and then stops everything. */
export async function serve(log: Logger, start: (life: Lifetime) => Promise<void>): Promise<void> {
  const stops: (() => unknown)[] = [];
  const ending = new AbortController();
  const ended = new Promise((resolve) => ending.signal.addEventListener('abort', resolve));
  const asked = Symbol('asked to stop');
  const fail = (error: unknown): void => ending.abort(error);
  const stopNow = (): void => ending.abort(asked);
  let windDown = async (): Promise<void> => {};
  const windDownWith: Lifetime['windDownWith'] = (given) => {
    windDown = given;
  };
  let windingDownSince: number | undefined;
  for (const signal of ['SIGINT', 'SIGHUP']) process.on(signal, stopNow);
  process.on('SIGTERM', () => {
    if (windingDownSince === undefined) windDown().then(stopNow, fail);
    windingDownSince ??= performance.now();
    if (performance.now() - windingDownSince > SAME_SIGNAL_MS) stopNow();
  });
  process.on('uncaughtException', fail);
  // A closed terminal or pipe must not cut the stop short.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

  await start({ defer: (stop) => stops.push(stop), windDownWith, fail, signal: ending.signal }).catch(fail);
  await ended;
  if (ending.signal.reason === asked) log.info('Stopping');
  for (const stop of stops.reverse()) {
    try {
      await within(STOP_PATIENCE_MS, Promise.resolve(stop()));
    } catch (error) {
      log.warn(`A part did not stop cleanly: ${briefCauseOf(error)}`);
    }
  }
  // Everything of ours has stopped, but a library's connection may linger.
  setTimeout(() => process.exit(), 100).unref();
  if (ending.signal.reason !== asked) throw ending.signal.reason;
}
