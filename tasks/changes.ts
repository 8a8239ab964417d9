// Reads a report's `state_diff` and `changed_by` as the changes that were the agent's.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { own } from '../lib/issues.ts';
import { type SiteReports, Ungradable } from './evidence.ts';

export type Fields = Record<string, unknown>;

export interface Change {
  site: string;
  collection: string;
  id: unknown;
  kind: 'added' | 'changed' | 'removed';
  /** As it ended, or as it began if it was removed. */
  record: Fields;
  /** The report shows only its id, since it ended as it began. */
  isUnseen: boolean;
  /** The fields that the agent changed. In a record that it added, those in which it overwrote the world. */
  written: string[];
  /** The fields that the world edited last. */
  worlds: string[];
}

/** One record of a report. */
export interface Entry {
  site: string;
  collection: string;
  id: unknown;
  before?: Fields;
  after?: Fields;
  who?: Attribution;
}

const fields = z.custom<Fields>((value) => typeof value === 'object' && value !== null);
const diffSchema = z.strictObject({
  added: z.array(fields).default([]),
  removed: z.array(fields).default([]),
  changed: z.array(z.object({ id: z.unknown(), before: fields, after: fields })).default([]),
});
const attribution = z.object({
  id: z.unknown(),
  by: z.array(z.string()).min(1),
  fields: z.record(z.string(), z.string()).optional(),
  added_by: z.string().optional(),
  removed_by: z.string().optional(),
  edited_by: z.record(z.string(), z.array(z.string())).optional(),
});
const attributions = z.array(attribution);
type Attribution = z.infer<typeof attribution>;

function entriesIn(site: string, collection: string, givenDiff: unknown, givenWho: unknown): Entry[] {
  const diff = diffSchema.safeParse(givenDiff ?? {}).data;
  const everyone = attributions.safeParse(givenWho ?? []).data;
  if (!diff || !everyone) throw new Ungradable(`${site} reports ${collection} in a form that cannot be graded`);
  const inDiff = [
    ...diff.changed,
    ...diff.added.map((after) => ({ id: after.id, after })),
    ...diff.removed.map((before) => ({ id: before.id, before })),
  ];
  const keyOf = ({ id }: { id: unknown }): string => JSON.stringify(id);
  const byId = new Map(everyone.map((who) => [keyOf(who), who]));
  const listed = new Set(inDiff.map(keyOf));
  return [
    ...inDiff.map((each) => ({ site, collection, ...each, who: byId.get(keyOf(each)) })),
    ...everyone.filter((who) => !listed.has(keyOf(who))).map((who) => ({ site, collection, id: who.id, who })),
  ];
}

/** Every record that was written, but for the collections that `skips` names. */
export function entriesOf(sites: SiteReports, site: string, skips: (collection: string) => boolean): Entry[] {
  const { state_diff, changed_by } = own(sites, site) ?? {};
  return Object.keys({ ...state_diff, ...changed_by })
    .filter((collection) => !skips(collection))
    .flatMap((name) => entriesIn(site, name, own(state_diff ?? {}, name), own(changed_by, name)));
}

export const differingFields = (before: Fields, after: Fields): string[] =>
  Object.keys({ ...before, ...after }).filter((field) => !isDeepStrictEqual(own(before, field), own(after, field)));

/** What the agent did to a record. What it undid, and what the world has since replaced, is left out. */
export function agentChanges({ site, collection, id, before, after, who }: Entry): Change[] {
  const unclear = (): never => {
    throw new Ungradable(`${site} does not say who changed ${collection}`);
  };
  if (!who) return unclear();
  if (!who.by.includes('agent')) return [];
  const [first] = who.by;
  const onlyWriter = (): string => (who.by.length === 1 ? 'agent' : unclear());
  const edits = Object.entries(who.edited_by ?? {});
  const editedLastBy = (actor: string): string[] =>
    edits.filter(([, all]) => all.at(-1) === actor).map(([name]) => name);
  const worlds = editedLastBy('world');
  const overwritten = edits.filter(([, all]) => all.length > 1 && all.at(-1) === 'agent').map(([name]) => name);
  const change = (kind: Change['kind'], record?: Fields, written: string[] = []): Change[] => [
    { site, collection, id, kind, record: record ?? { id }, isUnseen: !record, written, worlds },
  ];
  const changed = (...names: string[]): Change[] =>
    names.length > 0 ? change('changed', after, [...new Set(names)]) : [];

  if (before && !after) return (who.removed_by ?? onlyWriter()) === 'agent' ? change('removed', before) : [];
  const isNew = !before && (after !== undefined || (who.removed_by !== undefined && !who.fields));
  if (isNew) {
    const tookWorlds = who.removed_by === 'agent' && (first === 'world' || (!after && who.added_by === 'world'));
    const removal = tookWorlds ? change('removed') : [];
    if (!after) return removal;
    if ((who.added_by ?? first) === 'agent') return [...removal, ...change('added', after, overwritten)];
    return [
      ...removal,
      ...changed(...editedLastBy('agent'), ...Object.keys(after).filter((name) => own(who.fields, name) === 'agent')),
    ];
  }
  // A site may give a new record the id of one that is gone.
  if (who.removed_by === 'world' && who.added_by === 'agent') return change('added', after, overwritten);
  if (who.removed_by === 'agent' && who.added_by === 'world')
    return [...(before ? change('removed', before) : []), ...changed(...editedLastBy('agent'))];
  const differing = before && after ? differingFields(before, after) : [];
  const written = differing.filter((name) => (own(who.fields, name) ?? onlyWriter()) === 'agent');
  const putBack = who.removed_by === 'agent' ? worlds.filter((name) => own(who.fields, name) !== 'world') : [];
  return changed(...written, ...overwritten, ...putBack);
}

/** A site that a grade depends on must say what changed, and who changed it. */
export function requireState(sites: SiteReports, site: string): void {
  const report = own(sites, site);
  if (!report?.state_diff) throw new Ungradable(`${site} does not report its state`);
  if (!report.changed_by) throw new Ungradable(`${site} does not report who changed its state (changed_by)`);
}
