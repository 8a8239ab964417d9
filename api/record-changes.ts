import type { SiteReport } from './shapes.ts';

type Fields = Record<string, unknown>;

interface Diff {
  added?: Fields[];
  removed?: Fields[];
  changed?: { id: unknown; before?: Fields; after?: Fields }[];
}

interface Attribution {
  id: unknown;
  by: string[];
  fields?: Record<string, string>;
  added_by?: string;
  edited_by?: Record<string, string[]>;
  removed_by?: string;
}

export interface RecordChange {
  collection: string;
  id: unknown;
  kind: keyof Diff | 'no net change';
  by: string[];
  /** Who did what, where the kind and `by` leave that open: "added by world". */
  deeds: string[];
  /** Values are JSON, and absent where the record lacks the field. */
  fields: { name: string; before?: string; after?: string; by?: string }[];
}

const isRecords = (list: unknown): boolean =>
  Array.isArray(list) && list.every((each) => typeof each === 'object' && each !== null);

/** A site that is not made with the SDK may report its changes in any shape. */
const isDiff = (diff: unknown): diff is Diff =>
  typeof diff === 'object' &&
  diff !== null &&
  Object.entries(diff).every(([kind, list]) => ['added', 'removed', 'changed'].includes(kind) && isRecords(list));

function deedsOf({ added_by, edited_by, removed_by }: Attribution): string[] {
  const edits = Object.entries(edited_by ?? {}).map(
    ([field, actors]) => `${field} edited by ${[actors].flat().join(' and ')}`,
  );
  return [...(added_by ? [`added by ${added_by}`] : []), ...edits, ...(removed_by ? [`removed by ${removed_by}`] : [])];
}

/** Whether the record's kind, `by` and fields already say all that was done to it. */
function isPlain(kind: RecordChange['kind'], { added_by, edited_by, removed_by, fields }: Attribution): boolean {
  if (kind === 'no net change') return false;
  const edits = Object.entries(edited_by ?? {});
  if (kind !== 'changed') return edits.length === 0 && !(added_by && removed_by);
  return !removed_by && edits.every(([field, actors]) => fields?.[field] && [actors].flat().length === 1);
}

function changesIn(collection: string, diff: Diff, given: unknown): RecordChange[] {
  const attributions = new Map((isRecords(given) ? (given as Attribution[]) : []).map((each) => [each.id, each]));
  function change(kind: RecordChange['kind'], id: unknown, before: Fields, after: Fields): RecordChange {
    const attribution = attributions.get(id) ?? { id, by: [] };
    const { by = [], fields: writers } = attribution;
    const fields = Object.keys({ ...before, ...after }).map((name) => ({
      name,
      before: JSON.stringify(before[name]),
      after: JSON.stringify(after[name]),
      by: by.length > 1 ? writers?.[name] : undefined,
    }));
    const deeds = isPlain(kind, attribution) ? [] : deedsOf(attribution);
    return { collection, id, kind, by, deeds, fields: fields.filter((field) => field.before !== field.after) };
  }
  const inDiff = [
    ...(diff.changed ?? []).map(({ id, before, after }) => change('changed', id, before ?? {}, after ?? {})),
    ...(diff.added ?? []).map((record) => change('added', record.id, {}, record)),
    ...(diff.removed ?? []).map((record) => change('removed', record.id, record, {})),
  ];
  const listed = new Set(inDiff.map(({ id }) => id));
  const undone = [...attributions.keys()].filter((id) => !listed.has(id));
  return [...inDiff, ...undone.map((id) => change('no net change', id, {}, {}))];
}

/** A site's report as one list of records: those in its diff, and those that were written but ended as they began. */
export function recordChanges({ state_diff, changed_by }: SiteReport): RecordChange[] {
  const diffs = new Map(Object.entries(state_diff ?? {}));
  for (const collection of Object.keys(changed_by ?? {})) if (!diffs.has(collection)) diffs.set(collection, {});
  return [...diffs].flatMap(([collection, diff]): RecordChange[] => {
    if (isDiff(diff)) return changesIn(collection, diff, changed_by?.[collection]);
    const fields = [{ name: 'as reported', after: JSON.stringify(diff) }];
    return [{ collection, id: undefined, kind: 'changed', by: [], deeds: [], fields }];
  });
}
