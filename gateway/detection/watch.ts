import type { Position } from '../../store/envs/journal.ts';
import { readDetectedBy } from '../../store/envs/logs.ts';
import type { IncidentKind } from '../../triggers/engine/journal.ts';
import type { Env } from '../../triggers/env.ts';
import { callLabel, shorten } from '../../triggers/labels.ts';
import { type Call, provokingOf, succeeded } from '../../triggers/matching/calls.ts';
import type { Stage } from '../../triggers/matching/clauses.ts';
import type { Watcher } from '../../triggers/matching/matcher.ts';
import { RegexTimeout } from '../../triggers/regex/search.ts';
import type { Intercept } from '../../triggers/schema/trigger.ts';
import { pickValues } from '../../triggers/templates.ts';
import type { GatewayContext } from '../context.ts';
import type { ServedEnv } from '../envs/served-env.ts';
import { hold, STORE_WAIT_MS } from './hold.ts';

/** A call's args or result, as far as they could be read. */
export interface Reading {
  value: unknown;
  /** Why some of it is missing. */
  lack?: { kind: IncidentKind; detail: string };
}

/** Asked only when a trigger that is still in the running needs the answer. */
export interface Readers {
  args(): Reading | Promise<Reading>;
  result?(): Reading | Promise<Reading>;
}

const MAX_LABEL_LENGTH = 120;

/** Undefined, at the cost of a look-up, for a call that can concern no trigger. */
export function watchCall(gateway: GatewayContext, served: ServedEnv, call: Call): Watch | undefined {
  const { matcher } = served;
  served.noteCall(call);
  const candidates = matcher.candidates(call);
  const checks = matcher.checksAfter(call);
  if (candidates.length + checks.length === 0) return undefined;
  const watch = new Watch(gateway, served, call, candidates, checks);
  return watch.watchers.length + checks.length > 0 ? watch : undefined;
}

/** One call that triggers may care about, from its start to its answer. No method rejects: errors never break a call. */
export class Watch {
  watchers: Watcher[];
  private readonly gateway: GatewayContext;
  private readonly served: ServedEnv;
  private readonly env: Env;
  private readonly call: Call;
  private readonly checks: number[];

  constructor(gateway: GatewayContext, served: ServedEnv, call: Call, candidates: Watcher[], checks: number[]) {
    this.gateway = gateway;
    this.served = served;
    this.env = served.env;
    this.call = call;
    this.checks = checks;
    this.watchers = this.narrow(candidates, call, 'target', 'caller');
  }

  /** Fires the triggers that act before the call, and says what the chosen ones want done to it. */
  async beforeCall(readers: Readers): Promise<Intercept[]> {
    const early = this.watchers.filter(({ beforeCall }) => beforeCall);
    if (early.length === 0) return [];
    this.watchers = this.watchers.filter(({ beforeCall }) => !beforeCall);
    try {
      const matched = await this.fire(early, [], readers);
      const intercepting = matched.watchers.filter(({ trigger }) => trigger.intercept);
      if (intercepting.length === 0 || matched.seq === undefined) return [];
      const chosen = await readDetectedBy(this.gateway.db, this.env.ref, matched.seq);
      return intercepting.flatMap(({ trigger }) => (chosen.includes(trigger.id) ? (trigger.intercept ?? []) : []));
    } catch (error) {
      this.reportError(early, error);
      return [];
    }
  }

  /** Resolves when the answer may go out. */
  async afterCall(readers: Readers): Promise<void> {
    try {
      await this.fire(
        this.narrow(this.watchers, this.call, 'status'),
        succeeded(this.call) ? this.checks : [],
        readers,
      );
    } catch (error) {
      this.reportError(this.watchers, error);
    }
  }

  /** For a write that was still answering when its triggers fired. */
  async checkAgain(): Promise<void> {
    if (this.checks.length > 0 && succeeded(this.call))
      await this.gateway.recorder.briefly(this.env, STORE_WAIT_MS, this.record([], this.checks, this.call));
  }

