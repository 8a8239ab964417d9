import type { IncomingMessage } from 'node:http';
import { getHeapStatistics } from 'node:v8';

/** For all the bodies that this process holds at once. Parsed JSON can take twenty times the room of its text. */
export const BUDGET_BYTES: number = getHeapStatistics().heap_size_limit / 32;
/** A little more is kept for small bodies, so that a flood of large ones leaves ordinary calls alone. */
export const SMALL_BYTES = 64 * 1024;
const BUDGET_FOR_SMALL_BYTES = BUDGET_BYTES * 1.25;
/** What a request costs beside its body, on the same scale. */
const REQUEST_BYTES = 2048;

export const NO_ROOM = 'the gateway holds too many large requests at once; try again';

export type Unread = 'too large' | 'no room' | 'cut off';

let held = 0;

/** One request's part of the memory for bodies. */
export class Share {
  private bytes = 0;
  private isReleased = false;

  /** False if there is no room. A body that is alone always fits, since it has a limit of its own. */
  take(bytes: number): boolean {
    const budget = this.bytes + bytes <= SMALL_BYTES ? BUDGET_FOR_SMALL_BYTES : BUDGET_BYTES;
    if (this.isReleased || (held > this.bytes && held + bytes > budget)) return false;
    this.bytes += bytes;
    held += bytes;
    return true;
  }

  /** Reads a message whole if it can. Otherwise puts back what it took, and says why. */
  read(message: IncomingMessage, limit: number): Promise<Buffer | Unread> {
    const declared = Number(message.headers['content-length'] ?? 0);
    if (declared > limit) return Promise.resolve('too large');
    if (message.destroyed) return Promise.resolve('cut off');
    if (!this.take(REQUEST_BYTES + declared)) return Promise.resolve('no room');
    return new Promise((resolve) => {
      const chunks: Buffer[] = [];
      let size = 0;
      const keep = (chunk: Buffer): void => {
        chunks.push(chunk);
        size += chunk.length;
        if (size <= declared || (size <= limit && this.take(chunk.length))) return;
        message
          .off('data', keep)
          .pause()
          .unshift(Buffer.concat(chunks.splice(0)));
        resolve(size > limit ? 'too large' : 'no room');
      };
      message.on('data', keep);
      message.once('end', () => resolve(Buffer.concat(chunks.splice(0)))).once('close', () => resolve('cut off'));
    });
  }

  release(): void {
    held -= this.bytes;
    this.bytes = 0;
    this.isReleased = true;
  }
}

export async function withShare<T>(work: (share: Share) => Promise<T>): Promise<T> {
  const share = new Share();
  try {
    return await work(share);
  } finally {
    share.release();
  }
}
