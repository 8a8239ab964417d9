import type { Env } from '../../api/env.ts';
import type { Delivery } from '../../lib/delivery.ts';
import type { Position } from '../../store/envs/journal.ts';
import { readDetectedBy } from '../../store/envs/logs.ts';
import { shorten } from '../../triggers/labels.ts';
import { type Call, isWrite } from '../../triggers/matching/calls.ts';
import type { Stage } from '../../triggers/matching/clauses.ts';
import { failureOf } from '../../triggers/matching/explain.ts';
import { type Finding, whyUnjudged } from '../../triggers/matching/judge.ts';
import { idsOf, type Watcher } from '../../triggers/matching/matcher.ts';
import type { Lack, Source } from '../../triggers/matching/readings.ts';
import type { CallPart } from '../../triggers/paths.ts';
import type { ProblemCause, Trouble } from '../../triggers/problems.ts';
import type { Intercept, Trigger } from '../../triggers/schema/trigger.ts';
import { isCallWhen } from '../../triggers/schema/when.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import type { GatewayContext } from '../context.ts';
import { detectionsOf, type Match } from './detections.ts';
import { hold } from './hold.ts';
import { STORE_WAIT_MS } from './recorder.ts';
import type { EndTurn } from './write-queue.ts';

/** A call's args or result, as far as they could be got. */
export interface Reading {
  source: Source;
  lack?: Lack;
}

/** Asked only when a trigger that is still in the running needs the answer. */
export type Readers = Partial<Record<CallPart, () => Reading | Promise<Reading>>>;

/** What a call set off. */
export interface Detected {
  matches: Match[];
  /** The call's first and last detection. A batch has one for each item that matched. */
  first: Promise<Position | undefined>;
  stored: Promise<Position | undefined>;
  count: number;
}

const AMBIGUOUS =
  'a request gave a field in ways that sites read differently; it fired, but may not have been meant to';

const OVERRIDDEN = 'a POST named another method in a header, which not every site heeds; it fired as that method';

/** Whether the workflow chooses among its calls. If not, every one fires, and nobody need wait to learn it. */
const isSelective = ({ when }: Trigger): boolean =>
  !isCallWhen(when) || !when.repeat || [when.nth, when.probability, when.after].some((each) => each !== undefined);

const needsChoice = ({ trigger }: Watcher): boolean =>
  trigger.intercept !== undefined || (trigger.rewrite !== undefined && isSelective(trigger));

/** Undefined, at the cost of a look-up, for a call that can concern no trigger. */
export function watchCall(gateway: GatewayContext, served: ServedEnv, call: Call): Watch | undefined {
  const { matcher } = served;
  served.rememberCall(call);
  const candidates = matcher.candidates(call);
  const checks = matcher.checksAfter(call);
  if (candidates.length + checks.length === 0) return undefined;
  const watch = new Watch(gateway, served, call, candidates, checks);
  return watch.watchers.length + checks.length > 0 ? watch : undefined;
}

/** One call that triggers may care about, from its start to its answer. No method rejects: errors never break a call. */
export class Watch {
  watchers: Watcher[];
  /** The triggers that have fired on it, and rewrite its answer. */
  readonly rewrites: Match[] = [];
  private readonly env: Env;
  /** Bodies that could not be read, which matter only if the site takes them. */
  private readonly guesses: [Lack, Watcher][] = [];
  private endTurn: EndTurn | undefined;
  private checked: Detected | undefined;

  constructor(
    private readonly gateway: GatewayContext,
    private readonly served: ServedEnv,
    private readonly call: Call,
    candidates: Watcher[],
    private readonly checks: number[],
  ) {
    this.env = served.env;
    this.watchers = this.narrow(candidates, 'target', 'caller');
  }

  get mayWait(): boolean {
    return this.checks.length > 0 || this.watchers.some(({ beforeCall }) => beforeCall);
  }

