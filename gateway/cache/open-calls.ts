import type { IncomingMessage, ServerResponse } from 'node:http';
import { CUT_AFTER_MS } from '../../envs/reset.ts';

/** A request to an env, from its headers to the end of its answer. */
export class OpenCall {
  /** It has been forwarded. Until then, a reset has no need to wait for it. */
  isSent = false;
  /** It may change an upstream's data. */
  isWrite = false;
  /** A settle waits for it. */
  isAttended = false;
  outlivesResets = false;
  /** A reset or a deletion ended it, so nothing more may come of it. */
  isCut = false;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;

  constructor(request: IncomingMessage, response: ServerResponse) {
    this.request = request;
    this.response = response;
  }

  /** Its caller has yet to send the body, or is not reading the answer. */
  get waitsForCaller(): boolean {
    return !this.request.complete || this.response.writableNeedDrain;
  }

  cut(): void {
    if (this.outlivesResets) return;
    this.isCut = true;
    this.response.destroy();
  }
}

/** The calls that an env's agent has under way at this gateway. */
export class OpenCalls {
  private readonly calls = new Set<OpenCall>();

  get size(): number {
    return this.calls.size;
  }

  open(request: IncomingMessage, response: ServerResponse): OpenCall {
    const call = new OpenCall(request, response);
    if (response.destroyed) return call;
    this.calls.add(call);
    response.once('close', () => this.calls.delete(call));
    return call;
  }

  /** For a reset. Gives the writes that are worth waiting for, having cut off whatever has not reached its upstream. */
  cutUnsent(): OpenCall[] {
    for (const call of this.calls)
      if (!call.isSent || !call.request.complete || call.request.headers.upgrade) call.cut();
    return [...this.calls].filter(({ isWrite, isCut }) => isWrite && !isCut);
  }

  cutAll(): void {
    for (const call of this.calls) call.cut();
  }

  /** For a settle, which an agent must not be able to hold up. To the call it is as if its caller had hung up. */
  dropStalled(): void {
    const stalled = [...this.calls].filter((call) => call.isAttended && call.waitsForCaller);
    if (stalled.length === 0) return;
    const drop = (): void => {
      for (const call of stalled) if (this.calls.has(call) && call.waitsForCaller) call.response.destroy();
    };
    setTimeout(drop, CUT_AFTER_MS).unref();
  }
}
