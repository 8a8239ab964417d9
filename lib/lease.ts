import { randomUUID } from 'node:crypto';
import { retrying } from './retry.ts';

const RENEWALS_PER_LEASE = 5;

/** A process's right to work that it claimed in Postgres, for as long as it keeps renewing. */
export class Lease {
  readonly owner: string = randomUUID();
  private readonly lost = new AbortController();
  private safeUntil = 0;
  private timer: NodeJS.Timeout | undefined;

  /** `extend` makes the claim last `ms` longer, and says whether the work is still wanted. */
  constructor(
    private readonly ms: number,
    private readonly extend: (owner: string) => Promise<boolean>,
  ) {}

  /** Aborts when the work is no longer wanted, and at `release`. */
  get signal(): AbortSignal {
    return this.lost.signal;
  }

  /** Call with the time at which the claim was asked for. */
  hold(askedAt: number): void {
    this.safeUntil = askedAt + this.ms / 2;
    this.timer ??= setInterval(() => this.renew().catch(() => {}), this.ms / RENEWALS_PER_LEASE);
  }

  /** A worker that was paused, or cut off from Postgres, must not send what another may have taken over. */
  async confirm(): Promise<void> {
    const { signal } = this;
    while (!signal.aborted && performance.now() > this.safeUntil) {
      await retrying(() => this.renew(), { forMs: Number.POSITIVE_INFINITY, signal });
    }
    signal.throwIfAborted();
  }

  release(): void {
    clearInterval(this.timer);
    this.lost.abort();
  }

  async renew(): Promise<void> {
    const askedAt = performance.now();
    if (await this.extend(this.owner)) this.safeUntil = Math.max(this.safeUntil, askedAt + this.ms / 2);
    else this.lost.abort();
  }
}
