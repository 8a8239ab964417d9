import { isDeepStrictEqual } from 'node:util';
import { type Id, idAfter, type Row, type Table } from './baseline.ts';
import { type Attribution, attributionOf, type Change, differingFields } from './change.ts';
import type { Undo } from './undo.ts';

/** A transaction's mark on the collections that it has written. Once others have used one, an undo is not safe. */
export interface Claim {
  usedByOthers: boolean;
}

export interface Diff {
  added: Row[];
  removed: Row[];
  changed: { id: Id; before: Row; after: Row }[];
}

const isScalar = (value: unknown): boolean => value === null || typeof value !== 'object';

/** One copy's view of a collection: the shared table, and the records that this copy has written. */
export class Overlay {
  /** In the order in which new records are listed. A record that was added and deleted stays, to say who did it. */
  changes = new Map<Id, Change>();
  nextId: number;
  claim?: Claim;

  constructor(private readonly table: Table) {
    this.nextId = table.nextId;
  }

  get(id: Id): Row | null {
    const change = this.changes.get(id);
    return change ? change.row : (this.table.get(id) ?? null);
  }

  all(): Row[] {
    const rows: (Row | null)[] = this.table.rows.slice();
    let deleted = false;
    for (const [id, { row }] of this.changes) {
      rows[this.table.positions.get(id) ?? rows.length] = row;
      deleted ||= row === null;
    }
    return (deleted ? rows.filter((row) => row !== null) : rows) as Row[];
  }

  find(where: Row): Row[] {
    const wanted = Object.entries(where);
    const matches = (row: Row): boolean =>
      wanted.every(([field, value]) => (isScalar(value) ? row[field] === value : isDeepStrictEqual(row[field], value)));
    const [narrowest] = wanted
      .filter(([, value]) => isScalar(value))
      .map(([field, value]) => this.table.lookUp(field, value))
      .sort((a, b) => a.length - b.length);
    if (!narrowest) return this.all().filter(matches);

    const found: [position: number, row: Row][] = [];
    for (const position of narrowest) {
      const row = this.table.rows[position] as Row;
      if (!this.changes.has(row.id as Id) && matches(row)) found.push([position, row]);
    }
    for (const [id, { row }] of this.changes) {
      if (row && matches(row)) found.push([this.table.positions.get(id) ?? this.table.rows.length, row]);
    }
    return found.sort((a, b) => a[0] - b[0]).map(([, row]) => row);
  }

  wasLoaded(id: Id): boolean {
    return this.table.positions.has(id);
  }

  apply(id: Id, change: Change): Undo {
    const { changes, nextId } = this;
    const earlier = changes.get(id);
    if (earlier?.row === null && !this.wasLoaded(id)) {
      // A record that is added again goes last. The old map keeps the old order for an undo.
      this.changes = new Map(changes);
      this.changes.delete(id);
    }
    this.changes.set(id, change);
    this.nextId = idAfter(nextId, id);
    return () => {
      Object.assign(this, { changes, nextId });
      if (earlier) changes.set(id, earlier);
      else changes.delete(id);
    };
  }

  /** The net change, or nothing if there is none. */
  diff(): Diff | undefined {
    const diff: Diff = { added: [], removed: [], changed: [] };
    for (const [id, { row: after }] of this.changes) {
      const before = this.table.get(id);
      if (before && after) {
        if (differingFields(before, after).length > 0) diff.changed.push({ id, before, after });
      } else if (after) diff.added.push(after);
      else if (before) diff.removed.push(before);
    }
    return Object.values(diff).some((records) => records.length > 0) ? diff : undefined;
  }

  attributions(): Attribution[] {
    return Array.from(this.changes, ([id, change]) => attributionOf(id, this.table.get(id) ?? null, change));
  }
}
