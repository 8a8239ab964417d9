import { createHmac, randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Env } from '../api/env.ts';
import { Refusal } from '../lib/issues.ts';
import { bearerToken, matchesHash, sha256 } from '../lib/secrets.ts';
import { isExecutorRole } from '../triggers/config.ts';
import { shorten } from '../triggers/labels.ts';
import { DEFAULT_ROLE } from '../triggers/schema/fields.ts';

/** Names the query parameter of a console's link, and the cookie that it becomes. */
export const PASS = 'stagecue_pass';

/** A missing or wrong credential. */
export class Denied extends Refusal {}

/** A caller said that it is an executor, and could not show it. */
export class UnprovenExecutor extends Denied {}

export function basicCredentials(header = ''): { user: string; password: string } | undefined {
  const encoded = /^Basic +(\S+)$/i.exec(header)?.[1];
  const [, user = '', password = ''] =
    /^(?:([^:]*):)?(.*)/s.exec(Buffer.from(encoded ?? '', 'base64').toString()) ?? [];
  return encoded ? { user, password } : undefined;
}

const claimedRole = (request: IncomingMessage): string | undefined =>
  request.headers['agentenv-role'] && request.headersDistinct['agentenv-role']?.[0]?.trim();

/** A session that was opened without a key ends when its role becomes an executor's. */
const sessionPurpose = ({ live }: Env, role: string): string =>
  isExecutorRole(live.config, role) ? 'executor session' : 'session';

/** Who may do what. Keys and sessions are derived from the control token, so every gateway agrees without storing them. */
export class Access {
  private readonly tokenHash: Buffer;

  constructor(private readonly token: string) {
    this.tokenHash = sha256(token);
  }

  hasToken({ headers }: IncomingMessage): boolean {
    const { authorization } = headers;
    // Basic is for a client that can only be given a URL. We never ask for it, so no browser learns to send it.
    const given = authorization && (bearerToken(authorization) ?? basicCredentials(authorization)?.password);
    return given ? matchesHash(given, this.tokenHash) : false;
  }

  requireToken(request: IncomingMessage): void {
    if (this.hasToken(request)) return;
    throw new Denied("this route takes the env's control token, as Authorization: Bearer <token>", { status: 401 });
  }

  roleKey(env: Env, role: string): string {
    return this.sign('role', env.ref, role);
  }

  hasRoleKey(request: IncomingMessage, env: Env): boolean {
    const [role, key] = [claimedRole(request), request.headers['agentenv-role-key']];
    return role !== undefined && typeof key === 'string' && this.isSigned(key, 'role', env.ref, role);
  }

  /** The role that a request may act as. A claim without its key is refused, never downgraded. */
  roleOf(request: IncomingMessage, env: Env): string {
    const unclaimed = env.setup.rollout?.role ?? DEFAULT_ROLE;
    const role = claimedRole(request) || unclaimed;
    // An executor's changes are the world's, so its role is never open.
    const isExecutor = isExecutorRole(env.live.config, role);
    const isOpen = !isExecutor && (role === unclaimed || env.setup.roles?.[role]?.open === true);
    if (isOpen || this.hasRoleKey(request, env)) return role;
    const hasKey = request.headers['agentenv-role-key'] !== undefined;
    const cause = `role '${shorten(role, 200)}' ${hasKey ? 'does not go with the key' : 'needs its key'} in AgentEnv-Role-Key`;
    if (isExecutor) throw new UnprovenExecutor(`${cause}, since it is an executor's`, { status: 403 });
    throw new Denied(`${cause}, unless the env declares it open`, { status: 403 });
  }

  /** An MCP session id that carries its role, so that it outlives this gateway. */
  openSession(env: Env, role: string): string {
    const claim = `${randomBytes(12).toString('base64url')}.${Buffer.from(role).toString('base64url')}`;
    return `${claim}.${this.sign(sessionPurpose(env, role), env.ref, claim)}`;
  }

  readSession(env: Env, sessionId: string): { role: string; session: string } {
    const [session = '', encoded = '', signature = ''] = sessionId.split('.');
    const role = Buffer.from(encoded, 'base64url').toString();
    if (!this.isSigned(signature, sessionPurpose(env, role), env.ref, `${session}.${encoded}`)) {
      throw new Refusal('unknown MCP session; initialize again', { status: 404 });
    }
    return { role, session };
  }

  /** Lets the operator's browser, which cannot send the token, visit an env's sites. */
  pass(env: Env): string {
    return this.sign('pass', env.ref, '');
  }

  isPass(given: string | null | undefined, env: Env): boolean {
    return Boolean(given) && this.isSigned(given as string, 'pass', env.ref, '');
  }

  /** With the env's id as the user's name, it lets a client use the gateway as its proxy to that env's sites. */
  proxyPassword(env: Env): string {
    return this.sign('proxy', env.ref, '');
  }

  isProxyPassword(given: string, env: Env): boolean {
    return this.isSigned(given, 'proxy', env.ref, '');
  }

  /** Lets a trainer play an env's tasks, and nothing else. Its clients send no headers, so this goes in the address. */
  openEnvKey(env: Env): string {
    return this.sign('openenv', env.ref, '');
  }

  isOpenEnvKey(given: string, env: Env): boolean {
    return !env.setup.rollout && this.isSigned(given, 'openenv', env.ref, '');
  }

  /** Says which rollout a browser has been in, without giving its id away. */
  browserTag(env: Env): string {
    const tag = this.sign('browser', env.ref, '').slice(0, 16);
    return `${tag}.${this.sign('browser', '', tag)}`;
  }

  isBrowserTag(given: string): boolean {
    return this.isSigned(given.slice(17), 'browser', '', given.slice(0, 16)) && given[16] === '.';
  }

  private isSigned(signature: string, purpose: string, ref: string, text: string): boolean {
    return matchesHash(signature, sha256(this.sign(purpose, ref, text)));
  }

  private sign(purpose: string, ref: string, text: string): string {
    return createHmac('sha256', this.token).update(`${purpose}\n${ref}\n${text}`).digest('base64url');
  }
}
