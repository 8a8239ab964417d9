import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { Counter, type Registry } from 'prom-client';
import { Lease } from '../../lib/lease.ts';
import { retrying } from '../../lib/retry.ts';
import { readTriggers } from '../../store/envs/envs.ts';
import {
  type Claim,
  type Claimed,
  claimStep,
  finishStep,
  LEASE_MS,
  readProgress,
  readValues,
  renewLease,
  saveProgress,
} from '../../store/envs/intents.ts';
import { type Step, stepId } from '../../triggers/engine/journal.ts';
import type { Sequence } from '../../triggers/engine/state.ts';
import type { StepContext } from './kinds/kind.ts';
import { type Performed, perform } from './perform.ts';
import { createSpecReader, type ReadSpec } from './specs.ts';

export interface RunnerServices extends Pick<StepContext, 'db' | 'bus' | 'world' | 'invite'> {
  log: Logger;
  metrics: Registry;
}

/** A local activity stops waiting once no step has ended for this long. It is all that a slow action adds to other barriers. */
const SLOW_STEP_MS = 40;
/**
 * On a busy machine every step is slow, and an ordinary activity for each would make it busier. So the wait is at least
 * this many times what the first claim took.
 */
const ROUND_TRIPS_PER_STEP = 10;
const LONGEST_WAIT_MS = 500;
/** How long steps follow each other without the workflow, which has barriers to release. */
const CHAIN_MS = 80;
const LOOK_AGAIN_MS = 250;
const DRAIN_MS = 5000;

const slowStepTopic = (ref: string): string => `slow-step ${ref}`;

/**
 * Runs steps apart from the activities that ask for them. Temporal may run an activity again, or give it up,
 * while a call is in flight; the intent row decides who sends, and the outcome goes to the journal either way.
 */
export class StepRunner {
  private readonly readSpec: ReadSpec;
  private readonly running = new Set<Promise<unknown>>();
  /** Steps that this process owns, which it must never take over from itself. */
  private readonly owned = new Set<string>();
  private readonly stopping = new AbortController();
  private readonly outcomes: Counter<'result'>;

  constructor(private readonly services: RunnerServices) {
    this.readSpec = createSpecReader(services.db);
    const help = 'Actions and state checks that ended, by result';
    this.outcomes = new Counter({
      name: 'stagecue_steps_total',
      help,
      labelNames: ['result'],
      registers: [services.metrics],
    });
  }

  /** Starts the sequences, and waits for them while they are quick. Gives how many times longer than usual it would wait. */
  async runSequences(ref: string, sequences: Sequence[]): Promise<number> {
    const startedAt = performance.now();
    let waitMs: number | undefined;
    await new Promise<void>((resolve) => {
      let patience = setTimeout(resolve, LONGEST_WAIT_MS);
      const onStored = (): void => {
        const sinceStart = performance.now() - startedAt;
        if (waitMs !== undefined && sinceStart >= CHAIN_MS) return;
        waitMs ??= Math.min(Math.max(sinceStart * ROUND_TRIPS_PER_STEP, SLOW_STEP_MS), LONGEST_WAIT_MS);
        clearTimeout(patience);
        patience = setTimeout(resolve, Math.min(waitMs, LONGEST_WAIT_MS - sinceStart));
      };
      const runs = sequences.map(({ steps }) => this.start(ref, steps, false, onStored));
      void Promise.allSettled(runs).then(() => resolve(clearTimeout(patience)));
    });
    return (waitMs ?? SLOW_STEP_MS) / SLOW_STEP_MS;
  }

  /** Resolves once the step has an outcome, running it here if nobody else is. */
  async finish(ref: string, step: Step, signal: AbortSignal): Promise<void> {
    for (let takeOver = false; ; takeOver = true) {
      const word = this.services.bus.next(slowStepTopic(ref), LOOK_AGAIN_MS);
      const claim = this.owned.has(`${ref}/${stepId(step)}`) ? 'taken' : await this.start(ref, [step], takeOver);
      if (claim === 'over') return;
      if (claim === 'taken') await word;
      signal.throwIfAborted();
    }
  }

