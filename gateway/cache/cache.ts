import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { abilitiesOf, extensionParams, WEBSITE_EXTENSION } from '../../api/card.ts';
import { type Env, playOf } from '../../api/env.ts';
import { slug } from '../../api/env-document.ts';
import { beingReset } from '../../envs/change.ts';
import { CUT_AFTER_MS } from '../../envs/reset.ts';
import type { GatewayServices } from '../../envs/services.ts';
import { distinctBackends } from '../../envs/upstreams.ts';
import { Refusal } from '../../lib/issues.ts';
import { coalesced, within } from '../../lib/timing.ts';
import { findEnvs, keepAlive, unknownEnv } from '../../store/envs/envs.ts';
import {
  type EnvChanges,
  GATEWAY_LEASE_MS,
  readChanges,
  readGone,
  removeGateway,
  reportGateway,
} from '../../store/envs/gateways.ts';
import { ENVS_CHANGED, FLUSH_WANTED, GATEWAY_SYNCED, TRIGGERS_FINISHED } from '../../store/envs/topics.ts';
import { dataAddress, hasOwnCopy } from '../../upstreams/sharing.ts';
import type { OpenCall } from './open-calls.ts';
import { ServedEnv } from './served-env.ts';
import { SharedWrites } from './shared-writes.ts';

export const SYNC_EVERY_MS = 1000;
/** The most that a request waits for Postgres here. */
const SYNC_WAIT_MS = 500;
const UNKNOWN_ENV_WAIT_MS = 3000;
const RESET_WAIT_MS = 10_000;
const MAX_TURNED_AWAY = 10_000;

interface TrackedEnv {
  open: number;
  /** It stays on the list for a moment after the last call, so that a busy env does not rewrite it for each one. */
  keepUntil: number;
  /** A settle or a reset waits for it to leave the list, which a page that keeps polling must not put off. */
  isAwaited?: boolean;
  listed: Promise<unknown> | undefined;
}

/**
 * Every env, in memory, so that unmatched traffic needs neither Postgres nor Temporal and outlives both.
 * A lease in Postgres says how far this copy has got, and whose calls the gateway has in hand.
 */
export class EnvCache {
  /** Ends waits and streams that would hold up a shutdown. */
  static readonly STOPPING: symbol = Symbol('stopping');
  /** Emitted with an env whose reset has ended while a write from before it may still land. */
  static readonly STRAY_WRITE: symbol = Symbol('stray write');
  /** Emitted with an env whose agent was refused before this gateway could learn of the env. */
  static readonly TURNED_AWAY: symbol = Symbol('turned away');
  /** Emits an env's ref when it changes. */
  readonly changes: EventEmitter = new EventEmitter().setMaxListeners(0);
  readonly sync: () => Promise<void> = coalesced(() => this.syncOnce());
  /** Its host and port, once it listens. */
  place: string = randomUUID();
  private readonly id = randomUUID();
  private readonly byId = new Map<string, ServedEnv>();
  private readonly byRef = new Map<string, ServedEnv>();
  private readonly tracked = new Map<string, TrackedEnv>();
  /** How many rollouts each env has, by its id. */
  private readonly rollouts = new Map<string, number>();
  /** How many envs have each upstream. */
  private readonly users = new Map<string, number>();
  /** These go to Postgres with the next report. */
  private readonly begun = new Set<string>();
  /** The ids that agents asked for while Postgres could not say whether they exist. */
  private readonly turnedAway = new Set<string>();
  private readonly writes = new SharedWrites();
  private isServing = true;
  private seen = 0;
  private trustedUntil = 0;
  /** Postgres did not answer in time, so requests stop waiting for it until it does. */
  private isCutOff = false;
  private isStopped = false;
  private stops: (() => void)[] = [];

  constructor(
    private readonly services: GatewayServices,
    private readonly diesWithPostgres: boolean,
  ) {}

  get isCurrent(): boolean {
    return Date.now() < this.trustedUntil;
  }

  async start(): Promise<void> {
    const { bus } = this.services;
    const syncSoon = (): void => void this.sync().catch(() => {});
    const timer = setInterval(() => {
      syncSoon();
      void this.reportUse();
    }, SYNC_EVERY_MS);
    this.stops = [
      () => clearInterval(timer),
      bus.subscribe(ENVS_CHANGED, syncSoon),
      bus.subscribe(FLUSH_WANTED, (ref) => {
        const entry = this.tracked.get(ref);
        if (entry) Object.assign(entry, { keepUntil: 0, isAwaited: true });
        this.byRef.get(ref)?.calls.dropStalled();
        syncSoon();
      }),
      bus.subscribe(TRIGGERS_FINISHED, (message) => {
        const [ref, keys] = JSON.parse(message);
        for (const key of keys) this.byRef.get(ref)?.finished.add(key);
      }),
    ];
    await this.sync();
  }

  /** Call before the port closes. Whichever gateway has started by now takes over from this one. */
  async handOver(): Promise<void> {
    await this.syncBriefly(SYNC_WAIT_MS);
    this.isServing = false;
  }

