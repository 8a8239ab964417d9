import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayServices } from '../../envs/services.ts';
import { within } from '../../lib/timing.ts';
import { readApplied } from '../../store/envs/logs.ts';
import { progressTopic } from '../../store/envs/topics.ts';

const SHORTEST_PAUSE_MS = 50;
const READ_WAIT_MS = 1000;

/** Is told the last entry that the env's workflow has committed, or Infinity if that cannot be known. */
type Listener = (applied: number | 'env is gone') => void;

/** Says how far envs' workflows have got: at the worker's word, and from one read for all in case a word is lost. */
export class ProgressFeed {
  private readonly listeners = new Map<string, Listener>();
  private isReading = false;

  constructor(private readonly services: GatewayServices) {}

  /** An env has one listener at a time. Gives the function that removes it. */
  follow(ref: string, listener: Listener): () => void {
    this.listeners.set(ref, listener);
    const unsubscribe = this.services.bus.subscribe(progressTopic(ref), (applied) => listener(Number(applied)));
    if (!this.isReading) void this.keepReading();
    return () => {
      this.listeners.delete(ref);
      unsubscribe();
    };
  }

  private async keepReading(): Promise<void> {
    this.isReading = true;
    while (this.listeners.size > 0) {
      const earlier = [...this.listeners];
      // At most about a thousand rows a second, and none for a wait that ends within the pause.
      await sleep(Math.max(earlier.length, SHORTEST_PAUSE_MS));
      const waiting = earlier.filter(([ref, listener]) => this.listeners.get(ref) === listener);
      if (waiting.length === 0) continue;
      const refs = waiting.map(([ref]) => ref);
      const applied = await within(READ_WAIT_MS, readApplied(this.services.db, refs)).catch(() => undefined);
      for (const [ref, listener] of waiting)
        listener(applied ? (applied.get(ref) ?? 'env is gone') : Number.POSITIVE_INFINITY);
    }
    this.isReading = false;
  }
}
