import type { Level, Logger } from 'pino';

export interface Repeating {
  /** Does the work once more, as soon as it is not under way. */
  hurry(): void;
  stop(): Promise<void>;
}

/** Works at once, unless it `waitsFirst`, and after each pause. Of failures in a row, only the first is logged. */
export function repeat(
  what: string,
  pauseMs: number,
  log: Logger,
  work: () => Promise<void>,
  { waitsFirst = false, level = 'warn' }: { waitsFirst?: boolean; level?: Level } = {},
): Repeating {
  let stopped = false;
  let hurried = false;
  let endPause = (): void => {};
  const pause = (): Promise<void> =>
    new Promise((resolve) => {
      const timer = setTimeout(resolve, pauseMs);
      endPause = () => resolve(void clearTimeout(timer));
    });
  const loop = (async () => {
    if (waitsFirst) await pause();
    for (let failing = false; !stopped; ) {
      hurried = false;
      try {
        await work();
        failing = false;
      } catch (error) {
        if (!failing) log[level](`Could not ${what}, and will keep trying: ${(error as Error).message}`);
        failing = true;
      }
      if (!hurried) await pause();
    }
  })();
  const hurry = (): void => {
    hurried = true;
    endPause();
  };
  return {
    hurry,
    stop() {
      stopped = true;
      hurry();
      return loop;
    },
  };
}
