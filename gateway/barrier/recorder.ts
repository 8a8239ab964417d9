import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Counter, Gauge } from 'prom-client';
import type { Env } from '../../api/env.ts';
import type { GatewayServices } from '../../envs/services.ts';
import type { WorkflowLink } from '../../envs/workflow-link.ts';
import { nextBatch } from '../../lib/batches.ts';
import { isDatabaseDown } from '../../lib/cause.ts';
import { within } from '../../lib/timing.ts';
import {
  appendBatch,
  appendEntry,
  type Position,
  type Recording,
  type Serialised,
  serialise,
} from '../../store/envs/journal.ts';
import { FLUSH_WANTED } from '../../store/envs/topics.ts';
import type { Entry, Stamped } from '../../triggers/engine/journal.ts';
import type { Trouble } from '../../triggers/problems.ts';
import { EnvCache } from '../cache/cache.ts';
import { Gathering } from './gathering.ts';

/** What one gateway keeps in memory while Postgres is down. */
export const BUFFER_LIMITS = { items: 50_000, characters: 128 * 1024 * 1024 };
/** Postgres counts as down once it has answered nothing for this long, and a detection stored later is late. */
const OUTAGE_MS = 2000;
const LATE: Trouble = {
  kind: 'outage',
  detail: 'Postgres was unreachable or too busy, so detections waited in memory and fire late',
};
const STRAY_WRITE: Trouble = {
  kind: 'site_not_restored',
  detail: 'an upstream was still at a write from before the reset, which may land after it; reset again',
};
const TURNED_AWAY: Trouble = {
  kind: 'not_served',
  detail: "a call of the agent's was not served: Postgres was unreachable, and a gateway had not yet heard of this env",
};
/** The most that an answer waits for its detection or log line to be stored. */
export const STORE_WAIT_MS = 500;
const BACKLOG_ITEMS = 2000;
const BATCH_CHARACTERS = 8 * 1024 * 1024;
const RETRY_MS = 200;
/** A query that Postgres refuses may only have lost a deadlock. */
const REFUSED_TRIES = 3;

interface Waiting {
  item: Serialised;
  entry?: Stamped;
  size: number;
  since: number;
  resolve(position: Position | undefined): void;
}

interface Queue {
  env: Env;
  waiting: Waiting[];
  lost: number;
  /** What has been reported since the last commit; during an outage, saying it once is enough. */
  reported: Set<string>;
}

const sizeOf = ({ entry = '', details = '', line = '', values }: Serialised): number =>
  values.reduce((sum, [, text]) => sum + text.length, entry.length + details.length + line.length);

/** Stores what a gateway sees, in order and in batches, and then tells the env's workflow. */
export class Recorder {
  private readonly queues = new Map<string, Queue>();
  private readonly held = { items: 0, characters: 0 };
  /** Envs that are being marked for something that Postgres refused. */
  private readonly refused = new Set<string>();
  private readonly gathering: Gathering;
  private isStopped = false;
  private lastAnswerAt = 0;
  private readonly entries: Counter<'kind'>;

  constructor(
    private readonly services: GatewayServices,
    private readonly envs: EnvCache,
    private readonly workflows: WorkflowLink,
    private readonly limits = BUFFER_LIMITS,
  ) {
    services.db.on('release', (error) => {
      if (!error) this.lastAnswerAt = Date.now();
    });
    this.gathering = new Gathering(envs, (env, recording) => this.record(env, recording));
    services.bus.subscribe(FLUSH_WANTED, (ref) => this.gathering.release(ref));
    envs.changes.on(EnvCache.STRAY_WRITE, (env) => this.report(env, STRAY_WRITE));
    envs.changes.on(EnvCache.TURNED_AWAY, (env) => this.report(env, TURNED_AWAY));
    const registers = [services.metrics];
    const help = 'Detections and incidents seen by this gateway';
    this.entries = new Counter({ name: 'stagecue_recorded_total', help, labelNames: ['kind'], registers });
    const buffered: Gauge = new Gauge({
      name: 'stagecue_unstored_items',
      help: 'Detections and log lines that wait in memory for Postgres',
      registers,
      collect: () => buffered.set(this.held.items),
    });
  }