  /** A gateway that could not store everything keeps its row, so that the envs it tracked are marked. */
  async stop(storedEverything: boolean): Promise<void> {
    for (const stop of this.stops) stop();
    this.isStopped = true;
    await this.sync();
    if (storedEverything) await removeGateway(this.services.db, this.id);
  }

  get hasOpenCalls(): boolean {
    return [...this.tracked.values()].some(({ open }) => open > 0);
  }

  /** The env, if it can be served without waiting for anything. */
  ready(id: string): ServedEnv | undefined {
    const served = this.isCurrent || this.isCutOff ? this.byId.get(id) : undefined;
    if (!served || served.env.live.resetting) return undefined;
    served.wasUsed = true;
    return served;
  }

  /** Asks Postgres first if the lease has run out, or if another gateway may have just made the env. */
  async use(id: string, { awaitsReset = true, isAgents = false } = {}): Promise<ServedEnv> {
    if (!this.byId.has(id)) await this.syncWithin(UNKNOWN_ENV_WAIT_MS);
    else if (!this.ready(id)) await this.syncBriefly(SYNC_WAIT_MS);
    const served = this.byId.get(id);
    if (!served) {
      if (!this.isCutOff) throw unknownEnv(id);
      if (isAgents && slug.safeParse(id).success && this.turnedAway.size < MAX_TURNED_AWAY) this.turnedAway.add(id);
      throw new Refusal(`env '${id}' is not known here, and Postgres is unreachable`, { status: 503 });
    }
    if (awaitsReset && !(await this.until(served, ({ live }) => !live.resetting, RESET_WAIT_MS)))
      throw beingReset(served.env);
    served.wasUsed = true;
    return served;
  }

  /** Whether the env comes to pass `test` within `ms`. */
  async until(served: ServedEnv, test: (env: Env) => boolean, ms: number): Promise<boolean> {
    if (test(served.env)) return true;
    const { ref } = served.env;
    let wake = (): void => {};
    const look = (): void => void (test(served.env) && wake());
    const woken = new Promise<void>((resolve) => {
      wake = resolve;
    });
    this.changes.on(ref, look).on(EnvCache.STOPPING, wake);
    await within(ms, woken);
    this.changes.off(ref, look).off(EnvCache.STOPPING, wake);
    return test(served.env);
  }

  all(): ServedEnv[] {
    return [...this.byId.values()];
  }

  hasRollouts({ id }: Env): boolean {
    return this.rollouts.has(id);
  }

  /** Whether a reset has ended the play that this copy of an env is from. Its calls must leave no trace in the next. */
  isOver(env: Env): boolean {
    const served = this.byRef.get(env.ref);
    return served !== undefined && playOf(env) <= Math.max(served.cutPlay, playOf(served.env) - 1);
  }

  /** Tracks an env while `work` serves a call. With one of its agent's, a rollout has begun. */
  async trackCall<T>(served: ServedEnv, call: OpenCall, work: () => Promise<T>, isAgents = true): Promise<T> {
    const { env } = served;
    if (isAgents && env.setup.rollout && served.begunPlay < playOf(env)) {
      served.begunPlay = playOf(env);
      this.begun.add(env.ref);
    }
    call.isTracked = true;
    try {
      await this.track(env.ref);
      return await work();
    } finally {
      call.isTracked = false;
      this.untrack(env.ref);
    }
  }

  /** The env is writing to data that others may have too. Every settle waits for the report that says so. */
  reportSharedWrite({ ref }: Env, address: string): void {
    if (this.users.get(address) !== 1 && this.writes.note(ref, address)) this.sync().catch(() => {});
  }

  /**
   * Says in Postgres that this gateway has work in hand for an env, until `untrack`. Settling waits for that to end,
   * and if the gateway dies first the env is marked. Resolves once it is said.
   */
  track(ref: string): Promise<unknown> | undefined {
    const known = this.tracked.get(ref);
    if (known) {
      known.open++;
      return known.listed;
    }
    const entry: TrackedEnv = { open: 1, keepUntil: 0, listed: undefined };
    this.tracked.set(ref, entry);
    entry.listed = this.syncBriefly(SYNC_WAIT_MS).then(() => {
      entry.listed = undefined;
    });
    return entry.listed;
  }

  isAwaited(ref: string): boolean {
    return this.tracked.get(ref)?.isAwaited === true;
  }

  untrack(ref: string): void {
    const entry = this.tracked.get(ref) as TrackedEnv;
    entry.open--;
    if (!entry.isAwaited) entry.keepUntil = Date.now() + SYNC_EVERY_MS;
    else if (entry.open === 0) this.sync().catch(() => {});
  }

  private async syncBriefly(ms: number): Promise<void> {
    if (!this.isCutOff) await this.syncWithin(ms);
  }

  private async syncWithin(ms: number): Promise<void> {
    const synced = this.sync().then(
      () => true,
      () => false,
    );
    this.isCutOff = !(await within(ms, synced));
  }

