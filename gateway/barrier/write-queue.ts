import { LRUCache } from 'lru-cache';
import { type Env, playOf } from '../../api/env.ts';
import type { GatewayServices } from '../../envs/services.ts';
import { within } from '../../lib/timing.ts';
import type { Position } from '../../store/envs/journal.ts';
import { takeLock } from '../../store/envs/locks.ts';
import type { ProblemCause } from '../../triggers/problems.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { Barriers } from './barriers.ts';
import type { Recorder } from './recorder.ts';

/** How long a write waits for the one before it, and how long a check may take. */
export const WRITE_WAIT_MS = 30_000;

/** Ends a write's turn once the checks that this detection asked for have ended. */
export type EndTurn = (stored: Promise<Position | undefined> | undefined) => void;

interface Ticket {
  call: OpenCall;
  /** It is sure to end: it is a tool call or is being checked, and both have a time limit. A request may never end. */
  isBounded: boolean;
  wake?(): void;
}

interface Queue {
  tickets: Ticket[];
  /** When the first of them got its turn. */
  since: number;
}

/** Writes that state triggers watch go one at a time, so that no write undoes a state before it has been checked. */
export class WriteQueue {
  private readonly queues = new Map<string, Queue>();
  /** By env, the play whose checks do not end, as when no worker is up. Its writes go on, and mark it. */
  private readonly stuck = new LRUCache<string, number>({ max: 10_000, ttl: 2 * WRITE_WAIT_MS });

  constructor(
    private readonly services: GatewayServices,
    private readonly recorder: Recorder,
    private readonly barriers: Barriers,
    private readonly waitMs = WRITE_WAIT_MS,
  ) {}

  /** Resolves when the write may be forwarded; with nothing if it goes out of turn, which marks the env. */
  async take(env: Env, call: OpenCall, keys: number[], isBounded: boolean): Promise<EndTurn | undefined> {
    const queue: Queue = this.queues.get(env.ref) ?? { tickets: [], since: Date.now() };
    this.queues.set(env.ref, queue);
    const ticket: Ticket = { call, isBounded };
    queue.tickets.push(ticket);
    const woken = new Promise<void>((resolve) => {
      ticket.wake = resolve;
    });
    const timeLeft = (): number => (queue.tickets[0]?.isBounded ? this.waitMs : queue.since + this.waitMs - Date.now());
    while (queue.tickets[0] !== ticket && timeLeft() > 0) await within(timeLeft(), woken);

    const [first] = queue.tickets;
    if (first !== ticket) {
      this.leave(env, queue, ticket);
      const cause = first?.call.waitsForCaller ? 'agent' : 'infrastructure';
      return this.skip(env, `the write before it had not been answered after ${this.waitMs / 1000} s`, cause);
    }
    if (this.stuck.get(env.ref) === playOf(env)) {
      this.leave(env, queue, ticket);
      return this.skip(env, 'state checks were not ending', 'infrastructure');
    }
    // Other gateways have queues of their own.
    const locking = takeLock(this.services, env.ref, 'write', Date.now() + this.waitMs).catch(() => undefined);
    if (!(await this.recorder.unlessDown(env, locking)))
      this.skip(env, 'Postgres was unreachable, or another gateway was still at a write', 'infrastructure');

    return async (stored) => {
      ticket.isBounded = true;
      await this.awaitChecks(env, keys, stored);
      await this.recorder.unlessDown(
        env,
        locking.then((unlock) => unlock?.()),
      );
      this.leave(env, queue, ticket);
    };
  }

  private async awaitChecks(env: Env, keys: number[], stored: Parameters<EndTurn>[0]): Promise<void> {
    // An outage is reported where it is met.
    const position = stored && (await this.recorder.unlessDown(env, stored));
    const verdict = position && (await this.barriers.verdict(env.ref, position.entry, keys, Date.now() + this.waitMs));
    if (verdict?.ending !== 'timeout') return;
    this.stuck.set(env.ref, playOf(env));
    this.skip(env, `a state check had not ended after ${this.waitMs / 1000} s`, 'infrastructure');
  }

  private leave(env: Env, queue: Queue, ticket: Ticket): void {
    const at = queue.tickets.indexOf(ticket);
    queue.tickets.splice(at, 1);
    const [next] = queue.tickets;
    if (!next) this.queues.delete(env.ref);
    if (!next || at > 0) return;
    queue.since = Date.now();
    next.wake?.();
  }

  private skip(env: Env, why: string, cause: ProblemCause): undefined {
    const detail = `a write may have undone a state before it was checked: ${why}`;
    void this.recorder.report(env, { kind: 'check_skipped', cause, detail });
  }
}
