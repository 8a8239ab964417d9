import { isUtf8 } from 'node:buffer';
import type { Context } from 'koa';
import { MAX_SIGNED_BODY_BYTES, MAX_WEBHOOK_BODY_BYTES } from '../api/automations/addresses.ts';
import { ApiError, tooLarge } from '../api/errors.ts';
import type { Delivery } from '../store/automations/deliveries.ts';
import { type Call, presentedSecret, readCall } from './call.ts';
import type { Sender } from './senders/sender.ts';

/** How an address knows its caller. */
export type Guard = { sender: Sender; secret: string } | { sender?: undefined; secretHash: Buffer | null };

/** A call that makes no run, and the answer that it gets once that is on record. */
export interface TurnedAway {
  delivery: Delivery;
  answer: ApiError | object;
}

export interface Admitted {
  call: Call;
  secret: string;
}

const MAX_RECORDED_BYTES = 2 ** 31 - 1;

export const noRun = (reason: Delivery['reason'], call: Call, detail?: string): TurnedAway => ({
  delivery: { reason, detail, payloadBytes: call.body.length },
  answer: { queued: 0 },
});

/** Judges one request, against one guard after another if the first was out of date. The body is read once. */
export function admissionOf(ctx: Context): (guard: Guard) => Promise<Admitted | TurnedAway | undefined> {
  let reading: Promise<Call | undefined> | undefined;
  return async (guard) => {
    const { sender } = guard;
    const secret = sender ? guard.secret : presentedSecret(ctx, guard.secretHash);
    if (secret === undefined || sender?.signatureHeaders.every((name) => !ctx.get(name))) return undefined;

    const limit = sender ? MAX_SIGNED_BODY_BYTES : MAX_WEBHOOK_BODY_BYTES;
    reading ??= readCall(ctx, limit);
    const call = await reading;
    if (!call || call.body.length > limit) return oversized(ctx, limit, sender);
    if (sender && !sender.verify(call, secret)) return undefined;

    const window = sender?.replayWindow?.(call);
    if (window && !(Math.abs(Date.now() / 1000 - window.signedAt) <= window.tolerance)) {
      const detail = `it was not signed within ${window.tolerance} seconds of this machine's time`;
      return { ...noRun('expired', call, detail), answer: new ApiError('invalid-token') };
    }
    if (!isUtf8(call.body)) {
      return { ...noRun('invalid-utf8', call), answer: new ApiError('invalid-request', 'the body is not valid UTF-8') };
    }
    const answer = sender?.handshake?.(call);
    return answer ? { ...noRun('handshake', call), answer } : { call, secret };
  };
}

function oversized(ctx: Context, limit: number, sender?: Sender): TurnedAway {
  const answer = tooLarge(limit);
  const { message } = answer;
  const { length } = ctx.request;
  return {
    delivery: {
      reason: 'too-large',
      detail: sender ? `${message}, so its signature was not checked` : message,
      payloadBytes: length > 0 && length <= MAX_RECORDED_BYTES ? length : undefined,
    },
    answer,
  };
}

/** Gives the outcome, for the metric. */
export function sendAway(ctx: Context, { delivery, answer }: TurnedAway): string {
  if (answer instanceof ApiError) throw answer;
  ctx.status = 200;
  ctx.body = answer;
  return delivery.reason;
}
