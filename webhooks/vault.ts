import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { ApiError } from '../api/errors.ts';

/** Everything that is done with STAGECUE_SECRET_KEY. A sealed secret opens only for the owner it was sealed for. */
export interface Vault {
  seal(secret: string, ownerId: string): Buffer;
  open(sealed: Buffer, ownerId: string): string;
  derive(purpose: string): Buffer;
}

const IV_BYTES = 12;
const TAG_BYTES = 16;

export function openVault(secretKey: string, log: Logger): Vault {
  const derive = (purpose: string): Buffer => createHmac('sha256', secretKey).update(purpose).digest();
  const key = derive('signing secrets');
  return {
    derive,
    seal(secret, ownerId) {
      const iv = randomBytes(IV_BYTES);
      const cipher = createCipheriv('aes-256-gcm', key, iv).setAAD(Buffer.from(ownerId));
      return Buffer.concat([iv, cipher.update(secret), cipher.final(), cipher.getAuthTag()]);
    },
    open(sealed, ownerId) {
      const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, IV_BYTES));
      decipher.setAAD(Buffer.from(ownerId)).setAuthTag(sealed.subarray(-TAG_BYTES));
      try {
        return Buffer.concat([decipher.update(sealed.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]).toString();
      } catch {
        log.error({ ownerId }, 'A signing secret was stored under another STAGECUE_SECRET_KEY; restore it or rotate');
        throw new ApiError('unavailable', 'the signature cannot be checked; see the log of the gateway');
      }
    },
  };
}
