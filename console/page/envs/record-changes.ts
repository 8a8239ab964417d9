import type { SiteReport } from '../../../triggers/api/shapes.ts';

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
}

export interface RecordChange {
  collection: string;
  id: unknown;
  kind: keyof Diff;
  by: string[];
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

/** A site's state diff as one list of records, each with the fields that differ. */
export function recordChanges({ state_diff, changed_by }: SiteReport): RecordChange[] {
  return Object.entries(state_diff ?? {}).flatMap(([collection, diff]): RecordChange[] => {
    if (!isDiff(diff)) {
      const fields = [{ name: 'as reported', after: JSON.stringify(diff) }];
      return [{ collection, id: undefined, kind: 'changed', by: [], fields }];
    }
    const given = changed_by?.[collection];
    const attributions = new Map((isRecords(given) ? (given as Attribution[]) : []).map((each) => [each.id, each]));
    function change(kind: keyof Diff, id: unknown, before: Fields, after: Fields): RecordChange {
      const { by = [], fields: writers } = attributions.get(id) ?? {};
      const fields = Object.keys({ ...before, ...after }).map((name) => ({
        name,
        before: JSON.stringify(before[name]),
        after: JSON.stringify(after[name]),
        by: by.length > 1 ? writers?.[name] : undefined,
      }));
      return { collection, id, kind, by, fields: fields.filter((field) => field.before !== field.after) };
    }
    return [
      ...(diff.changed ?? []).map(({ id, before, after }) => change('changed', id, before ?? {}, after ?? {})),
      ...(diff.added ?? []).map((record) => change('added', record.id, {}, record)),
      ...(diff.removed ?? []).map((record) => change('removed', record.id, record, {})),
    ];
  });
}
