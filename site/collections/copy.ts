import { LRUCache } from 'lru-cache';
import { deepFreeze, type JsonObject } from '../json.ts';
import { type Baseline, type Contents, CURRENT_USER, type Id, Table } from './baseline.ts';
import { type Attribution, type Change, fromFormat1 } from './change.ts';
import { type Diff, Overlay } from './overlay.ts';
import { assign, type Undo } from './undo.ts';

export type CopyEntry =
  | { type: 'write'; name: string; id: Id; change: Change }
  | { type: 'nextId'; name: string; nextId: number }
  | { type: 'result'; key: string; result: string };

const KEPT_RESULT_CHARACTERS = 64 * 1024 * 1024;

function applyWrite(overlay: Overlay, id: Id, change: Change): Undo {
  deepFreeze(change.row);
  return overlay.apply(id, change.editors ? change : fromFormat1(change, overlay.wasLoaded(id)));
}

/** One isolated copy of the store. It holds only what differs from its baseline. */
export class Copy {
  private overlays = new Map<string, Overlay>();
  private results?: LRUCache<string, string>;

  constructor(public baseline: Baseline) {}

  /** Reading a collection does not create it. */
  read(name: string): Overlay {
    return this.overlays.get(name) ?? new Overlay(this.baseline.tables.get(name) ?? new Table());
  }

  names(): string[] {
    return [...new Set([...this.baseline.tables.keys(), ...this.overlays.keys()])];
  }

  /** The result kept for an idempotency key. */
  result(key: string): string | undefined {
    return this.results?.peek(key);
  }

  apply(entry: CopyEntry): Undo {
    if (entry.type === 'result') return this.keepResult(entry.key, entry.result);
    const { name } = entry;
    const existed = this.overlays.has(name);
    const overlay = this.read(name);
    this.overlays.set(name, overlay);
    const undo =
      entry.type === 'nextId' ? assign(overlay, { nextId: entry.nextId }) : applyWrite(overlay, entry.id, entry.change);
    return existed ? undo : () => this.overlays.delete(name);
  }

  /** The fewest entries that rebuild this copy from its baseline. */
  *entries(): Generator<CopyEntry> {
    for (const [name, { nextId, changes }] of this.overlays) {
      yield { type: 'nextId', name, nextId };
      for (const [id, change] of changes) yield { type: 'write', name, id, change };
    }
    for (const [key, result] of this.results?.rentries() ?? []) yield { type: 'result', key, result } as CopyEntry;
  }

  rebase(baseline: Baseline): Undo {
    const earlier = { baseline: this.baseline, overlays: this.overlays };
    // The new baseline holds the writes of handlers that are still running.
    for (const { claim } of this.overlays.values()) if (claim) claim.usedByOthers = true;
    this.baseline = baseline;
    this.overlays = new Map();
    return () => Object.assign(this, earlier);
  }

  export(): JsonObject {
    const { user } = this.baseline;
    const collections = Object.fromEntries(this.names().map((name) => [name, this.read(name).all()]));
    return user === null ? collections : { [CURRENT_USER]: user, ...collections };
  }

  contents(): Contents {
    const nextIds = Object.fromEntries(this.names().map((name) => [name, this.read(name).nextId]));
    return { data: this.export(), nextIds };
  }

  diff(): Record<string, Diff> {
    return this.byCollection((overlay) => overlay.diff());
  }

  attributions(): Record<string, Attribution[]> {
    return this.byCollection((overlay) => (overlay.changes.size > 0 ? overlay.attributions() : undefined));
  }

  private byCollection<T>(describe: (overlay: Overlay) => T | undefined): Record<string, T> {
    const described = Array.from(this.overlays, ([name, overlay]) => [name, describe(overlay)]);
    return Object.fromEntries(described.filter(([, description]) => description));
  }

  private keepResult(key: string, result: string): Undo {
    this.results ??= new LRUCache({
      maxSize: KEPT_RESULT_CHARACTERS,
      sizeCalculation: (result, key) => Math.min(result.length + key.length, KEPT_RESULT_CHARACTERS),
    });
    const { results } = this;
    const earlier = results.peek(key);
    results.set(key, result);
    return () => (earlier === undefined ? results.delete(key) : results.set(key, earlier));
  }
}
