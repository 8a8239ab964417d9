import { createHmac } from 'node:crypto';
import { matchesHash, sha256 } from '../../lib/secrets.ts';
import { readPath } from '../../triggers/paths.ts';
import type { Call } from '../call.ts';

export interface Sender {
  /** Who makes the secret. A sender that makes its own takes none of ours. */
  secretIssuer: 'us' | 'sender' | 'either';
  /** A request with none of these is refused before its body is read. */
  signatureHeaders: string[];
  verify(call: Call, secret: string): boolean;
  /** What stays the same when the sender repeats an event. Empty if the call has none. */
  deliveryId(call: Call): string;
  /** When the call was signed, and how far from now that may be, in seconds. */
  replayWindow?(call: Call): { signedAt: number; tolerance: number } | undefined;
  /** The answer to a call that only tests the address. */
  handshake?(call: Call): object | undefined;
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
