import { setTimeout as sleep } from 'node:timers/promises';

/** How long a site or server that cannot be reached is tried, before its step fails. */
export const PATIENCE_MS = 5000;

/** Tries again, with backoff, for as long as `mayRetry` says so and the time lasts. */
export async function retrying<T>(
  attempt: () => Promise<T>,
  {
    forMs,
    signal,
    mayRetry = () => true,
  }: { forMs: number; signal: AbortSignal; mayRetry?: (error: unknown) => boolean },
): Promise<T> {
  const deadline = Date.now() + forMs;
  for (let pause = 25; ; pause = Math.min(pause * 2, 400)) {
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted || !mayRetry(error) || Date.now() + pause > deadline) throw error;
    }
    await sleep(pause);
  }
}
