import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { getHeapStatistics } from 'node:v8';

/** For all the bodies that this process holds at once. Parsed JSON can take twenty times the memory of its text. */
export const BUDGET_BYTES: number = getHeapStatistics().heap_size_limit / 32;
export const SMALL_BYTES = 64 * 1024;
/** The most that one owner holds, though always enough for one body of the largest size and its unpacked form. */
const OWNER_BYTES = Math.max(BUDGET_BYTES / 4, 16 * 1024 * 1024);
/** Each owner can count on this much, from beyond the budget, so that others' floods leave its ordinary calls alone. */
const RESERVED_BYTES = 256 * 1024;
/** What a request costs beside its body, on the same scale. */
const REQUEST_BYTES = 2048;

export const NO_MEMORY = 'the gateway holds too many large requests at once; try again';

export type Unread = 'too large' | 'no memory' | 'cut off';

let held = 0;
const heldByOwner = new Map<string, number>();

/** One request's part of the memory for bodies. Only bytes that have arrived count. */
export class BodyMemory {
  /** The last refusal was for what its owner holds, and not for what others do. */
  isOwnersFault = false;
  private bytes = 0;
  private isReleased = false;

  /** `owner` is an env's ref, or a name for other callers who share one part. */
  constructor(private readonly owner: string) {}

  /** False if they do not fit. */
  take(bytes: number): boolean {
    if (!this.fits(bytes)) return false;
    this.count(bytes);
    return true;
  }

  /** Reads a message whole if it can. Otherwise puts back what it took, and says why. One that outlasts `waitMs` is too large. */
  read(message: IncomingMessage, limit: number, waitMs?: number): Promise<Buffer | Unread> {
    const declared = Number(message.headers['content-length'] ?? 0);
    if (declared > limit) return Promise.resolve('too large');
    if (message.destroyed) return Promise.resolve('cut off');
    if (!this.fits(declared) || !this.take(REQUEST_BYTES)) return Promise.resolve('no memory');
    const giveBack = (taken: Buffer[]): void => message.pause().unshift(Buffer.concat(taken));
    // An earlier read, with a lower limit, may have paused it.
    return this.collect(message.resume(), () => limit, giveBack, waitMs);
  }

  /** Keeps a stream's bytes as they go by. `giveBack` gets them if they do not fit, before any more arrive. */
  collect(
    source: Readable,
    limit: () => number,
    giveBack?: (taken: Buffer[]) => void,
    waitMs?: number,
  ): Promise<Buffer | Unread> {
    return new Promise((resolve) => {
      const chunks: Buffer[] = [];
      let size = 0;
      const stop = (why: Unread): void => {
        const taken = chunks.splice(0);
        source.off('data', keep);
        giveBack?.(taken);
        end(why);
      };
      const timer = waitMs && setTimeout(stop, waitMs, 'too large');
      const end = (outcome: Buffer | Unread): void => {
        clearTimeout(timer);
        resolve(outcome);
      };
      const keep = (chunk: Buffer): void => {
        chunks.push(chunk);
        size += chunk.length;
        if (size > limit()) stop('too large');
        else if (!this.take(chunk.length)) stop('no memory');
      };
      source.on('data', keep);
      source.once('end', () => end(Buffer.concat(chunks.splice(0)))).once('close', () => end('cut off'));
    });
  }

  release(): void {
    this.count(-this.bytes);
    this.isReleased = true;
  }

  private fits(bytes: number): boolean {
    if (this.isReleased) return false;
    // A body that is alone always fits, since it has a limit of its own.
    if (held === this.bytes) return true;
    const owned = (heldByOwner.get(this.owner) ?? 0) + bytes;
    // A little more is kept for small bodies, so that they pass their owner's large ones.
    const slack = this.bytes + bytes <= SMALL_BYTES ? 1.25 : 1;
    this.isOwnersFault = owned > OWNER_BYTES * slack;
    return !this.isOwnersFault && held + bytes <= BUDGET_BYTES * (owned <= RESERVED_BYTES ? 2 : slack);
  }

  private count(bytes: number): void {
    const owned = (heldByOwner.get(this.owner) ?? 0) + bytes;
    if (owned > 0) heldByOwner.set(this.owner, owned);
    else heldByOwner.delete(this.owner);
    this.bytes += bytes;
    held += bytes;
  }
}
