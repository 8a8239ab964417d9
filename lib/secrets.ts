import { hash, randomBytes, timingSafeEqual } from 'node:crypto';

export const newSecret = (): string => randomBytes(32).toString('base64url');

export const sha256 = (value: string | Buffer): Buffer => hash('sha256', value, 'buffer');

/** Compares in constant time; hashing first hides the length too. */
export const matchesHash = (given: string, expected: Buffer): boolean => timingSafeEqual(sha256(given), expected);

export const bearerToken = (authorization: string | undefined): string | undefined =>
  /^Bearer +(\S+) *$/i.exec(authorization ?? '')?.[1];
