import type { Queryable } from './database.ts';

/** Gives the certificate that was stored first for this key, so that every gateway serves the same. */
export async function keepAuthority(db: Queryable, publicKey: Buffer, certificate: string): Promise<string> {
  const { rows } = await db.query(
    `insert into proxy_authorities values ($1, $2)
     on conflict (public_key) do update set public_key = excluded.public_key returning certificate`,
    [publicKey, certificate],
  );
  return rows[0].certificate;
}
