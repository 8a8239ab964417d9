import type { IncomingMessage, ServerResponse } from 'node:http';
import { CUT_AFTER_MS } from '../../envs/reset.ts';

/** A request to an env, from its headers until its answer and all work on it have ended. */
export class OpenCall {
  /** It has been forwarded. Until then, a reset has no need to wait for it. */
  isSent = false;
  /** It may change an upstream's data. */
  isWrite = false;
  /** A settle waits for it. */
  isTracked = false;
  outlivesResets = false;
  /** A reset or a deletion ended it, so nothing more may come of it. */
  isCut = false;
  /** Its writes that an upstream is still at, and would finish even after its data had been restored. */
  unfencedWrites = 0;
  onCut: (() => void) | undefined;
  onEnd: (() => void) | undefined;
  private keepers = 0;

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    private readonly among: Set<OpenCall>,
  ) {
    if (!response.destroyed) response.once('close', this.keep());
  }

  /** Its caller has yet to send the body, or is not reading the answer. */
  get waitsForCaller(): boolean {
    return !this.request.complete || this.response.writableNeedDrain;
  }

  /** Work goes on after a caller hangs up, and a reset must still find it. Gives the function that lets go. */
  keep(): () => void {
    this.keepers++;
    this.among.add(this);
    return () => {
      if (--this.keepers > 0) return;
      this.among.delete(this);
      this.onEnd?.();
      this.onEnd = undefined;
    };
  }

  cut(): void {
    if (this.outlivesResets) return;
    this.isCut = true;
    this.response.destroy();
    this.onCut?.();
  }
}

/** The calls that an env's agent has under way at this gateway. */
export class OpenCalls {
  /** A write was cut off that its upstream may yet finish. */
  hasStrayWrite = false;
  private readonly calls = new Set<OpenCall>();

  get size(): number {
    return this.calls.size;
  }

  open(request: IncomingMessage, response: ServerResponse): OpenCall {
    return new OpenCall(request, response, this.calls);
  }

  /** For a reset. Gives the writes that are worth waiting for, having cut off whatever has not reached its upstream. */
  cutUnsent(): OpenCall[] {
    for (const call of this.calls)
      if (!call.isSent || !call.request.complete || call.request.headers.upgrade) call.cut();
    return [...this.calls].filter(({ isWrite, isCut }) => isWrite && !isCut);
  }

  /** For a deletion, which the streams that only listen do not outlive. */
  cutListeners(): void {
    for (const call of this.calls) if (call.outlivesResets) call.response.destroy();
  }

  cutAll(): void {
    for (const call of this.calls) {
      this.hasStrayWrite ||= !call.isCut && call.unfencedWrites > 0;
      call.cut();
    }
  }

  /** For a settle, which an agent must not be able to hold up. To the call it is as if its caller had hung up. */
  dropStalled(): void {
    const stalled = [...this.calls].filter((call) => call.isTracked && call.waitsForCaller);
    if (stalled.length === 0) return;
    const drop = (): void => {
      for (const call of stalled) if (this.calls.has(call) && call.waitsForCaller) call.response.destroy();
    };
    setTimeout(drop, CUT_AFTER_MS).unref();
  }
}