  async drain(): Promise<void> {
    await Promise.race([Promise.allSettled(this.running), sleep(DRAIN_MS, null, { ref: false })]);
    this.stopping.abort();
  }

  /** Runs the steps in order for as long as they succeed and `CHAIN_MS` lasts, unless someone else has the first. */
  private start(ref: string, steps: Step[], takeOver: boolean, onStored?: () => void): Promise<Claim> {
    const run = this.run(ref, steps, takeOver, onStored).finally(() => this.running.delete(run));
    this.running.add(run);
    return run;
  }

  private async run(ref: string, steps: Step[], takeOver: boolean, onStored?: () => void): Promise<Claim> {
    const { db, bus } = this.services;
    const lease = new Lease(LEASE_MS, (owner) => renewLease(db, ref, owner));
    const began = performance.now();
    let askedAt = began;
    const claimed = await this.persist(() => claimStep(db, ref, steps[0] as Step, lease.owner, takeOver));
    if (claimed.claim === 'taken' || claimed.claim === 'over') return claimed.claim;
    onStored?.();
    let held = '';
    try {
      for (const [position, step] of steps.entries()) {
        this.owned.delete(held);
        held = `${ref}/${stepId(step)}`;
        this.owned.add(held);
        lease.hold(askedAt);
        const startedAt = Date.now();
        const { details, ...result } = await this.perform(ref, step, lease, claimed);
        askedAt = performance.now();
        const following = result.result === 'ok' && askedAt - began < CHAIN_MS ? steps[position + 1] : undefined;
        const next = following && { fire: following.fire, index: following.index };
        const outcome = {
          type: 'outcome' as const,
          key: step.key,
          fire: step.fire,
          index: step.index,
          ...result,
          next,
          startedAt,
          at: Date.now(),
        };
        details.timing = { started_at: startedAt, duration_ms: outcome.at - startedAt };
        const continues = await this.persist(() => finishStep(db, ref, lease.owner, outcome, details));
        onStored?.();
        this.outcomes.inc({ result: result.result });
        if (!continues) break;
      }
    } finally {
      this.owned.delete(held);
      lease.release();
      if (performance.now() - began >= SLOW_STEP_MS) bus.publish(slowStepTopic(ref));
    }
    return claimed.claim;
  }

  private async perform(ref: string, step: Step, lease: Lease, { claim, envVersion }: Claimed): Promise<Performed> {
    const { db, log } = this.services;
    const spec = await this.persist(() => this.readSpec(ref, step.key, envVersion));
    if (!spec) return { result: 'refused', events: [], details: {} };
    const { env, trigger, usesValues } = spec;
    const performed = await perform(
      {
        ...this.services,
        persist: (statement) => this.persist(statement),
        env,
        trigger,
        step,
        key: `${ref}/${stepId({ ...step, fire: step.firstFire ?? step.fire })}`,
        values: usesValues ? await this.persist(() => readValues(db, ref, step)) : {},
        isSecret: usesValues && trigger.when.type === 'website',
        signal: lease.signal,
        confirmLease: () => lease.confirm(),
        isAbandoned: async () => (await this.persist(() => readTriggers(db, ref, step.key))).length === 0,
        saveProgress: (progress) => this.persist(() => saveProgress(db, ref, lease.owner, progress)),
      },
      claim === 'abandoned' ? await this.persist(() => readProgress(db, ref, step)) : undefined,
    );
    if (performed.result !== 'ok' && performed.events.length > 0) {
      log.warn(
        { env: env.id, trigger: trigger.id, action: step.index, result: performed.result },
        'A step failed; the firing log has the cause',
      );
    }
    return performed;
  }

  /** An outcome that is known must reach the journal, however long Postgres is away. */
  private persist<T>(query: () => Promise<T>): Promise<T> {
    return retrying(query, { forMs: Number.POSITIVE_INFINITY, signal: this.stopping.signal });
  }
}
