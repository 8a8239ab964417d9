import type { SecureContext } from 'node:tls';
import { LRUCache } from 'lru-cache';
import type { Queryable } from '../../store/database.ts';
import { keepAuthority } from '../../store/proxy-authority.ts';
import type { Issuer } from './certificates.ts';

const RENEW_MS = 86_400_000;

/** The installation's certificate authority. Its key comes from the secret key, so it needs no Postgres to issue. */
export class Authority {
  private issuer: Promise<Issuer> | undefined;
  private stored: string | undefined;
  private readonly contexts = new LRUCache<string, Promise<SecureContext>>({
    max: 1000,
    ttl: RENEW_MS,
    memoMethod: async (host) => (await this.loaded()).contextFor(host),
  });

  constructor(
    private readonly db: Queryable,
    private readonly secretKey: string,
  ) {}

  /** What clients are to trust, as PEM. */
  async certificate(): Promise<string> {
    const issuer = await this.loaded();
    this.stored ??= await keepAuthority(this.db, issuer.publicKey, await issuer.ownCertificate());
    return this.stored;
  }

  contextFor(host: string): Promise<SecureContext> {
    return this.contexts.memo(host);
  }

  private loaded(): Promise<Issuer> {
    this.issuer ??= import('./certificates.ts').then(({ createIssuer }) => createIssuer(this.secretKey));
    return this.issuer;
  }
}
