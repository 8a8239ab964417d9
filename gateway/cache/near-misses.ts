// A call that matches nothing is only noted. It is compared with the triggers later, in time that is rationed.
import { distance } from 'fastest-levenshtein';
import type { Queryable } from '../../store/database.ts';
import { type RankedMiss, readNearMisses, saveNearMisses } from '../../store/envs/near-misses.ts';
import type { Call } from '../../triggers/matching/calls.ts';
import {
  type Failure,
  failureOf,
  firstFailure,
  MISSES_PER_TRIGGER,
  missOf,
  type Sighting,
} from '../../triggers/matching/explain.ts';
import type { Watcher } from '../../triggers/matching/matcher.ts';

/** Of an env's calls that differ. Past this, the oldest is never compared. */
const MAX_WAITING_CALLS = 500;
const SWEEP_BUDGET_MS = 10;
/** By then a request has its status, as a rule. */
const SWEEP_AFTER_MS = 250;
/** More than any two texts of a miss can be apart. */
const WRONG_CLAUSE = 1000;
const PAGE_ASSET = /\.(css|m?js|map|ico|png|jpe?g|gif|svg|webp|avif|woff2?|ttf)$/i;

/** One miss is kept for each clause, so that a flood of one kind does not hide a rarer one. Those elsewhere count by call. */
const identityOf = (miss: RankedMiss): string => (miss.distance === 0 ? miss.clause : miss.call);

/** The nearest first, and of those that are as near, the newest. */
export function nearest(misses: RankedMiss[]): RankedMiss[] {
  const ranked = misses.toSorted((a, b) => a.distance - b.distance || Date.parse(b.at) - Date.parse(a.at));
  return ranked
    .filter((miss, index) => ranked.findIndex((other) => identityOf(other) === identityOf(miss)) === index)
    .slice(0, MISSES_PER_TRIGGER);
}

/** For a call that was for another tool, site, method or path. */
function missElsewhere({ clauses, pattern }: Watcher, sighting: Sighting): RankedMiss | undefined {
  const { call } = sighting;
  if ((call.source === 'tool') !== (pattern.tool !== undefined)) return undefined;
  const failures = clauses
    .filter((clause) => clause.stage === 'target' && firstFailure([clause], call))
    .map((clause) => failureOf(clause, call));
  if (!failures[0]) return undefined;
  const isAsset = call.source === 'website' && PAGE_ASSET.test(call.path);
  const apart = failures.reduce((sum, { wanted, got }) => sum + WRONG_CLAUSE + distance(wanted, got), 0);
  return { ...missOf(failures[0], sighting), distance: apart + (isAsset ? WRONG_CLAUSE : 0) };
}

/** What one gateway has seen miss an env's triggers. */
export class NearMisses {
  /** By trigger key. */
  readonly kept = new Map<number, RankedMiss[]>();
  /** The triggers whose misses Postgres lacks. */
  readonly unsaved = new Set<number>();
  /** `compared` counts the triggers that a call has been compared with. */
  private readonly waiting = new Map<string, Sighting & { compared: number }>();

  constructor(private readonly watchers: () => Watcher[]) {}

  noteCall(call: Call): void {
    const { waiting } = this;
    const name = call.source === 'tool' ? call.tool : `${call.method} ${call.app} ${call.path}`;
    if (waiting.has(name)) return;
    if (waiting.size >= MAX_WAITING_CALLS) waiting.delete(waiting.keys().next().value as string);
    // Without its arguments, which may be large.
    waiting.set(name, { call: call.source === 'tool' ? { ...call, args: null } : call, atMs: Date.now(), compared: 0 });
  }

  noteMiss({ key }: Watcher, failure: Failure, call: Call): void {
    this.keep(key, { ...missOf(failure, { call, atMs: Date.now() }), distance: 0 });
  }

  /** Compares the calls that came by `cameByMs`, until `performance.now()` is at `deadline`. */
  compare(deadline: number, cameByMs = Date.now()): void {
    for (const [name, sighting] of this.waiting) {
      if (sighting.atMs > cameByMs || performance.now() > deadline) return;
      for (const watcher of this.watchers().slice(sighting.compared)) {
        if (performance.now() > deadline) return;
        const miss = missElsewhere(watcher, sighting);
        if (miss) this.keep(watcher.key, miss);
        sighting.compared++;
      }
      this.waiting.delete(name);
    }
  }

  forgetCalls(): void {
    this.waiting.clear();
  }

  private keep(key: number, miss: RankedMiss): void {
    const before = this.kept.get(key) ?? [];
    const after = nearest([miss, ...before]);
    this.kept.set(key, after);
    // The same miss again is not worth a write.
    if (after.includes(miss) && !before.some((old) => identityOf(old) === identityOf(miss))) this.unsaved.add(key);
  }
}

/** Compares what calls there is time for, and stores the new misses among those that any gateway has stored. */
export async function sweepNearMisses(
  db: Queryable,
  envs: { env: { ref: string }; misses: NearMisses }[],
): Promise<void> {
  const deadline = performance.now() + SWEEP_BUDGET_MS;
  // From a different env each time, so that a busy one cannot take all the time.
  const first = Math.floor(Math.random() * envs.length);
  for (const { misses } of [...envs.slice(first), ...envs.slice(0, first)])
    misses.compare(deadline, Date.now() - SWEEP_AFTER_MS);

  const refs = envs.flatMap(({ env, misses }) => (misses.unsaved.size > 0 ? env.ref : []));
  if (refs.length === 0) return;
  const stored = new Map((await readNearMisses(db, refs)).map(({ ref, key, misses }) => [`${ref} ${key}`, misses]));
  const saving = envs
    .filter(({ env }) => refs.includes(env.ref))
    .flatMap(({ env: { ref }, misses: { kept, unsaved } }) =>
      [...unsaved].map((key) => {
        unsaved.delete(key);
        const misses = nearest([...(kept.get(key) ?? []), ...(stored.get(`${ref} ${key}`) ?? [])]);
        return { ref, key, misses, unsaved };
      }),
    );
  await saveNearMisses(db, saving).catch((error) => {
    for (const { key, unsaved } of saving) unsaved.add(key);
    throw error;
  });
}
