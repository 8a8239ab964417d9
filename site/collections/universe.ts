import { randomUUID } from 'node:crypto';
import { Clock, type ClockSync } from '../clock.ts';
import { NotStored, OutcomeUnknown, SiteError } from '../errors.ts';
import { type Baseline, EMPTY } from './baseline.ts';
import { Copy, type CopyEntry } from './copy.ts';
import { Journal } from './journal.ts';
import { assign, type Undo } from './undo.ts';

export const MAIN_SID = 'default';
const MAX_SIDS = 100_000;

export type Entry =
  | { type: 'life'; generation: string; clock?: ClockSync }
  | { type: 'copy'; sid: string; baseline: string }
  | (CopyEntry & { sid: string });

/**
 * Everything that the main store, an env or a rollout has to itself: its copies by sid, and its clock.
 * A change that can't be stored is taken back, and throws `NotStored`.
 */
export class Universe {
  generation: string = randomUUID();
  clock?: Clock;
  copies = new Map<string, Copy>();
  /** The one transaction, if any, whose latest writes are only in memory. */
  writer?: { flush(): void };
  readonly journal?: Journal<Entry>;

  constructor(baseline: Baseline, file?: string) {
    if (file) this.journal = new Journal(file, () => this.entries());
    this.copies.set(MAIN_SID, new Copy(baseline));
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
    const copy = new Copy(this.main.baseline);
    const add = (): Undo => {
      this.copies.set(sid, copy);
      return () => this.copies.delete(sid);
    };
    this.save(add, { type: 'copy', sid, baseline: copy.baseline.id });
    return copy;
  }

  async setClock(clock: Clock | undefined): Promise<void> {
    const entry: Entry = { type: 'life', generation: this.generation, clock: clock?.sync };
    this.save(() => assign<Universe>(this, { clock }), entry);
    await this.sync();
  }

  rebase(baseline: Baseline): void {
    this.save(() => this.main.rebase(baseline));
  }

  empty(): void {
    this.startFrom(EMPTY, this.generation);
  }

  restore(): void {
    this.startFrom(this.main.baseline, randomUUID());
  }

  /** Call it before reading the copies, so that they hold only what is stored. */
  flush(): void {
    this.writer?.flush();
  }

  /** Makes a change and stores it: as `entry`, or else by writing the whole journal again. */
  save(change?: () => Undo, entry?: Entry): void {
    this.flush();
    const undo = change?.();
    try {
      if (entry) this.journal?.append([entry]);
      else this.journal?.rewrite();
    } catch (error) {
      undo?.();
      console.error(error);
      throw new NotStored();
    }
  }

  /** Resolves when what was appended would survive a power cut. */
  async sync(): Promise<void> {
    try {
      await this.journal?.sync();
    } catch {
      // After a failed sync the system may have dropped the data, so only a new file can be trusted.
      try {
        this.save();
      } catch {
        throw new OutcomeUnknown('the change is in the journal, but the disk has not confirmed it');
      }
    }
  }

  replay(entries: Entry[], baselineById: (id: string) => Baseline): void {
    for (const entry of entries) {
      if (entry.type === 'life') {
        this.generation = entry.generation;
        this.clock = entry.clock && new Clock(entry.clock);
      } else if (entry.type === 'copy') this.copies.set(entry.sid, new Copy(baselineById(entry.baseline)));
      else this.copies.get(entry.sid)?.apply(entry);
    }
  }

  private startFrom(baseline: Baseline, generation: string): void {
    const copies = new Map([[MAIN_SID, new Copy(baseline)]]);
    this.flush();
    // As for each new rollout, where writing the journal again would hold up the whole site for the disk.
    const keepsData = this.copies.size === 1 && this.main.baseline === baseline && this.main.entries().next().done;
    this.save(
      () => assign<Universe>(this, { copies, generation }),
      keepsData ? { type: 'life', generation, clock: this.clock?.sync } : undefined,
    );
  }

  private *entries(): Generator<Entry> {
    yield { type: 'life', generation: this.generation, clock: this.clock?.sync };
    for (const [sid, copy] of this.copies) {
      yield { type: 'copy', sid, baseline: copy.baseline.id };
      for (const entry of copy.entries()) yield { ...entry, sid };
    }
  }
}
