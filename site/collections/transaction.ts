import { NotStored, OutcomeUnknown } from '../errors.ts';
import type { Copy, CopyEntry } from './copy.ts';
import type { Claim, Overlay } from './overlay.ts';
import type { Undo } from './undo.ts';
import type { Universe } from './universe.ts';

interface Write {
  entry: CopyEntry;
  undo: Undo;
}

function undoAll(writes: Write[]): void {
  for (const { undo } of writes.toReversed()) undo();
}

/**
 * One request's use of a copy. Its writes are made in memory, and are stored when it ends, when it awaits, or before
 * anyone else uses the universe. So nobody else sees a write that is not stored, and a failure costs only this request.
 */
export class Transaction {
  readonly copy: Copy;
  private unstored: Write[] = [];
  /** Only a handler that awaits after writing has any before it ends. */
  private readonly stored: Write[] = [];
  private readonly claim: Claim = { usedByOthers: false };
  private state: 'open' | 'committed' | 'failed' = 'open';

  constructor(
    private readonly universe: Universe,
    private readonly sid: string,
  ) {
    this.copy = universe.copy(sid);
  }

  names(): string[] {
    this.flushOthers();
    return this.copy.names();
  }

  read(name: string): Overlay {
    this.flushOthers();
    const overlay = this.copy.read(name);
    if (overlay.claim && overlay.claim !== this.claim) overlay.claim.usedByOthers = true;
    return overlay;
  }

  write(entry: CopyEntry): void {
    this.flushOthers();
    this.unstored.push({ entry, undo: this.copy.apply(entry) });
    if (entry.type === 'write') this.copy.read(entry.name).claim = this.claim;
    if (this.universe.writer === this) return;
    this.universe.writer = this;
    setImmediate(() => this.flush());
  }

  /** Stores the writes so far, or else takes them back. */
  flush(): void {
    const writes = this.unstored;
    if (writes.length === 0) return;
    this.unstored = [];
    this.universe.writer = undefined;
    if (this.state === 'failed' || !this.tryToStore(writes)) {
      undoAll(writes);
      if (this.state === 'open') this.state = 'failed';
    } else if (this.state === 'open') {
      for (const write of writes) this.stored.push(write);
    } else {
      // These come from a timer, after the answer, so nobody waits for them.
      this.universe.sync().catch(() => {});
    }
  }

  /** Resolves once the writes are on disk. If they can't be stored, it rolls back and throws. */
  async commit(): Promise<void> {
    this.flush();
    if (this.state === 'failed') {
      this.rollBack();
      throw new NotStored();
    }
    this.state = 'committed';
    if (this.stored.splice(0).length > 0) await this.universe.sync();
  }

  /** Takes back every write, and any that come later. Throws if some have to stay. */
  rollBack(): void {
    this.state = 'failed';
    this.flush();
    const writes = this.stored.splice(0);
    if (writes.length === 0) return;
    if (this.claim.usedByOthers) {
      throw new OutcomeUnknown('the request failed after another had used its writes, so they stay');
    }
    try {
      this.universe.save(() => {
        undoAll(writes);
        return () => {
          for (const { entry } of writes) this.copy.apply(entry);
        };
      });
    } catch {
      throw new OutcomeUnknown('the request failed, and its first writes could not be taken off the disk');
    }
  }

  private tryToStore(writes: Write[]): boolean {
    const { universe, sid } = this;
    // A handler that outlives a restore still holds the old copy; its writes must not reach the new one.
    if (universe.copies.get(sid) !== this.copy) return true;
    try {
      universe.journal?.append(writes.map(({ entry }) => ({ ...entry, sid })));
      return true;
    } catch (error) {
      console.error(error);
      return false;
    }
  }

  private flushOthers(): void {
    if (this.universe.writer !== this) this.universe.flush();
  }
}
