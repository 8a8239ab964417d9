import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats `probe` until it returns without throwing, and gives its value. */
export async function eventually(probe, timeoutMs = 20_000) {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 5; ; pause = Math.min(pause * 1.5, 100)) {
    try {
      return await probe();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pause);
  }
}
