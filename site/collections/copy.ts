import { LRUCache } from 'lru-cache';
import { deepFreeze, type JsonObject } from '../json.ts';
import { type Baseline, type Contents, CURRENT_USER, type Id, Table } from './baseline.ts';
import { type Attribution, type Change, type Diff, Overlay } from './overlay.ts';

export type CopyEntry =
  | { type: 'write'; name: string; id: Id; change: Change }
  | { type: 'nextId'; name: string; nextId: number }
  | { type: 'result'; key: string; result: string };

export interface Comparison {
  state_diff: Record<string, Diff>;
  changed_by: Record<string, Attribution[]>;
}

const KEPT_RESULT_CHARACTERS = 64 * 1024 * 1024;

/** One isolated copy of the store. It holds only what differs from its baseline. */
export class Copy {
  private overlays = new Map<string, Overlay>();
  private results?: LRUCache<string, string>;

  constructor(
    public baseline: Baseline,
    private readonly onEntry: (entry: CopyEntry) => void = () => {},
  ) {}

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

  commit(entry: CopyEntry): void {
    this.apply(entry);
    this.onEntry(entry);
  }

  apply(entry: CopyEntry): void {
    if (entry.type === 'result') {
      this.results ??= new LRUCache({
        maxSize: KEPT_RESULT_CHARACTERS,
        sizeCalculation: (result, key) => Math.min(result.length + key.length, KEPT_RESULT_CHARACTERS),
      });
      this.results.set(entry.key, entry.result);
      return;
    }
    const overlay = this.read(entry.name);
    this.overlays.set(entry.name, overlay);
    if (entry.type === 'nextId') overlay.nextId = entry.nextId;
    else overlay.apply(entry.id, { ...entry.change, row: deepFreeze(entry.change.row) });
  }

  /** The fewest entries that rebuild this copy from its baseline. */
  *entries(): Generator<CopyEntry> {
    for (const [name, { nextId, changes }] of this.overlays) {
      yield { type: 'nextId', name, nextId };
      for (const [id, change] of changes) yield { type: 'write', name, id, change };
    }
    for (const [key, result] of this.results?.rentries() ?? []) yield { type: 'result', key, result } as CopyEntry;
  }

  rebase(baseline: Baseline): void {
    this.baseline = baseline;
    this.overlays = new Map();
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

  compare(): Comparison {
    const changed = [...this.overlays]
      .map(([name, overlay]) => ({ name, ...overlay.compare() }))
      .filter(({ attributions }) => attributions.length > 0);
    return {
      state_diff: Object.fromEntries(changed.map(({ name, diff }) => [name, diff])),
      changed_by: Object.fromEntries(changed.map(({ name, attributions }) => [name, attributions])),
    };
  }
}
