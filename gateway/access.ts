import { createHmac, randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { bearerToken, matchesHash, sha256 } from '../store/secrets.ts';
import type { Env } from '../triggers/env.ts';
import { Refusal } from '../triggers/issues.ts';
import { shorten } from '../triggers/labels.ts';
import { DEFAULT_ROLE } from '../triggers/schema/env.ts';

/** A missing or wrong credential. */
export class Denied extends Refusal {}

/** For a client that can only be given a URL. We never ask for Basic, so no browser learns to send it. */
function basicPassword(authorization: string): string | undefined {
  const credentials = /^Basic +(\S+)$/i.exec(authorization)?.[1];
  return (
    credentials &&
    Buffer.from(credentials, 'base64')
      .toString()
      .replace(/^[^:]*:/, '')
  );
}

/** Who may do what. Keys and sessions are derived from the control token, so every gateway agrees without storing them. */
export class Access {
  private readonly token: string;
  private readonly tokenHash: Buffer;

  constructor(token: string) {
    this.token = token;
    this.tokenHash = sha256(token);
  }

  hasToken({ headers }: IncomingMessage): boolean {
    const { authorization } = headers;
    const given = authorization && (bearerToken(authorization) ?? basicPassword(authorization));
    return given ? matchesHash(given, this.tokenHash) : false;
  }

  requireToken(request: IncomingMessage): void {
    if (this.hasToken(request)) return;
    throw new Denied("this route takes the env's control token, as Authorization: Bearer <token>", { status: 401 });
  }

  roleKey(env: Env, role: string): string {
    return this.sign('role', env, role);
  }

  /** The role that a request may act as. A claim without its key is refused, never downgraded. */
  roleOf(request: IncomingMessage, env: Env): string {
    const unclaimed = env.setup.rollout?.role ?? DEFAULT_ROLE;
    const role = request.headers['agentenv-role'] && request.headersDistinct['agentenv-role']?.[0]?.trim();
    if (!role || role === unclaimed) return unclaimed;
    if (env.setup.roles?.[role]?.open === true) return role;
    const key = request.headers['agentenv-role-key'];
    if (typeof key === 'string' && matchesHash(key, sha256(this.roleKey(env, role)))) return role;
    const cause =
      key === undefined ? 'needs its key in AgentEnv-Role-Key' : 'does not go with the key in AgentEnv-Role-Key';
    throw new Denied(`role '${shorten(role, 200)}' ${cause}, unless the env declares it open`, { status: 403 });
  }

  /** An MCP session id that carries its role, so that it outlives this gateway. */
  openSession(env: Env, role: string): string {
    const claim = `${randomBytes(12).toString('base64url')}.${Buffer.from(role).toString('base64url')}`;
    return `${claim}.${this.sign('session', env, claim)}`;
  }

  readSession(env: Env, sessionId: string): { role: string; session: string } {
    const [session = '', role = '', signature = ''] = sessionId.split('.');
    if (!matchesHash(signature, sha256(this.sign('session', env, `${session}.${role}`)))) {
      throw new Refusal('unknown MCP session; initialize again', { status: 404 });
    }
    return { role: Buffer.from(role, 'base64url').toString(), session };
  }

  private sign(purpose: string, env: Env, text: string): string {
    return createHmac('sha256', this.token).update(`${purpose}\n${env.ref}\n${text}`).digest('base64url');
  }
}
