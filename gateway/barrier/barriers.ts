import { setTimeout as sleep } from 'node:timers/promises';
import { Histogram } from 'prom-client';
import type { GatewayServices } from '../../envs/services.ts';
import type { WorkflowLink } from '../../envs/workflow-link.ts';
import { coalesced, within } from '../../lib/timing.ts';
import { isHeld, type Release } from '../../triggers/engine/state.ts';
import { ProgressFeed } from './progress-feed.ts';

export type Verdict = { ending: 'released' | 'outage' } | { ending: 'timeout'; held: number[] };

/** After a query that failed or brought nothing new. */
const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 1000;

interface Waiter {
  seq: number;
  /** The triggers that still hold it. */
  keys: number[];
  release(): void;
}

interface EnvWaiters {
  waiters: Set<Waiter>;
  /** The workflow's last answer. */
  latest: Release;
  close(): void;
}

/** Holds calls until their fires have ended. All of an env's waiters share one query. */
export class Barriers {
  private readonly byEnv = new Map<string, EnvWaiters>();
  private readonly progress: ProgressFeed;
  private readonly holds: Histogram<'ending'>;

  constructor(
    services: GatewayServices,
    private readonly workflows: WorkflowLink,
  ) {
    this.progress = new ProgressFeed(services);
    this.holds = new Histogram({
      name: 'stagecue_barrier_seconds',
      help: 'How long barriers held their calls, by how they ended',
      labelNames: ['ending'],
      buckets: [0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30],
      registers: [services.metrics],
    });
  }

  /** Waits until the workflow has applied entry `seq`, and the given triggers have no fire from it or before it. */
  async wait(ref: string, seq: number, keys: number[], deadline: number): Promise<Verdict> {
    const observe = this.holds.startTimer();
    const verdict = await this.verdict(ref, seq, keys, deadline);
    observe({ ending: verdict.ending });
    return verdict;
  }

  /** As `wait`, for what is not a barrier. A state trigger's key holds it until its check has ended. */
  async verdict(ref: string, seq: number, keys: number[], deadline: number): Promise<Verdict> {
    const waiting = this.byEnv.get(ref) ?? this.open(ref);
    const waiter: Waiter = { seq, keys, release: () => {} };
    const ended = new Promise<Verdict>((resolve) => {
      waiter.release = () => resolve({ ending: 'released' });
      void this.workflows.delivered(ref, seq).then((isDelivered) => isDelivered || resolve({ ending: 'outage' }));
    });
    waiting.waiters.add(waiter);
    judge(waiter, waiting.latest);
    const verdict = await within(deadline - Date.now(), ended);
    waiting.waiters.delete(waiter);
    if (waiting.waiters.size === 0) waiting.close();
    return verdict ?? { ending: 'timeout', held: waiter.keys };
  }

  /**
   * The query waits until the workflow has taken an entry up. One that reached Temporal before the entry's task began
   * would be answered at its start, which costs a second task and a second query.
   */
  private open(ref: string): EnvWaiters {
    let heard = 0;
    let pause = 0;
    const askIfNews = coalesced(async () => {
      const applied = heard;
      heard = 0;
      if (applied <= waiting.latest.applied || ![...waiting.waiters].some(({ seq }) => seq <= applied)) return;
      const before = waiting.latest;
      waiting.latest = await this.workflows.query(ref).catch(() => before);
      for (const waiter of waiting.waiters) judge(waiter, waiting.latest);
      pause = waiting.latest.applied > before.applied ? 0 : Math.min(pause * 2 || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
      if (pause > 0) await sleep(pause);
    });
    const unfollow = this.progress.follow(ref, (applied) => {
      if (applied === 'env is gone') for (const waiter of waiting.waiters) waiter.release();
      else heard = Math.max(heard, applied);
      void askIfNews();
    });
    const close = (): void => {
      unfollow();
      this.byEnv.delete(ref);
    };
    const waiting: EnvWaiters = { waiters: new Set(), latest: { applied: 0, open: {} }, close };
    this.byEnv.set(ref, waiting);
    return waiting;
  }
}

function judge(waiter: Waiter, release: Release): void {
  if (release.applied < waiter.seq) return;
  waiter.keys = waiter.keys.filter((key) => isHeld(release, waiter.seq, key));
  if (waiter.keys.length === 0) waiter.release();
}
