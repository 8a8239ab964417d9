import { createHmac } from 'node:crypto';
import { matchesHash, sha256 } from '../../lib/secrets.ts';
import type { Delivery } from '../../store/automations/deliveries.ts';
import { readPath } from '../../triggers/paths.ts';
import type { Call } from '../call.ts';

export interface Handshake extends Partial<Pick<Delivery, 'reason' | 'detail'>> {
  answer: object | string;
}

export interface Sender {
  /** A request with none of these is refused before its body is read. */
  signatureHeaders: string[];
  verify(call: Call, secret: string): boolean;
  /** What stays the same when the sender repeats an event. Empty if the call has none. */
  deliveryId(call: Call): string;
  /** When the call was signed, and how far from now that may be, in seconds. */
  replayWindow?(call: Call): { signedAt: number; tolerance: number } | undefined;
  /** The answer to a call that asks for no run. */
  handshake?(call: Call): Handshake | undefined;
  /** Whether the call tests the address and need not be signed. It gets an empty 200. */
  isProbe?(call: Call): boolean;
  /** Whether the sender would show an answer's body to a person, and so must get an empty 200. */
  wantsSilence?(call: Call): boolean;
  /** Where it names the event, if the body does not. */
  eventHeader?: string;
  /** It does not send a call again that was answered 429 or 503. */
  neverRetries?: true;
  /** For a sender that wants 200 rather than 202. */
  status?: 200;
}

export function hmac(key: string | Buffer, encoding: 'hex' | 'base64', body: Buffer, prefix = ''): string {
  return createHmac('sha256', key).update(prefix).update(body).digest(encoding);
}

export function anyEquals(given: string[], expected: string): boolean {
  const expectedHash = sha256(expected);
  return given.some((candidate) => matchesHash(candidate, expectedHash));
}

/** For senders that put one digest of the body in one header. */
export const signsBody = (
  header: string,
  encoding: 'hex' | 'base64',
  label = '',
): Pick<Sender, 'signatureHeaders' | 'verify'> => ({
  signatureHeaders: [header],
  verify: (call, secret) => anyEquals([call.header(header)], label + hmac(secret, encoding, call.body)),
});

/** Empty unless the body has a string there. */
export function textAt(call: Call, path: string): string {
  const value = readPath(call.json, path);
  return typeof value === 'string' ? value : '';
}
