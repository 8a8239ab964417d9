import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowStartOptions } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { envWorkflowId } from '../api/env.ts';
import { within } from '../lib/timing.ts';
import { type Head, readHead } from '../store/envs/logs.ts';
import { openedTopic, progressTopic, waitFor } from '../store/envs/topics.ts';
import type { Release } from '../triggers/engine/state.ts';
import type { GatewayServices } from './services.ts';
import {
  type Appended,
  ENV_WORKFLOW,
  releaseQuery,
  rolloutTag,
  signalName,
  TAGS,
  TASK_TIMEOUT_MS,
} from './workflow-messages.ts';

/** Temporal counts as down once a signal has failed for this long. The sweeper takes over from there. */
const GIVE_UP_MS = 2000;
const RETRY_MS = 100;
const QUERY_TIMEOUT_MS = 5000;
const ENDING_MS = 500;
/** After a signal of detections that no call waits for, more of the kind gather for this long and share a task. */
const GATHER_MS = 25;
const MAX_SIGNAL_CHARACTERS = 100_000;
const REMEMBER_SIGNAL_MS = 30_000;

interface Outbox extends Appended {
  onOutage?: (cause: string) => void;
  /** A barrier or a control call waits for it. */
  isUrgent?: boolean;
  /** Told whether the signal that covers them got through. */
  listeners: ((delivered: boolean) => void)[];
}

/** An env's signal in flight, and what waits behind it. */
interface SignalQueue {
  sending?: Outbox;
  next?: Outbox;
  stopGathering?(): void;
}

function hurry(queue: SignalQueue, outbox: Outbox): void {
  outbox.isUrgent = true;
  queue.stopGathering?.();
}

const gather = (queue: SignalQueue): Promise<void> =>
  within(
    GATHER_MS,
    new Promise<void>((resolve) => {
      queue.stopGathering = resolve;
    }),
  );

export const startOptions = (ref: string, taskQueue: string): WorkflowStartOptions => ({
  workflowId: envWorkflowId(ref),
  taskQueue,
  args: [ref],
  workflowTaskTimeout: TASK_TIMEOUT_MS,
  staticSummary: `Triggers of env ${ref.split('.')[0]}`,
});

/** A gateway's calls to env workflows. */
export class WorkflowLink {
  private readonly queues = new Map<string, SignalQueue>();
  /** The head that each env's latest signal carried into Temporal. */
  private readonly told = new LRUCache<string, number>({ max: 10_000, ttl: REMEMBER_SIGNAL_MS });
  /** The env of each new rollout, until its workflow has started. */
  private readonly parents = new LRUCache<string, string>({ max: 10_000 });
  private readonly ending = new Map<string, Promise<unknown>>();
  private failingSince: number | undefined;
  private lastFailure = 0;
  private isStopped = false;

  constructor(private readonly services: GatewayServices) {}

  /** Starts the workflow if need be. An env has one signal in flight, and the next carries all that came meanwhile. */
  signal(ref: string, { head, entries }: Appended, onOutage?: Outbox['onOutage']): void {
    const isIdle = !this.queues.has(ref);
    const queue = this.queues.get(ref) ?? {};
    this.queues.set(ref, queue);
    queue.next ??= { head, entries: [], listeners: [] };
    queue.next.head = Math.max(queue.next.head, head);
    queue.next.entries.push(...entries);
    queue.next.onOutage ??= onOutage;
    if (!entries.some(({ type }) => type === 'detection' || type === 'rewritten')) hurry(queue, queue.next);
    if (isIdle) void this.sendAll(ref, queue);
  }

  /** Its workflow then starts with its tag, which spares Temporal a write. */
  expectRollout(ref: string, parent: string): void {
    this.parents.set(ref, parent);
  }

  /** Whether a signal that covers `head` is on its way, or got through lately. */
  hasTold(ref: string, head: number): boolean {
    const { sending, next } = this.queues.get(ref) ?? {};
    return Math.max(this.told.get(ref) ?? -1, sending?.head ?? -1, next?.head ?? -1) >= head;
  }

  /** Whether the signal for entry `seq` got through. Ask in the same turn of the event loop as `signal`. */
  delivered(ref: string, seq: number): Promise<boolean> {
    const queue = this.queues.get(ref) ?? {};
    const covering = queue.sending && queue.sending.head >= seq ? queue.sending : queue.next;
    if (!covering) return Promise.resolve(true);
    hurry(queue, covering);
    return new Promise((resolve) => covering.listeners.push(resolve));
  }

