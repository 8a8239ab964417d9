import type { RegisteredTrigger } from '../config.ts';
import { requiredTexts } from '../predicates.ts';
import { callPlaceholders } from '../registration.ts';
import { sitesCheckedBy } from '../schema/checks.ts';
import { actsBeforeCall, type Trigger } from '../schema/trigger.ts';
import { ANY_TOOL, type CallPattern, callPatternOf } from '../schema/when.ts';
import type { Placeholder } from '../templates.ts';
import { type Call, isWrite, type WebsiteCall } from './calls.ts';
import { type Clause, clausesOf } from './clauses.ts';

/** A trigger's pattern, ready to be tried on calls. */
export interface Watcher {
  key: number;
  trigger: Trigger;
  /** A deadline's `unless` cancels it; any other pattern fires its trigger. */
  cancels: boolean;
  beforeCall: boolean;
  pattern: CallPattern;
  clauses: Clause[];
  placeholders: Placeholder[];
  readsArgs: boolean;
  readsResult: boolean;
  /** Texts that a matching path contains. */
  pathTexts: string[];
}

export const idsOf = (watchers: Watcher[]): string[] => watchers.map(({ trigger }) => trigger.id);

interface Bucket {
  watchers: Watcher[];
  /** Watchers that say nothing about the text of the path. */
  unindexed: Watcher[];
  /** Finds, in one pass, whether a path could match any of the others. */
  gate?: RegExp;
}

const NONE: never[] = [];
const GATE_TEXT_LENGTH = 64;

function watcherOf({ key, spec }: RegisteredTrigger, pattern: CallPattern, watchedRoles: string[]): Watcher {
  const clauses = clausesOf(pattern, watchedRoles, spec.rewrite !== undefined);
  const placeholders = callPlaceholders(spec);
  const reads = (part: 'args' | 'result'): boolean =>
    clauses.some(({ stage }) => stage === part) || placeholders.some(({ source }) => source?.part === part);
  return {
    key,
    trigger: spec,
    cancels: spec.when.type === 'time',
    beforeCall: actsBeforeCall(spec),
    pattern,
    clauses,
    placeholders,
    readsArgs: reads('args'),
    readsResult: reads('result'),
    pathTexts: pattern.path ? requiredTexts(pattern.path) : [],
  };
}

function bucketOf(watchers: Watcher[]): Bucket {
  const shares = new Map<string, number>();
  for (const text of watchers.flatMap(({ pathTexts }) => pathTexts)) shares.set(text, (shares.get(text) ?? 0) + 1);
  // The text that the fewest other triggers share tells a trigger's paths from everyone else's.
  const byRarity = (a: string, b: string): number =>
    Number(shares.get(a)) - Number(shares.get(b)) || b.length - a.length;
  const texts = new Set(watchers.flatMap(({ pathTexts }) => pathTexts.sort(byRarity)[0] ?? []));
  const escaped = [...texts]
    .sort()
    .map((text) => text.slice(0, GATE_TEXT_LENGTH).replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'));
  return {
    watchers,
    unindexed: watchers.filter(({ pathTexts }) => pathTexts.length === 0),
    gate: texts.size > 0 ? new RegExp(escaped.join('|')) : undefined,
  };
}

/** Express and others take `/Cart/` for `/cart`. */
const folded = (app: unknown, path: string): string => `${app} ${path.toLowerCase().replace(/\/$/, '')}`;

/** Finds the few triggers that a call could concern, however many are registered. */
export class Matcher {
  readonly watchers: Watcher[] = [];
  readonly hasWebsiteTriggers: boolean;
  /** Whether any request to a site can concern a trigger. */
  readonly watchesSites: boolean;
  readonly usesOperations: boolean;
  private readonly buckets = new Map<string, Bucket>();
  private readonly byFoldedPath = new Map<string, Watcher[]>();
  private readonly stateTriggers: { key: number; roles: string[]; sites: string[] }[] = [];

  /** `finished` is the caller's, and grows as triggers finish. */
  constructor(
    triggers: RegisteredTrigger[],
    watchedRoles: string[],
    private readonly finished: ReadonlySet<number>,
  ) {
    const groups = new Map<string, Watcher[]>();
    for (const trigger of triggers) {
      const { when } = trigger.spec;
      if (when.type === 'state')
        this.stateTriggers.push({
          key: trigger.key,
          roles: when.roles ?? watchedRoles,
          sites: sitesCheckedBy(when.check),
        });
      const pattern = callPatternOf(when);
      if (!pattern) continue;
      const watcher = watcherOf(trigger, pattern, watchedRoles);
      // A site's name has no space in it, so the two kinds cannot collide.
      const name = pattern.app ?? `tool ${pattern.tool}`;
      if (!groups.has(name)) groups.set(name, []);
      groups.get(name)?.push(watcher);
      this.watchers.push(watcher);
      if (typeof pattern.path?.equals !== 'string') continue;
      const path = folded(pattern.app, pattern.path.equals);
      if (!this.byFoldedPath.get(path)?.push(watcher)) this.byFoldedPath.set(path, [watcher]);
    }
    for (const [name, watchers] of groups) this.buckets.set(name, bucketOf(watchers));
    const patterns = triggers.map(({ spec }) => callPatternOf(spec.when));
    this.hasWebsiteTriggers = patterns.some((pattern) => pattern?.app !== undefined);
    this.watchesSites = this.hasWebsiteTriggers || this.stateTriggers.some(({ sites }) => sites.length > 0);
    this.usesOperations = patterns.some((pattern) => pattern?.op !== undefined);
  }

  /** Watchers worth trying, in order of registration. */
  candidates(call: Call): Watcher[] {
    if (call.source === 'tool')
      return [...new Set([call.tool, ANY_TOOL])]
        .flatMap((tool) => this.buckets.get(`tool ${tool}`)?.watchers ?? [])
        .filter(({ key }) => !this.finished.has(key))
        .sort((a, b) => a.key - b.key);
    const bucket = this.buckets.get(call.app);
    if (!bucket) return NONE;
    const { path } = call;
    const watchers = bucket.gate?.test(path) ? bucket.watchers : bucket.unindexed;
    if (watchers.length === 0) return NONE;
    return watchers.filter(
      ({ key, pathTexts }) => pathTexts.every((text) => path.includes(text)) && !this.finished.has(key),
    );
  }

  /** Watchers of this method and role, on a path that differs only by case or a last slash. */
  lookalikes(call: WebsiteCall): Watcher[] | undefined {
    const alike = this.byFoldedPath.get(folded(call.app, call.path));
    if (!alike || alike.some(({ pattern }) => pattern.path?.equals === call.path)) return undefined;
    const missed = alike.filter(
      ({ key, clauses }) =>
        !this.finished.has(key) && clauses.every(({ stage, test }) => stage !== 'caller' || test(call)),
    );
    return missed.length > 0 ? missed : undefined;
  }

  /** State triggers to check again once the call has reached its upstream. */
  checksAfter(call: Call): number[] {
    if (this.stateTriggers.length === 0 || !isWrite(call)) return NONE;
    return this.stateTriggers
      .filter(({ key, roles }) => roles.includes(call.role) && !this.finished.has(key))
      .filter(({ sites }) => call.source === 'tool' || this.hasWebsiteTriggers || sites.includes(call.app))
      .map(({ key }) => key);
  }
}
