import { isUtf8 } from 'node:buffer';
import type { Context } from 'koa';
import { MAX_SIGNED_BODY_BYTES, MAX_WEBHOOK_BODY_BYTES, WEBHOOK_TOKEN_QUERY } from '../api/automations/addresses.ts';
import { ApiError, tooLarge } from '../api/errors.ts';
import { NO_MEMORY } from '../lib/memory.ts';
import type { Delivery } from '../store/automations/deliveries.ts';
import { Call, presentedSecret, readCall } from './call.ts';
import type { Sender } from './senders/sender.ts';

/** How an address knows its caller. A sender's `secret` is null until it has been given. */
export type Guard = { sender: Sender; secret: string | null } | { sender?: undefined; secretHash: Buffer | null };

/** A call that makes no run, and the answer that it gets once that is on record. */
export interface TurnedAway {
  delivery: Delivery;
  answer: ApiError | object | string;
}

export interface Admitted {
  call: Call;
  secret: string;
}

/** A caller that did not prove who it is, and why not. */
export interface Stranger {
  cause: string;
  /** If not the one for a wrong secret. */
  answer?: ApiError;
}

const MAX_RECORDED_BYTES = 2 ** 31 - 1;

export const bodyLimitOf = (sender?: Sender): number => (sender ? MAX_SIGNED_BODY_BYTES : MAX_WEBHOOK_BODY_BYTES);

export const noRun = (reason: Delivery['reason'], call: Call, detail?: string): TurnedAway => ({
  delivery: { reason, detail, payloadBytes: call.body.length },
  answer: { queued: 0 },
});

/** Senders differ on whether they sign a body before or after they compress it. */
const isSigned = (sender: Sender, call: Call, secret: string): boolean =>
  sender.verify(call, secret) ||
  (call.packed !== undefined && sender.verify(new Call(call.headers, call.packed), secret));

function secretOf(ctx: Context, guard: Guard): string | Stranger {
  if (guard.sender) return guard.secret ?? { cause: "the sender's secret has not been set" };
  const hasOne = ctx.get('authorization') || WEBHOOK_TOKEN_QUERY in ctx.query;
  return (
    presentedSecret(ctx, guard.secretHash) ?? {
      cause: hasOne ? 'its secret was wrong, or an old one' : 'it had no secret',
    }
  );
}

/** Judges one request, against one guard after another if the first was out of date. The body is read once. */
export function admissionOf(ctx: Context): (guard: Guard) => Promise<Admitted | TurnedAway | Stranger> {
  let reading: ReturnType<typeof readCall> | undefined;
  return async (guard) => {
    const { sender } = guard;
    const secret = secretOf(ctx, guard);
    if (typeof secret !== 'string') return secret;
    const unsigned = sender?.signatureHeaders.every((name) => !ctx.get(name)) && { cause: 'it had no signature' };
    if (unsigned && !sender?.isProbe) return unsigned;

    const limit = bodyLimitOf(sender);
    reading ??= readCall(ctx, limit);
    const call = await reading;
    if (call === 'no memory') return { cause: NO_MEMORY, answer: new ApiError('unavailable', NO_MEMORY) };
    if (call && sender?.isProbe?.(call)) return { ...noRun('handshake', call), answer: '' };
    if (unsigned) return unsigned;
    if (!call || call.body.length > limit) return oversized(ctx, limit, sender);
    if (sender && !isSigned(sender, call, secret))
      return { cause: 'its signature was wrong, or made with an old secret' };

    const window = sender?.replayWindow?.(call);
    if (window && !(Math.abs(Date.now() / 1000 - window.signedAt) <= window.tolerance)) {
      const detail = `it was not signed within ${window.tolerance} seconds of this machine's time`;
      return { ...noRun('expired', call, detail), answer: new ApiError('invalid-token') };
    }
    if (!isUtf8(call.body)) {
      const isPacked = call.header('content-encoding') && !call.packed;
      const detail = `the body ${isPacked ? 'could not be unpacked, and ' : ''}is not valid UTF-8`;
      return { ...noRun('invalid-utf8', call, detail), answer: new ApiError('invalid-request', detail) };
    }
    const handshake = sender?.handshake?.(call);
    if (!handshake) return { call, secret };
    return { ...noRun(handshake.reason ?? 'handshake', call, handshake.detail), answer: handshake.answer };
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

/** The answer to a call that had these outcomes, one at each automation that it reached. */
export function tally(outcomes: string[]): { queued: number; joined?: number } {
  const count = (wanted: string): number => outcomes.filter((outcome) => outcome === wanted).length;
  return { queued: count('queued'), joined: count('joined') || undefined };
}
