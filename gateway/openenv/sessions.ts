// The sessions that this gateway holds: how many, for how long, and in which order their messages are answered.
import { randomUUID } from 'node:crypto';
import type { Env } from '../../api/env.ts';
import type { GatewayContext } from '../context.ts';
import { SessionError } from './protocol.ts';
import { Session } from './session.ts';

export const SESSION_LIMITS = {
  sessions: 1000,
  /** Messages of one session that have no answer yet. */
  waiting: 64,
  /** For the socket of a session that was made through /mcp. */
  connectMs: 60_000,
  /** Between two messages. */
  idleMs: 3600_000,
};

type Limits = typeof SESSION_LIMITS;

export class OpenSession {
  readonly id: string = randomUUID();
  private queue: Promise<unknown> = Promise.resolve();
  private waiting = 0;
  private timer: NodeJS.Timeout;
  private closeSocket?: () => void;
  private closing?: Promise<void>;

  constructor(
    readonly session: Session,
    private readonly limits: Limits,
    private readonly onClosed: () => void,
  ) {
    this.timer = setTimeout(() => this.close(), limits.connectMs).unref();
  }

  get isFull(): boolean {
    return this.waiting >= this.limits.waiting;
  }

  attach(closeSocket: () => void): void {
    this.requireOpen();
    if (this.closeSocket) throw new SessionError('SESSION_ERROR', 'this session has a socket already');
    this.closeSocket = closeSocket;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.close(), this.limits.idleMs).unref();
  }

  /** Frames have no ids, so each waits for those before it. */
  async inTurn<T>(work: (session: Session) => Promise<T>): Promise<T> {
    this.requireOpen();
    if (this.isFull) throw new SessionError('CAPACITY_REACHED', `${this.waiting} messages are waiting already`);
    this.waiting++;
    this.timer.refresh();
    const done = this.queue.then(() => {
      this.requireOpen();
      return work(this.session);
    });
    this.queue = done.catch(() => {}).then(() => this.waiting--);
    return done;
  }

  /** Waits for a reset that is under way, whose rollout would be left behind otherwise. */
  close(): Promise<void> {
    if (this.closing) return this.closing;
    this.closing = this.queue.then(() => this.session.abandon()).finally(this.onClosed);
    clearTimeout(this.timer);
    this.session.hangUp();
    this.closeSocket?.();
    return this.closing;
  }

  private requireOpen(): void {
    if (this.closing) throw new SessionError('SESSION_ERROR', 'this session has ended');
  }
}

export class Sessions {
  /** As this process reaches its own port. */
  gatewayUrl = '';
  private readonly byId = new Map<string, OpenSession>();
  private readonly limits: Limits;
  private isStopping = false;

  constructor(
    private readonly gateway: GatewayContext,
    limits?: Partial<Limits>,
  ) {
    this.limits = { ...SESSION_LIMITS, ...limits };
  }

  open(env: Env): OpenSession {
    if (this.isStopping) throw new SessionError('CAPACITY_REACHED', 'this gateway is stopping');
    if (this.byId.size >= this.limits.sessions)
      throw new SessionError('CAPACITY_REACHED', `this gateway has its limit of ${this.limits.sessions} sessions`);
    const session = new Session(this.gateway, this.gatewayUrl, env);
    const open: OpenSession = new OpenSession(session, this.limits, () => this.byId.delete(open.id));
    this.byId.set(open.id, open);
    return open;
  }

  find(env: Env, id: unknown): OpenSession {
    const open = this.byId.get(id as string);
    if (open?.session.env.ref === env.ref) return open;
    throw new SessionError('SESSION_ERROR', 'unknown session_id: the session has ended, or is at another gateway');
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    await Promise.all([...this.byId.values()].map((open) => open.close()));
  }
}
