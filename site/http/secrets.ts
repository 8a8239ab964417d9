import { createHash, timingSafeEqual } from 'node:crypto';

export const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Constant-time. An empty or missing secret matches nothing. */
export const matchesSecret = (given: string | undefined, secret: string | undefined): boolean =>
  !!given && !!secret && timingSafeEqual(sha256(given), sha256(secret));