  /** Resolves once it is stored, however long that takes; with undefined if it never will be. */
  record(env: Env, recording: Recording): Promise<Position | undefined> {
    this.gathering.release(env.ref);
    if (this.envs.isOver(env)) return Promise.resolve(undefined);
    const item = serialise(recording);
    const size = sizeOf(item);
    const queue = this.queueOf(env);
    const { entry } = recording;
    if (entry) this.entries.inc({ kind: entry.type === 'incident' ? entry.kind : entry.type });
    const isFull = this.held.items >= this.limits.items || this.held.characters + size > this.limits.characters;
    if (isFull && entry?.type !== 'incident') {
      if (queue.lost++ === 0)
        this.services.log.error(
          { env: env.id },
          'The buffer is full: detections are being lost until Postgres is back',
        );
      return Promise.resolve(undefined);
    }
    this.held.items++;
    this.held.characters += size;
    return new Promise((resolve) => queue.waiting.push({ item, entry, size, since: Date.now(), resolve }));
  }

  /** For what no answer need wait for. Behind a backlog, or during a settle, it is stored at once and waited for all the same. */
  recordSoon(env: Env, recording: Recording): Promise<unknown> | undefined {
    if (this.held.items > BACKLOG_ITEMS || this.envs.isAwaited(env.ref))
      return this.briefly(env, STORE_WAIT_MS, this.record(env, recording));
    this.gathering.add(env, recording);
    return undefined;
  }

  /** Stores what this gateway still holds of an env's, so that the operator's next read has it. */
  catchUp(env: Env): Promise<unknown> | undefined {
    this.gathering.release(env.ref);
    return this.queues.has(env.ref) ? this.briefly(env, STORE_WAIT_MS, this.record(env, {})) : undefined;
  }

  /** Waits for `stored`, but not once the env's queue has stood still for `ms`: an outage must not slow every request. */
  briefly<T>(env: Env, ms: number, stored: Promise<T>): Promise<T | undefined> {
    const oldest = this.queues.get(env.ref)?.waiting[0]?.since ?? Date.now();
    return within(oldest + ms - Date.now(), stored);
  }

  /** Waits for `stored` for as long as Postgres answers other queries: busy is not down. */
  async unlessDown<T>(env: Env, stored: Promise<T>): Promise<T | undefined> {
    const boxed = stored.then((value) => ({ value }));
    let outcome = await this.briefly(env, OUTAGE_MS, boxed);
    while (!outcome && Date.now() < this.lastAnswerAt + OUTAGE_MS)
      outcome = await within(this.lastAnswerAt + OUTAGE_MS - Date.now(), boxed);
    return outcome?.value;
  }

  /** An answer that goes out before its detection is stored lets a later call overtake it at another gateway. */
  async beforeAnswering(env: Env, stored: Promise<Position | undefined>): Promise<void> {
    const isStored = stored.then(() => true);
    if (await this.briefly(env, OUTAGE_MS, isStored)) return;
    void stored.then((position) => position && this.report(env, LATE));
  }

  /** Goes to the process log at once, and to the firing log when it can. The env is no longer valid. */
  report(env: Env, { kind, cause, detail }: Trouble, triggers: string[] = []): Promise<unknown> {
    if (this.envs.isOver(env)) return Promise.resolve();
    const { reported } = this.queueOf(env);
    const signature = `${kind} ${cause} ${triggers}`;
    if (kind !== 'barrier_timeout' && kind !== 'eval_error' && reported.has(signature)) return Promise.resolve();
    reported.add(signature);
    this.services.log.warn({ env: env.id, kind, triggers }, detail);
    if (this.held.items >= this.limits.items * 2) return Promise.resolve();
    return this.record(env, { entry: { type: 'incident', kind, cause, detail, triggers, at: Date.now() } });
  }

  /** Whether everything was stored in time. */
  async drain(ms: number): Promise<boolean> {
    const deadline = Date.now() + ms;
    this.gathering.releaseAll();
    while (this.queues.size > 0 && Date.now() < deadline) await sleep(10);
    this.isStopped = true;
    for (const { env, waiting } of this.queues.values()) {
      this.services.log.error(
        { env: env.id, lost: waiting.length },
        'Stopping with detections that could not be stored',
      );
    }
    return this.queues.size === 0;
  }

  private queueOf(env: Env): Queue {
    let queue = this.queues.get(env.ref);
    if (!queue) {
      queue = { env, waiting: [], lost: 0, reported: new Set() };
      this.queues.set(env.ref, queue);
      void this.flush(queue);
    }
    return queue;
  }

