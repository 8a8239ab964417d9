import type { Queryable } from './database.ts';

export interface KeyClaim {
  fingerprint: Buffer;
  /** The caller is about to store secrets under its key. */
  willUse: boolean;
  replace: boolean;
}

/** Records the installation's key. False if it has another one, and that matters to what is or will be stored. */
export async function claimSecretKey(db: Queryable, { fingerprint, willUse, replace }: KeyClaim): Promise<boolean> {
  const { rowCount } = await db.query(
    `update installation set key_fingerprint = $1
     where $3 or key_fingerprint is null or key_fingerprint = $1 or not (
       $2
       or exists (select from automations where signing_secret is not null or origin = 'config')
       or exists (select from accounts where github_secret is not null))`,
    [fingerprint, willUse, replace],
  );
  return rowCount === 1;
}