  /** A query that meets the end of a run is answered by replaying all of it, so one that is ending is left to end. */
  async query(ref: string): Promise<Release> {
    const { temporal, bus } = this.services;
    await this.ending.get(ref);
    const answer = await temporal.withDeadline(Date.now() + QUERY_TIMEOUT_MS, () =>
      temporal.workflow.getHandle(envWorkflowId(ref)).query(releaseQuery),
    );
    if (answer.isEnding)
      this.ending.set(
        ref,
        bus.next(openedTopic(ref), ENDING_MS).then(() => this.ending.delete(ref)),
      );
    return answer;
  }

  /** Whether the workflow's commits reach entry `seq` before the deadline. */
  caughtUp(ref: string, seq: number, deadline: number): Promise<boolean> {
    const { db, bus } = this.services;
    return waitFor(bus, progressTopic(ref), deadline, async () => {
      const head = await readHead(db, ref);
      if (head) this.startIfNew(ref, head);
      return (head?.applied ?? seq) >= seq;
    });
  }

  /** For whoever waits on a rollout whose workflow nobody has needed yet. */
  startIfNew(ref: string, { head, applied }: Pick<Head, 'head' | 'applied'>): void {
    if (applied === 0 && head > 0 && !this.hasTold(ref, 1)) this.signal(ref, { head, entries: [] });
  }

  /** For a deleted env: its workflow ends. */
  async dismiss(ref: string): Promise<void> {
    const { temporal } = this.services;
    const handle = temporal.workflow.getHandle(envWorkflowId(ref));
    await temporal
      .withDeadline(Date.now() + GIVE_UP_MS, () =>
        handle.signal('the env was deleted', { head: Number.MAX_SAFE_INTEGER, entries: [], isDeleted: true }),
      )
      .catch((error) => {
        if (error.name !== 'WorkflowNotFoundError') throw error;
      });
  }

  /** Resolves once the signals in hand have gone out, or have failed. */
  async stop(): Promise<void> {
    this.isStopped = true;
    while (this.queues.size > 0) await sleep(10);
  }

  private async sendAll(ref: string, queue: SignalQueue): Promise<void> {
    while (queue.next) {
      const sending = queue.next;
      Object.assign(queue, { sending, next: undefined });
      const failure = await this.send(ref, sending);
      if (failure === undefined) this.told.set(ref, sending.head);
      else sending.onOutage?.(failure);
      for (const listener of sending.listeners) listener(failure === undefined);
      queue.sending = undefined;
      // That signal ends a run that is ending, and one more would undo the end, at the cost of a replay.
      await this.ending.get(ref);
      if (!sending.isUrgent && !queue.next?.isUrgent) await gather(queue);
    }
    this.queues.delete(ref);
  }

  /** Gives the cause if it failed. */
  private async send(ref: string, { head, entries }: Appended): Promise<string | undefined> {
    const { temporal, taskQueue } = this.services;
    const appended = { head, entries: JSON.stringify(entries).length <= MAX_SIGNAL_CHARACTERS ? entries : [] };
    const parent = this.parents.get(ref);
    this.parents.delete(ref);
    for (;;) {
      const askedAt = Date.now();
      try {
        await temporal.withDeadline(askedAt + QUERY_TIMEOUT_MS, () =>
          temporal.workflow.signalWithStart(ENV_WORKFLOW, {
            ...startOptions(ref, taskQueue),
            typedSearchAttributes: parent === undefined ? undefined : [{ key: TAGS, value: [rolloutTag(parent)] }],
            signal: signalName({ head, entries }),
            signalArgs: [appended],
          }),
        );
        this.failingSince = undefined;
        return undefined;
      } catch (error) {
        if (askedAt - this.lastFailure > GIVE_UP_MS) this.failingSince = undefined;
        this.lastFailure = Date.now();
        this.failingSince ??= askedAt;
        const { message, cause } = error as Error;
        if (this.isStopped || Date.now() - this.failingSince >= GIVE_UP_MS)
          return cause instanceof Error ? cause.message : message;
        await sleep(RETRY_MS);
      }
    }
  }
}