  private async flush(queue: Queue): Promise<void> {
    const { env, waiting } = queue;
    void this.envs.track(env.ref);
    // Whatever else this turn of the event loop records shares the commit.
    await nextTurn();
    while ((waiting.length > 0 || queue.lost > 0) && !this.isStopped) {
      if (queue.lost > 0) {
        const detail = `${queue.lost} detections or log lines were lost: the buffer overflowed while Postgres was unreachable`;
        void this.report(env, { kind: 'detections_lost', detail });
        queue.lost = 0;
      }
      await this.commit(
        queue,
        nextBatch(waiting, BATCH_CHARACTERS, ({ size }) => size),
      );
    }
    this.queues.delete(env.ref);
    this.envs.untrack(env.ref);
  }

  /** Takes the batch off the front of the queue. What Postgres refuses for good is lost alone, and marks the env. */
  private async commit(queue: Queue, batch: Waiting[]): Promise<void> {
    const { env, waiting } = queue;
    let first: Position | null = null;
    try {
      first = await this.store(env, batch);
    } catch (error) {
      if (batch.length > 1) {
        for (const item of batch) await this.commit(queue, [item]);
        return;
      }
      void this.reportRefusal(env, error);
    }
    waiting.splice(0, batch.length);
    queue.reported.clear();
    this.handOver(env, batch, first);
  }

  /** Waits out an outage, and rejects if Postgres refuses the batch. */
  private async store(env: Env, batch: Waiting[]): Promise<Position | null> {
    const id = randomUUID();
    const items = batch.map(({ item }) => item);
    for (let again = false, refusals = 0; !this.isStopped; again = true) {
      try {
        return await appendBatch(this.services.db, env.ref, items, { id, again });
      } catch (error) {
        const isDown = isDatabaseDown(error);
        if (!isDown && ++refusals === REFUSED_TRIES) throw error;
        if (isDown && !again)
          this.services.log.warn(
            { env: env.id },
            `Postgres is unreachable (${(error as Error).message}); detections wait in memory`,
          );
        if (isDown) await sleep(RETRY_MS);
      }
    }
    return null;
  }

  /** Outside the queue, which must go on even if this is refused too. Until it is stored, the env does not settle. */
  private async reportRefusal(env: Env, error: unknown): Promise<void> {
    // Not the message, which might quote a value.
    const { code, name } = error as NodeJS.ErrnoException;
    const detail = `a detection or a log line was lost: Postgres refused it with error ${code ?? name}`;
    this.services.log.error({ env: env.id }, detail);
    if (this.refused.has(env.ref)) return;
    this.refused.add(env.ref);
    void this.envs.track(env.ref);
    while (!this.isStopped && !this.envs.isOver(env)) {
      const incident: Stamped = { type: 'incident', kind: 'detections_lost', detail, triggers: [], at: Date.now() };
      const position = await appendEntry(this.services.db, env.ref, incident).catch(() => undefined);
      if (position) this.workflows.signal(env.ref, { head: position.entry, entries: [] });
      if (position !== undefined) break;
      await sleep(RETRY_MS);
    }
    this.refused.delete(env.ref);
    this.envs.untrack(env.ref);
  }

  private handOver(env: Env, batch: Waiting[], first: Position | null): void {
    const entries: Entry[] = [];
    let lines = 0;
    for (const { item, entry, size, resolve } of batch) {
      this.held.items--;
      this.held.characters -= size;
      resolve(first ? { entry: first.entry + entries.length, line: first.line + lines } : undefined);
      if (entry && first) entries.push({ ...entry, seq: first.entry + entries.length });
      if (item.line) lines++;
    }
    const detection = entries.find(({ type }) => type === 'detection');
    if (entries.length > 0) {
      const onOutage =
        detection &&
        ((cause: string) =>
          void this.report(env, {
            kind: 'outage',
            detail: `Temporal is unreachable (${cause}); detections fire when it is back`,
          }));
      this.workflows.signal(env.ref, { head: (entries.at(-1) as Entry).seq, entries }, onOutage);
    }
    if (first && batch.some(({ item, since }) => item.canBeLate && Date.now() - since > OUTAGE_MS)) {
      void this.report(env, LATE);
    }
  }
}