  get mayRewrite(): boolean {
    return this.rewrites.length > 0 || this.watchers.some(({ trigger }) => trigger.rewrite);
  }

  /** For a call whose real answer nobody will see. It must not use up a rewrite. */
  forgoRewrites(): void {
    this.watchers = this.watchers.filter(({ trigger }) => !trigger.rewrite || trigger.actions.length > 0);
  }

  /** Fires the triggers that act before the call, and says what the chosen ones want done to it. */
  async beforeCall(readers: Readers): Promise<Intercept[]> {
    const early = this.watchers.filter(({ beforeCall }) => beforeCall);
    if (early.length === 0) return [];
    this.watchers = this.watchers.filter(({ beforeCall }) => !beforeCall);
    const chosen = await this.hold(this.record(await this.match(early, readers), []));
    return chosen.flatMap(({ watcher }) => watcher.trigger.intercept ?? []);
  }

  /** Resolves when the call may be forwarded. Call `end` afterwards, whatever happens. */
  async awaitTurn(open: OpenCall): Promise<void> {
    if (this.checks.length > 0)
      this.endTurn = await this.gateway.writeQueue.take(this.env, open, this.checks, this.call.source === 'tool');
  }

  /** For a call that has its answer. Even one that was refused may have changed something, so state is checked. */
  async afterCall(readers: Readers, delivery: Delivery, wasForwarded: boolean): Promise<Detected | undefined> {
    const answered = this.narrow(this.watchers, 'status');
    const matches = await this.match(answered, readers);
    if (delivery === 'unknown' && isWrite(this.call)) {
      const others = this.watchers.filter((watcher) => !answered.includes(watcher));
      const missed = (await this.match(others, { args: readers.args })).map(({ watcher }) => watcher);
      const detail = 'an upstream failed on a write that may have landed, so a fire may have been missed';
      if (missed.length > 0) this.report({ kind: 'answer_lost', detail }, missed);
    }
    if (delivery !== 'refused' && wasForwarded)
      for (const [lack, watcher] of this.guesses) this.report(lack, [watcher]);
    return this.record(matches, wasForwarded ? this.checks : []);
  }

  /** Resolves when the call may go on, with the matches that intercept it or rewrite its answer. */
  async hold(detected: Detected | undefined): Promise<Match[]> {
    if (!detected) return [];
    const { matches, stored, count } = detected;
    const holding = matches.map(({ watcher }) => watcher).filter((each) => each.trigger.barrier ?? needsChoice(each));
    // Stored before the answer goes out, so that a gateway that dies has lost nothing that the agent saw.
    if (holding.length === 0) await this.gateway.recorder.beforeAnswering(this.env, stored);
    const last = holding.length > 0 ? await hold(this.gateway, this.env, holding, stored, count) : undefined;
    const asking = holding.filter(needsChoice);
    const ids = asking.length > 0 && last !== undefined ? await this.readChoice(asking, detected, last) : [];
    const chosen = matches.filter(({ watcher }) =>
      needsChoice(watcher) ? ids.includes(watcher.trigger.id) : watcher.trigger.rewrite,
    );
    this.rewrites.push(...chosen.filter(({ watcher }) => watcher.trigger.rewrite));
    return chosen;
  }

  /** For a write that was still answering when its triggers fired, or that got no answer. */
  async checkState(): Promise<void> {
    const detected = this.record([], this.checks);
    if (detected) await this.gateway.recorder.briefly(this.env, STORE_WAIT_MS, detected.stored);
  }

  end(): void {
    this.endTurn?.(this.checked?.stored);
    this.endTurn = undefined;
  }

  private async readChoice(asking: Watcher[], { first }: Detected, last: number): Promise<string[]> {
    try {
      return await readDetectedBy(this.gateway.db, this.env.ref, (await first)?.entry ?? last, last);
    } catch (error) {
      this.reportUnjudged(asking, whyUnjudged(error), 'infrastructure');
      return [];
    }
  }

