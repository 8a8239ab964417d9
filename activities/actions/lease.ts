import { randomUUID } from 'node:crypto';
import { retrying } from '../../lib/retry.ts';
import type { Database } from '../../store/database.ts';
import { LEASE_MS, renewLease } from '../../store/envs/intents.ts';

const RENEW_EVERY_MS = LEASE_MS / 5;

/** A worker's right to send the step that it claimed, for as long as it keeps renewing. */
export class Lease {
  readonly owner: string = randomUUID();
  private readonly lost = new AbortController();
  private safeUntil = 0;
  private timer: NodeJS.Timeout | undefined;
  private readonly db: Database;
  private readonly ref: string;

  constructor(db: Database, ref: string) {
    this.db = db;
    this.ref = ref;
  }

  get signal(): AbortSignal {
    return this.lost.signal;
  }

  /** Call with the time at which the claim was asked for. */
  hold(askedAt: number): void {
    this.safeUntil = askedAt + LEASE_MS / 2;
    this.timer ??= setInterval(() => this.renew().catch(() => {}), RENEW_EVERY_MS);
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

  private async renew(): Promise<void> {
    const askedAt = performance.now();
    if (await renewLease(this.db, this.ref, this.owner))
      this.safeUntil = Math.max(this.safeUntil, askedAt + LEASE_MS / 2);
    else this.lost.abort();
  }
}
