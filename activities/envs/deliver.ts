import { setTimeout as sleep } from 'node:timers/promises';
import type { Note } from '../../store/envs/intents.ts';
import type { StepResult } from '../../triggers/engine/journal.ts';
import { CallTimeout, NotSent } from '../../triggers/world.ts';
import { wasNotSent } from '../not-sent.ts';
import type { Answer, Prepared, StepContext } from './actions/kind.ts';
import { isLasting } from './check.ts';
import { PATIENCE_MS, retrying } from './retry.ts';

export interface Delivery extends Omit<Answer, 'result'> {
  result: StepResult['result'];
  /** What each verify that counted said, in order. */
  verifies: boolean[];
}

/** Rejects if it cannot tell. */
export type Verify = () => Promise<boolean>;

/** A call that was cut off may still be running in its upstream, so "not landed" must hold for this long. */
export const SETTLING_MS = 5000;
const SETTLING_STEP_MS = 250;

const neverLeft = (error: unknown): boolean => error instanceof NotSent || wasNotSent(error);

/** A failure's own words. Transport errors name an address at most, but an upstream's may quote what it was sent. */
export function reasonOf(error: unknown, { isSecret }: StepContext): string {
  const { message, code, name } = error as NodeJS.ErrnoException;
  const isOurs = isLasting(error) || error instanceof CallTimeout;
  return (isOurs || !isSecret ? message : undefined) || code || name;
}

/** Gets one action to land exactly once, or says that it did not, or that nobody can know. */
export class Courier {
  private readonly context: StepContext;
  private readonly action: Prepared;
  private readonly verify: Verify | undefined;

  constructor(context: StepContext, action: Prepared, verify: Verify | undefined) {
    this.context = context;
    this.action = action;
    this.verify = verify;
  }

  async deliver(): Promise<Delivery> {
    if (this.context.step.verifyFirst && this.verify) {
      const earlier = await this.verified({ result: 'ok' });
      // Only a verify that ran and said no makes it safe to send again.
      if (earlier.result === 'ok' || earlier.reason) return earlier;
    }
    return this.finish(() => this.action.send(), false);
  }

  /** For a step whose worker died at some point after claiming it. */
  recover(note: Note): Promise<Delivery> {
    const resumed = this.action.resume?.(note);
    return this.finish(() => resumed ?? Promise.reject(new Error('its worker stopped')), Boolean(note.resent));
  }

  private async finish(send: () => Promise<Answer>, wasResent: boolean): Promise<Delivery> {
    const first = await this.attempt(send, true);
    if (first.result !== 'unverified' || !this.action.resendsAfterFailedVerify || first.reason) return first;
    if (wasResent) return first;
    const second = await this.attempt(() => this.action.send(true), false);
    return { ...second, verifies: [...first.verifies, ...second.verifies] };
  }

  private async attempt(send: () => Promise<Answer>, mayResend: boolean): Promise<Delivery> {
    let answer: Answer;
    try {
      answer = await retrying(send, { forMs: PATIENCE_MS, signal: this.context.signal, mayRetry: neverLeft });
    } catch (error) {
      const reason = reasonOf(error, this.context);
      if (isLasting(error)) return { result: 'refused', reason, verifies: [] };
      return neverLeft(error) ? { result: 'unavailable', reason, verifies: [] } : this.settle(error, mayResend);
    }
    return this.verified(answer);
  }

  private async verified(answer: Answer): Promise<Delivery> {
    if (answer.result !== 'ok' || !this.verify) return { ...answer, verifies: [] };
    try {
      const passed = await this.verify();
      return { ...answer, result: passed ? 'ok' : 'unverified', verifies: [passed] };
    } catch (error) {
      return {
        ...answer,
        result: 'unverified',
        reason: `the verify could not be run: ${reasonOf(error, this.context)}`,
        verifies: [false],
      };
    }
  }

  /** The call was cut off, and may or may not have landed. */
  private async settle(cut: unknown, mayResend: boolean): Promise<Delivery> {
    const { context, action, verify } = this;
    const unknown: Delivery = { result: 'unknown', reason: `outcome unknown: ${reasonOf(cut, context)}`, verifies: [] };
    const patiently = { forMs: PATIENCE_MS, signal: context.signal };
    // After a timeout the upstream is still at work, and would only be given the same work again.
    const resends = mayResend && !(cut instanceof CallTimeout);
    try {
      if (resends && (await retrying(() => action.isIdempotent(), patiently).catch(() => false))) {
        return await this.verified(await retrying(() => action.send(), patiently));
      }
      if (!verify) return unknown;
      for (const deadline = Date.now() + SETTLING_MS; ; await sleep(SETTLING_STEP_MS, null, context)) {
        const isLastLook = Date.now() >= deadline;
        if (await verify()) return { result: 'ok', verifies: [true] };
        if (isLastLook) break;
      }
    } catch {
      return unknown;
    }
    return resends ? this.attempt(() => action.send(), false) : unknown;
  }
}
