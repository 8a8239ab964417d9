import type { Logger } from 'pino';

export interface Repeating {
  /** Does the work once more, as soon as it is not under way. */
  hurry(): void;
  stop(): Promise<void>;
}

/** Works at once and after each pause. Of failures in a row, only the first is logged. */
export function repeat(what: string, pauseMs: number, log: Logger, work: () => Promise<void>): Repeating {
  let stopped = false;
  let hurried = false;
  let endPause = (): void => {};
  const loop = (async () => {
    for (let failing = false; !stopped; ) {
      hurried = false;
      try {
        await work();
        failing = false;
      } catch (error) {
        if (!failing) log.warn(`Could not ${what}, and will keep trying: ${(error as Error).message}`);
        failing = true;
      }
      if (hurried) continue;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, pauseMs);
        endPause = () => resolve(void clearTimeout(timer));
      });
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
