import type { SiteReport } from '../../api/shapes.ts';
import { type Actor, attributionOf, type Change, differingFields, withWrite } from '../../site/collections/change.ts';
import { checkChanges } from './limits.ts';
import { type Fields, sizeOf, type Write } from './records.ts';

interface Written {
  id: string | number;
  initial: Fields | null;
  change: Change;
}

/** The records of one key. Only equal records with no key make more than one. */
interface SameKey {
  present: Written[];
  absent: Written[];
}

function diffOf(records: Written[]): object | undefined {
  const diff = { added: [] as Fields[], removed: [] as Fields[], changed: [] as object[] };
  for (const { id, initial, change } of records) {
    if (differingFields(initial, change.row).length === 0) continue;
    if (initial && change.row) diff.changed.push({ id, before: initial, after: change.row });
    else diff[initial ? 'removed' : 'added'].push(initial ?? (change.row as Fields));
  }
  return Object.values(diff).some((list) => list.length > 0) ? diff : undefined;
}

/** Every record that has been written since the initial state, and by whom, by the rules of SDK sites. */
export class History {
  private readonly byCollection = new Map<string, Written[]>();
  private readonly byKey = new Map<string, SameKey>();
  private records = 0;
  private bytes = 0;

  /** Once it has passed a limit it stays past it, since it has dropped writes. */
  checkLimits(): void {
    checkChanges(this.records, this.bytes);
  }

  add(write: Write, actor: Actor): void {
    const name = JSON.stringify([write.collection, write.hasKey, write.key]);
    const same = this.byKey.get(name) ?? { present: [], absent: [] };
    this.byKey.set(name, same);
    const earlier = (write.before ? same.present : same.absent).pop();
    const count = same.present.length + same.absent.length;
    const keylessId = count === 0 ? write.key : `${write.key}-${count + 1}`;
    const id = earlier?.id ?? (write.hasKey ? ((write.before ?? write.after)?.id as Written['id']) : keylessId);
    const before = write.before && { id, ...write.before };
    const after = write.after && { id, ...write.after };
    const change = withWrite(earlier?.change, before, after, actor) as Change;

    const written = earlier ?? { id, initial: before, change };
    this.bytes += sizeOf(after) + (earlier ? -sizeOf(earlier.change.row) : sizeOf(before));
    written.change = change;
    (after ? same.present : same.absent).push(written);
    if (!earlier) {
      const collection = this.byCollection.get(write.collection) ?? [];
      this.byCollection.set(write.collection, collection);
      collection.push(written);
      this.records++;
    }
    this.checkLimits();
  }

  report(): SiteReport {
    this.checkLimits();
    const describe = (each: (records: Written[]) => object | undefined): Fields =>
      Object.fromEntries(
        Array.from(this.byCollection, ([name, records]) => [name, each(records)]).filter(([, found]) => found),
      );
    return {
      state_diff: describe(diffOf),
      changed_by: describe((records) => records.map(({ id, initial, change }) => attributionOf(id, initial, change))),
    };
  }
}
