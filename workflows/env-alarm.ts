import { CancellationScope, isCancellation, sleep } from '@temporalio/workflow';

const LONGEST_TIMER_MS = 30 * 24 * 3600 * 1000;

/** A durable timer that is left alone while its time stays the same, so that a wake-up adds nothing to history. */
export class Alarm {
  /** The time that it was set for, once that has come. */
  rungFor: number | undefined;
  private atMs: number | null = null;
  private scope: CancellationScope | undefined;

  constructor(private readonly summary: string) {}

  get isSet(): boolean {
    return this.atMs !== null;
  }

  set(atMs: number | null): void {
    if (atMs === this.atMs) return;
    this.scope?.cancel();
    this.atMs = atMs;
    this.rungFor = undefined;
    if (atMs === null) return;
    this.scope = new CancellationScope();
    this.scope
      .run(async () => {
        for (let left = atMs - Date.now(); left > 0; left -= LONGEST_TIMER_MS) {
          await sleep(Math.min(left, LONGEST_TIMER_MS), { summary: this.summary });
        }
        if (this.atMs === atMs) this.rungFor = atMs;
      })
      .catch((error) => {
        if (!isCancellation(error)) throw error;
      });
  }
}