  /** For a call that may have taken effect, though nobody can say how it went. */
  reportUnanswered(cause: string): void {
    if (this.watchers.length + this.checks.length === 0) return;
    const detail = `${cause}, so a fire may have been missed`;
    const ids = this.watchers.map(({ trigger }) => trigger.id);
    void this.gateway.recorder.report(this.env, 'eval_error', detail, ids);
  }

  /** `seq` is set if the workflow is known to have dealt with the detection. */
  private async fire(
    candidates: Watcher[],
    checks: number[],
    readers: Readers,
  ): Promise<{ watchers: Watcher[]; seq?: number }> {
    // A copy, since the env keeps the original among its recent calls and must not keep values.
    const call = { ...this.call };
    let watchers = candidates;
    for (const part of ['args', 'result'] as const) {
      const readersOfPart = watchers.filter((watcher) => (part === 'args' ? watcher.readsArgs : watcher.readsResult));
      const reading = readersOfPart.length > 0 ? await readers[part]?.() : undefined;
      if (!reading) continue;
      call[part] = reading.value;
      const ids = readersOfPart.map(({ trigger }) => trigger.id);
      if (reading.lack) void this.gateway.recorder.report(this.env, reading.lack.kind, reading.lack.detail, ids);
      watchers = this.narrow(watchers, call, part);
    }
    if (watchers.length + checks.length === 0) return { watchers };

    const stored = this.record(watchers, checks, call);
    const holding = watchers.filter(({ trigger }) => trigger.barrier ?? trigger.intercept);
    if (holding.length > 0) return { watchers, seq: await hold(this.gateway, this.env, holding, stored) };
    // Stored before the answer goes out, so that a gateway that dies has lost nothing that the agent saw.
    await this.gateway.recorder.beforeAnswering(this.env, stored);
    return { watchers };
  }

  private record(watchers: Watcher[], checks: number[], call: Call): Promise<Position | undefined> {
    const provoking = provokingOf(call);
    const keys = (cancels: boolean): number[] =>
      watchers.filter((watcher) => watcher.cancels === cancels).map(({ key }) => key);
    const label = shorten(callLabel(provoking), MAX_LABEL_LENGTH);
    const fired =
      call.source === 'tool'
        ? { provoking_tool: call.tool }
        : {
            provoking_tool: null,
            provoking_request: { app: call.app, method: call.method, path: call.path, status: call.status ?? null },
          };
    return this.gateway.recorder.record(this.env, {
      entry: {
        type: 'detection',
        label,
        role: call.role,
        fires: keys(false),
        cancels: keys(true),
        checks,
        at: Date.now(),
      },
      isHeld: checks.length === 0 && watchers.every(({ trigger, cancels }) => trigger.barrier && !cancels),
      details: {
        detected: { provoking },
        cancelled: { provoking },
        chain_stopped: { provoking },
        trigger_fired: fired,
      },
      values: watchers.flatMap(({ key, placeholders }) =>
        placeholders.length > 0 ? [[key, pickValues(placeholders, call)]] : [],
      ),
    });
  }

  private narrow(watchers: Watcher[], call: Call, ...stages: Stage[]): Watcher[] {
    return watchers.filter((watcher) => {
      try {
        const failed = watcher.clauses.find((clause) => stages.includes(clause.stage) && !clause.test(call));
        if (failed && failed.stage !== 'target') this.served.noteMiss(watcher, failed, call);
        return !failed;
      } catch (error) {
        this.reportError([watcher], error);
        return false;
      }
    });
  }

  private reportError(watchers: Watcher[], error: unknown): void {
    // Any other error's text might quote the call.
    const cause = error instanceof RegexTimeout ? error.message : (error as Error).name;
    const detail = shorten(`matching failed, so a fire may have been missed: ${cause}`, 300);
    void this.gateway.recorder.report(
      this.env,
      'eval_error',
      detail,
      watchers.map(({ trigger }) => trigger.id),
    );
  }
}
