import { setTimeout as sleep } from 'node:timers/promises';
import { CallTimeout, deliveryOfError } from '../../lib/delivery.ts';
import { PATIENCE_MS, retrying } from '../../lib/retry.ts';
import type { StepProgress } from '../../store/envs/intents.ts';
import type { StepResult } from '../../triggers/engine/journal.ts';
import { NotReady } from '../../upstreams/caller.ts';
import { isLasting } from './check.ts';
import type { CallResult, Prepared, StepContext } from './kinds/kind.ts';

export interface Ending extends Omit<CallResult, 'result'>, Pick<StepResult, 'result' | 'canResume'> {
  /** Its `if` did not hold. */
  isSkipped?: boolean;
  /** Only its verify was run, for what an earlier fire had sent. */
  isUnsent?: boolean;
  /** What each verify that counted said, in order. */
  verifies: boolean[];
}

/** Rejects if it cannot tell. */
export type Condition = () => Promise<boolean>;

/** A call that was cut off may still be running in its upstream, so "not landed" must hold for this long. */
export const SETTLING_MS = 5000;
const SETTLING_STEP_MS = 250;
/** A proxy gives these while the site behind it may still be at work. */
const FROM_PROXY = [502, 503, 504];

const neverLeft = (error: unknown): boolean => deliveryOfError(error) === 'not-sent';

/** A failure's own words. Transport errors name an address at most, but an upstream's may quote what it was sent. */
export function reasonOf(error: unknown, { isSecret }: StepContext): string {
  const { message, code, name } = error as NodeJS.ErrnoException;
  const isOurs = isLasting(error) || error instanceof CallTimeout || error instanceof NotReady;
  return (isOurs || !isSecret ? message : undefined) || code || name;
}

/** Gets one action to land exactly once, or says that it did not, or that nobody can know. */
export class ActionSender {
  constructor(
    private readonly context: StepContext,
    private readonly action: Prepared,
    private readonly verify: Condition | undefined,
    private readonly isDue: Condition | undefined,
  ) {}

  async deliver(): Promise<Ending> {
    const { context, isDue } = this;
    if (context.step.verifyFirst && this.verify) {
      const earlier = await this.verified({ result: 'ok' });
      // Only a verify that ran and said no makes it safe to send again.
      if (earlier.result === 'ok' || earlier.reason) return { ...earlier, isUnsent: true };
    }
    if (isDue) {
      try {
        if (!(await isDue())) return { result: 'ok', isSkipped: true, verifies: [] };
        await context.saveProgress({ isDue: true });
      } catch (error) {
        const reason = `its 'if' could not be run: ${reasonOf(error, context)}`;
        return { result: isLasting(error) ? 'refused' : 'unavailable', reason, verifies: [] };
      }
    }
    return this.finish(() => this.action.send(), false);
  }

  /** For a step whose worker died at some point after claiming it. */
  recover(progress: StepProgress): Promise<Ending> {
    if (this.isDue && !progress.isDue) return this.deliver();
    const resumed = this.action.resume?.(progress);
    return this.finish(() => resumed ?? Promise.reject(new Error('its worker stopped')), Boolean(progress.resent));
  }

  private async finish(send: () => Promise<CallResult>, wasResent: boolean): Promise<Ending> {
    const first = await this.attempt(send, true);
    if (first.result !== 'unverified' || !this.action.resendsAfterFailedVerify || first.reason) return first;
    if (wasResent) return first;
    const second = await this.attempt(() => this.action.send(true), false);
    return { ...second, verifies: [...first.verifies, ...second.verifies] };
  }

  private async attempt(send: () => Promise<CallResult>, mayResend: boolean): Promise<Ending> {
    let answer: CallResult;
    try {
      answer = await retrying(send, { forMs: PATIENCE_MS, signal: this.context.signal, mayRetry: neverLeft });
    } catch (error) {
      const reason = reasonOf(error, this.context);
      if (isLasting(error)) return { result: 'refused', reason, verifies: [] };
      return neverLeft(error) ? { result: 'unavailable', reason, verifies: [] } : this.settle(error, mayResend);
    }
    return this.verified(answer);
  }

  private async verified(answer: CallResult): Promise<Ending> {
    if (answer.result === 'unknown' || answer.result === 'unexpected') return this.inquire(answer);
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

  /** The upstream answered, without saying whether the action landed. It is not sent again in this fire. */
  private async inquire(answer: CallResult): Promise<Ending> {
    const { result, status = 0, verifyDecides } = answer;
    const mayVouch = this.verify && (result === 'unknown' || verifyDecides);
    const looks = mayVouch ? this.comesTrue(FROM_PROXY.includes(status) ? SETTLING_MS : 0) : undefined;
    const passed = await looks?.catch(() => undefined);
    if (passed) return { ...answer, result: 'ok', verifies: [true] };
    const canResume = Boolean(this.verify) || (await this.isIdempotent());
    return { ...answer, canResume, verifies: passed === false ? [false] : [] };
  }

  /** The call was cut off, and may or may not have landed. */
  private async settle(cut: unknown, mayResend: boolean): Promise<Ending> {
    const { context, action, verify } = this;
    const unknown: Ending = { result: 'unknown', reason: `outcome unknown: ${reasonOf(cut, context)}`, verifies: [] };
    // After a timeout the upstream is still at work, and would only be given the same work again.
    const resends = mayResend && !(cut instanceof CallTimeout);
    try {
      const patiently = { forMs: PATIENCE_MS, signal: context.signal, mayRetry: (error: unknown) => !isLasting(error) };
      if (resends && (await this.isIdempotent()))
        return await this.verified(await retrying(() => action.send(), patiently));
      if (!verify) return unknown;
      if (await this.comesTrue(SETTLING_MS)) return { result: 'ok', verifies: [true] };
    } catch {
      return unknown;
    }
    return resends ? this.attempt(() => action.send(), false) : unknown;
  }

  private isIdempotent(): Promise<boolean> {
    const patiently = { forMs: PATIENCE_MS, signal: this.context.signal };
    return retrying(() => this.action.isIdempotent(), patiently).catch(() => false);
  }

  /** Whether the verify passes now, or comes to within `ms`. */
  private async comesTrue(ms: number): Promise<boolean> {
    for (const deadline = Date.now() + ms; ; await sleep(SETTLING_STEP_MS, null, this.context)) {
      const isLastLook = Date.now() >= deadline;
      if (await this.verify?.()) return true;
      if (isLastLook) return false;
    }
  }
}
