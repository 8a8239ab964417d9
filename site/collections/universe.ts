import { randomUUID } from 'node:crypto';
import { Clock, type ClockSync } from '../clock.ts';
import { SiteError } from '../errors.ts';
import { type Baseline, EMPTY } from './baseline.ts';
import { Copy, type CopyEntry } from './copy.ts';
import { Journal } from './journal.ts';

export const MAIN_SID = 'default';
const MAX_SIDS = 100_000;

export type Entry =
  | { type: 'life'; generation: string; clock?: ClockSync }
  | { type: 'copy'; sid: string; baseline: string }
  | (CopyEntry & { sid: string });

/** Everything that the main store, or one rollout, has to itself: its copies by sid, and its clock. */
export class Universe {
  generation: string = randomUUID();
  clock?: Clock;
  readonly copies = new Map<string, Copy>();
  private readonly journal?: Journal<Entry>;

  constructor(baseline: Baseline, file?: string) {
    if (file) this.journal = new Journal(file, () => this.entries());
    this.addCopy(MAIN_SID, baseline);
  }

  get main(): Copy {
    return this.copies.get(MAIN_SID) as Copy;
  }

  copy(sid: string): Copy {
    const existing = this.copies.get(sid);
    if (existing) return existing;
    if (this.copies.size > MAX_SIDS) {
      throw new SiteError(`the store already has ${MAX_SIDS} sids; reset it`, { status: 429, code: 'too_many_sids' });
    }
    const { baseline } = this.main;
    this.journal?.add({ type: 'copy', sid, baseline: baseline.id });
    return this.addCopy(sid, baseline);
  }

  setClock(clock: Clock | undefined): void {
    this.clock = clock;
    this.journal?.add(this.life());
    this.flush();
  }

  rebase(baseline: Baseline): void {
    this.main.rebase(baseline);
    this.save();
  }

  empty(): void {
    this.startFrom(EMPTY);
  }

  restore(): void {
    this.generation = randomUUID();
    this.startFrom(this.main.baseline);
  }

  /** Puts pending writes on disk. Call it before acknowledging them. */
  flush(): void {
    this.journal?.flush();
  }

  save(): void {
    this.journal?.rewrite();
  }

  discard(): void {
    this.journal?.remove();
  }

  replay(entries: Entry[], baselineById: (id: string) => Baseline): void {
    for (const entry of entries) {
      if (entry.type === 'life') {
        this.generation = entry.generation;
        this.clock = entry.clock && new Clock(entry.clock);
      } else if (entry.type === 'copy') this.addCopy(entry.sid, baselineById(entry.baseline));
      else this.copies.get(entry.sid)?.apply(entry);
    }
  }

  private startFrom(baseline: Baseline): void {
    this.copies.clear();
    this.addCopy(MAIN_SID, baseline);
    this.save();
  }

  private addCopy(sid: string, baseline: Baseline): Copy {
    const copy: Copy = new Copy(baseline, (entry) => {
      // A handler that outlives a restore still holds the old copy; its writes must not reach the new one.
      if (this.copies.get(sid) === copy) this.journal?.add({ ...entry, sid });
    });
    this.copies.set(sid, copy);
    return copy;
  }

  private life(): Entry {
    return { type: 'life', generation: this.generation, clock: this.clock?.sync };
  }

  private *entries(): Generator<Entry> {
    yield this.life();
    for (const [sid, copy] of this.copies) {
      yield { type: 'copy', sid, baseline: copy.baseline.id };
      for (const entry of copy.entries()) yield { ...entry, sid };
    }
  }
}
