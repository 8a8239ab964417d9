import { createHmac } from 'node:crypto';

export const standardKey = (secret: string): Buffer => Buffer.from(secret.replace(/^whsec_/, ''), 'base64');

/** One entry of a `webhook-signature` header. */
export const standardSignature = (secret: string, id: string, timestamp: string, body: Buffer): string =>
  `v1,${createHmac('sha256', standardKey(secret)).update(`${id}.${timestamp}.`).update(body).digest('base64')}`;