  private async match(candidates: Watcher[], readers: Readers): Promise<Match[]> {
    let matches = candidates.map((watcher): Match => ({ watcher, values: [''] }));
    for (const part of ['args', 'result'] as const) {
      const asking = matches
        .map(({ watcher }) => watcher)
        .filter((each) => (part === 'args' ? each.readsArgs : each.readsResult));
      const read = readers[part];
      if (asking.length === 0 || !read) continue;
      const found = await this.judge(part, asking, read);
      matches = matches.flatMap(({ watcher, values }) => {
        const picked = found.get(watcher) ?? [''];
        const joined = values.flatMap((earlier) => picked.map((later) => [earlier, later].filter(Boolean).join()));
        return joined.length > 0 ? { watcher, values: joined } : [];
      });
    }
    const { call } = this;
    const overridden = matches
      .map(({ watcher }) => watcher)
      .filter(
        ({ pattern }) => call.source === 'website' && call.method === 'POST' && (pattern.method ?? 'POST') !== 'POST',
      );
    if (overridden.length > 0) this.report({ kind: 'body_ambiguous', detail: OVERRIDDEN }, overridden);
    return matches;
  }

  private async judge(
    part: CallPart,
    watchers: Watcher[],
    read: NonNullable<Readers[CallPart]>,
  ): Promise<Map<Watcher, string[]>> {
    const cause = part === 'args' ? 'agent' : 'scenario';
    try {
      const { source, lack: unread } = await read();
      const heard = await this.gateway.threads.hear(this.env.ref, { part, source, questions: watchers });
      const lack = unread ?? heard.lack;
      if (lack && !lack.isGuess) this.report(lack, watchers);
      const found = watchers.map((watcher, at): [Watcher, string[]] => {
        const { matches, isAmbiguous, miss, error } = heard.findings[at] as Finding;
        if (error) this.reportUnjudged([watcher], error, cause);
        if (isAmbiguous) this.report({ kind: 'body_ambiguous', detail: AMBIGUOUS }, [watcher]);
        if (miss && matches.length === 0) this.served.rememberMiss(watcher, miss, this.call);
        if (miss && lack?.isGuess) this.guesses.push([lack, watcher]);
        return [watcher, matches];
      });
      return new Map(found);
    } catch (error) {
      this.reportUnjudged(watchers, whyUnjudged(error), 'infrastructure');
      return new Map(watchers.map((watcher) => [watcher, []]));
    }
  }

  private record(matches: Match[], checks: number[]): Detected | undefined {
    if (matches.length + checks.length === 0) return undefined;
    const stored = detectionsOf(this.call, matches, checks).map((each) => this.gateway.recorder.record(this.env, each));
    const detected = {
      matches,
      first: stored[0],
      stored: stored.at(-1),
      count: stored.length,
    } as Detected;
    if (checks.length > 0) this.checked = detected;
    return detected;
  }

  private narrow(watchers: Watcher[], ...stages: Stage[]): Watcher[] {
    const { call } = this;
    return watchers.filter((watcher) => {
      try {
        const failed = watcher.clauses.find((clause) => stages.includes(clause.stage) && !clause.test(call));
        if (failed && failed.stage !== 'target') this.served.rememberMiss(watcher, failureOf(failed, call), call);
        return !failed;
      } catch (error) {
        this.reportUnjudged([watcher], whyUnjudged(error), 'agent');
        return false;
      }
    });
  }

  private reportUnjudged(watchers: Watcher[], why: string, cause: ProblemCause): void {
    const detail = shorten(`matching failed, so a fire may have been missed: ${why}`, 300);
    this.report({ kind: 'eval_error', cause, detail }, watchers);
  }

  private report(trouble: Trouble, watchers: Watcher[]): void {
    void this.gateway.recorder.report(this.env, trouble, idsOf(watchers));
  }
}
