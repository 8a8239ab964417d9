import { createHmac } from 'node:crypto';
import type { Id } from '../collections/baseline.ts';
import type { Scope } from '../collections/scope.ts';
import { matchesSecret, sha256 } from './secrets.ts';

export const SESSION_SECONDS = 7 * 24 * 60 * 60;

function cookieSuffix(site: string): string {
  const safe = site.replace(/[^A-Za-z0-9_.-]/gu, '_');
  return safe === site ? site : `${safe}~${sha256(site).toString('hex').slice(0, 12)}`;
}

/** Signs and reads session cookies. Each env and rollout has its own key, so a sign-in never carries over. */
export class Sessions {
  readonly cookie: string;
  readonly sidCookie: string;

  constructor(
    site: string,
    private readonly secret: string,
  ) {
    this.cookie = `agentenv_session_${cookieSuffix(site)}`;
    this.sidCookie = `agentenv_sid_${cookieSuffix(site)}`;
  }

  sign(user: Id | null, scope: Scope): string {
    const exp = Math.floor(Date.now() / 1000) + SESSION_SECONDS;
    const payload = Buffer.from(JSON.stringify({ u: user, exp })).toString('base64url');
    return `${payload}.${this.signature(payload, scope)}`;
  }

  /** The user; null when signed out; undefined for a cookie that is missing, forged or expired. */
  read(value: string | undefined, scope: Scope): Id | null | undefined {
    const [payload, signature] = value?.split('.') ?? [];
    if (!payload || !matchesSecret(signature, this.signature(payload, scope))) return undefined;
    const { u, exp } = JSON.parse(Buffer.from(payload, 'base64url').toString()) as { u: Id | null; exp: number };
    return exp > Date.now() / 1000 ? u : undefined;
  }

  private signature(payload: string, scope: Scope): string {
    const { env, rollout } = scope;
    // A rollout's id has no slash, so it can't stand for an env.
    const owner = rollout ?? (env && `env/${env}`);
    const key = owner ? `${this.secret}/${owner}` : this.secret;
    return createHmac('sha256', key).update(payload).digest('hex');
  }
}
