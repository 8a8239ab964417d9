import { isDeepStrictEqual } from 'node:util';
import { type Id, idAfter, type Row, type Table } from './baseline.ts';

export type Actor = 'agent' | 'world';

export interface Change {
  /** Null once deleted. */
  row: Row | null;
  by: Actor[];
  /** The last writer of each field. Fields of a new record that nobody has rewritten belong to `by[0]`. */
  writers: [field: string, actor: Actor][];
}

export interface Diff {
  added: Row[];
  removed: Row[];
  changed: { id: Id; before: Row; after: Row }[];
}

export interface Attribution {
  id: Id;
  by: Actor[];
  fields?: Record<string, Actor>;
}

const differingFields = (before: Row, after: Row): string[] =>
  Object.keys({ ...before, ...after }).filter((field) => !isDeepStrictEqual(before[field], after[field]));

const isScalar = (value: unknown): boolean => value === null || typeof value !== 'object';

/** One copy's view of a collection: the shared table, and the records that this copy has written. */
export class Overlay {
  readonly changes = new Map<Id, Change>();
  nextId: number;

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

  /** What writing `row` would make of the record, or nothing if it would stay as it is. */
  changeFor(id: Id, row: Row | null, actor: Actor): Change | undefined {
    const earlier = this.changes.get(id);
    if (!earlier && !this.table.positions.has(id)) return { row, by: [actor], writers: [] };
    const fields = differingFields(this.get(id) ?? {}, row ?? {});
    if (fields.length === 0) return undefined;
    const writers = new Map(earlier?.writers);
    for (const field of fields) writers.set(field, actor);
    return { row, by: [...new Set(earlier?.by).add(actor)], writers: [...writers] };
  }

  apply(id: Id, change: Change): void {
    this.nextId = idAfter(this.nextId, id);
    if (change.row || this.table.positions.has(id)) this.changes.set(id, change);
    else this.changes.delete(id);
  }

  compare(): { diff: Diff; attributions: Attribution[] } {
    const diff: Diff = { added: [], removed: [], changed: [] };
    const attributions: Attribution[] = [];
    for (const [id, { row: after, by, writers }] of this.changes) {
      const before = this.table.get(id);
      const fields = after ? differingFields(before ?? {}, after) : [];
      if (after && fields.length === 0) continue;
      if (before && after) diff.changed.push({ id, before, after });
      else if (after) diff.added.push(after);
      else if (before) diff.removed.push(before);

      const attribution: Attribution = { id, by };
      if (after && (before || by.length > 1)) {
        const writerOf = new Map(writers);
        attribution.fields = Object.fromEntries(
          fields.map((field) => [field, writerOf.get(field) ?? (by[0] as Actor)]),
        );
      }
      attributions.push(attribution);
    }
    return { diff, attributions };
  }
}