  private async syncOnce(): Promise<void> {
    if (this.isStopped) return;
    const { db, bus } = this.services;
    const askedAt = Date.now();
    for (const [ref, { open, keepUntil }] of this.tracked)
      if (open === 0 && keepUntil <= askedAt) this.tracked.delete(ref);
    await this.writes.save(db);
    if (this.turnedAway.size > 0) await this.reportTurnedAway();
    const begun = [...this.begun];
    // The lease first: a writer then either waits for this gateway, or has committed before the read below.
    const seenByAll = await reportGateway(db, {
      id: this.id,
      seen: this.seen,
      attending: [...this.tracked.keys()],
      diesWithPostgres: this.diesWithPostgres,
      place: this.place,
      isServing: this.isServing,
      begun,
    });
    for (const ref of begun) this.begun.delete(ref);
    bus.publish(GATEWAY_SYNCED, String(seenByAll));
    const changes = await readChanges(db, this.seen);
    this.trustedUntil = askedAt + GATEWAY_LEASE_MS;
    this.isCutOff = false;
    if (changes.version === this.seen) return;
    this.apply(changes);
    if (this.byRef.size > (changes.living ?? Number.POSITIVE_INFINITY))
      this.forget(await readGone(db, [...this.byRef.keys()]));
    this.seen = changes.version;
    this.sync().catch(() => {});
  }

  /** Before the gateway reports, so that a settle finds these envs in its hands. */
  private async reportTurnedAway(): Promise<void> {
    const ids = [...this.turnedAway];
    for (const env of await findEnvs(this.services.db, ids)) this.changes.emit(EnvCache.TURNED_AWAY, env);
    for (const id of ids) this.turnedAway.delete(id);
  }

  private forget(refs: string[]): void {
    for (const served of refs.flatMap((ref) => this.byRef.get(ref) ?? [])) {
      const { env, calls } = served;
      this.byRef.delete(env.ref);
      if (this.byId.get(env.id) === served) this.byId.delete(env.id);
      this.count(env, -1);
      // One that reached a site after the release would bring the env's copy back.
      calls.cutUnsent();
      calls.cutListeners();
    }
  }

  private apply({ envs, deleted }: EnvChanges): void {
    this.forget(deleted);
    for (const changed of envs) {
      const served = this.byRef.get(changed.ref) ?? new ServedEnv(changed);
      const before = served.env;
      if (this.byRef.has(changed.ref)) this.count(before, -1);
      this.count(changed, 1);
      served.update(changed);
      if (playOf(changed) > playOf(before)) served.calls.cutAll();
      if (changed.live.resetting && !before.live.resetting) this.beginReset(served);
      if (!changed.live.resetting !== !before.live.resetting) this.rememberRestores(changed);
      this.byRef.set(changed.ref, served);
      this.byId.set(changed.id, served);
      this.changes.emit(changed.ref);
      if (playOf(changed) === playOf(before) || !served.calls.hasStrayWrite) continue;
      served.calls.hasStrayWrite = false;
      this.changes.emit(EnvCache.STRAY_WRITE, changed);
    }
  }

  private count(env: Env, change: 1 | -1): void {
    const add = (counts: Map<string, number>, key: string): void => {
      const count = (counts.get(key) ?? 0) + change;
      if (count > 0) counts.set(key, count);
      else counts.delete(key);
    };
    if (env.setup.rollout) add(this.rollouts, env.setup.rollout.parent);
    for (const { upstream } of distinctBackends(env)) add(this.users, dataAddress(upstream));
  }

  /** Restoring shared data takes it from under whoever else has it. A rollout restores only its own. */
  private rememberRestores(env: Env): void {
    for (const { upstream } of env.setup.rollout ? [] : distinctBackends(env)) {
      const card = this.services.world.knownCard(upstream);
      const restores = extensionParams(card, WEBSITE_EXTENSION)?.methods?.restore;
      if (restores && !hasOwnCopy(env, upstream, abilitiesOf(card))) this.reportSharedWrite(env, dataAddress(upstream));
    }
  }

  /** The reset waits for writes that a site has, for a time. It cuts off every call that it does not wait for. */
  private beginReset(served: ServedEnv): void {
    const { env } = served;
    for (const call of served.calls.cutUnsent()) {
      void this.track(env.ref);
      call.onEnd = () => this.untrack(env.ref);
    }
    const cutTheRest = (): void => {
      if (this.isOver(env)) return;
      served.cutPlay = playOf(env);
      served.calls.cutAll();
    };
    setTimeout(cutTheRest, CUT_AFTER_MS).unref();
  }

  private async reportUse(): Promise<void> {
    const used = this.all().filter(
      ({ env, wasUsed, calls, controlCalls }) => env.setup.rollout && (wasUsed || calls.size + controlCalls > 0),
    );
    if (used.length === 0) return;
    // A call that ends before the next report still counts up to then.
    for (const served of used) served.wasUsed = served.calls.size + served.controlCalls > 0;
    await keepAlive(
      this.services.db,
      used.map(({ env }) => env.ref),
    ).catch(() => {
      for (const served of used) served.wasUsed = true;
    });
  }
}
