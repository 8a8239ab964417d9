import { isDeepStrictEqual } from 'node:util';
import type { Id, Row } from './baseline.ts';

export type Actor = 'agent' | 'world';

/** What has become of one record, and who did it. It sums up the writes, so it does not grow with their number. */
export interface Change {
  /** Null once deleted. */
  row: Row | null;
  by: Actor[];
  /** The last writer of each field. Fields of a new record that nobody has rewritten belong to `by[0]`. */
  writers: [field: string, actor: Actor][];
  /** Everyone who has updated each field, the latest last. */
  editors: [field: string, actors: Actor[]][];
  addedBy?: Actor;
  removedBy?: Actor;
}

/** An entry of `changed_by`. */
export interface Attribution {
  id: Id;
  by: Actor[];
  fields?: Record<string, Actor>;
  added_by?: Actor;
  edited_by?: Record<string, Actor[]>;
  removed_by?: Actor;
}

export const differingFields = (before: Row | null, after: Row | null): string[] =>
  Object.keys({ ...before, ...after }).filter((field) => !isDeepStrictEqual(before?.[field], after?.[field]));

/** Adds a write that turns `current` into `row`. Gives nothing if the record would stay as it is. */
export function withWrite(
  earlier: Change | undefined,
  current: Row | null,
  row: Row | null,
  actor: Actor,
): Change | undefined {
  if (!earlier && !current) return { row, by: [actor], writers: [], editors: [], addedBy: actor };
  const fields = differingFields(current, row);
  if (fields.length === 0) return undefined;
  const writers = new Map(earlier?.writers);
  const editors = new Map(earlier?.editors);
  for (const field of fields) {
    writers.set(field, actor);
    if (current && row) editors.set(field, [...(editors.get(field) ?? []).filter((other) => other !== actor), actor]);
  }
  return {
    row,
    by: [...new Set(earlier?.by).add(actor)],
    writers: [...writers],
    editors: [...editors],
    addedBy: current ? earlier?.addedBy : actor,
    removedBy: row ? earlier?.removedBy : actor,
  };
}

/** Format 1 stored only `by` and `writers`. Adding and deleting are the only writes to `id`, which tells them apart. */
export function fromFormat1({ row, by, writers }: Omit<Change, 'editors'>, wasLoaded: boolean): Change {
  const idWriter = writers.find(([field]) => field === 'id')?.[1];
  return {
    row,
    by,
    writers,
    editors: idWriter ? [] : writers.map(([field, actor]) => [field, [actor]]),
    addedBy: (row && idWriter) || (wasLoaded ? undefined : by[0]),
    removedBy: row ? undefined : idWriter,
  };
}

export function attributionOf(id: Id, initial: Row | null, change: Change): Attribution {
  const { row, by, writers, editors, addedBy, removedBy } = change;
  const attribution: Attribution = { id, by };
  if (row && (initial || by.length > 1)) {
    const writerOf = new Map(writers);
    attribution.fields = Object.fromEntries(
      differingFields(initial, row).map((field) => [field, writerOf.get(field) ?? (by[0] as Actor)]),
    );
  }
  if (addedBy) attribution.added_by = addedBy;
  if (editors.length > 0) attribution.edited_by = Object.fromEntries(editors);
  if (removedBy) attribution.removed_by = removedBy;
  return attribution;
}
