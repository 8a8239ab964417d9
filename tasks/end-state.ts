import { own } from '../lib/issues.ts';
import { namedBy } from '../lib/name-patterns.ts';
import { describe, digest } from './canonical.ts';
import { agentChanges, differingFields, type Entry, entriesOf, type Fields } from './changes.ts';
import type { SiteReports } from './evidence.ts';
import { type Item, looksGenerated } from './references.ts';
import type { Task } from './task.ts';

/** Whether a comparison leaves out a collection, or a field of one. */
export type LeavesOut = (site: string, ...rest: [collection: string, field?: string]) => boolean;

export function leavesOut(allow: string[], ignore: string[]): LeavesOut {
  const [isAllowed, isIgnored] = [namedBy(allow), namedBy(ignore)];
  return (site, ...rest) => {
    const parts = rest as string[];
    return isAllowed(site, ...parts) || isIgnored(...parts) || isIgnored(site, ...parts);
  };
}

function itemOf(entry: Entry, kind: Item['kind'], names: string[], isNew: boolean, skips: LeavesOut): Item[] {
  const { site, collection, id, after = {} } = entry;
  const kept = names.filter((name) => name !== 'id' && !skips(site, collection, name));
  if (kind === 'changed' && kept.length === 0) return [];
  const fields: Fields = Object.fromEntries(kept.map((name) => [name, own(after, name)]));
  const isGenerated = isNew && (skips(site, collection, 'id') || looksGenerated(collection, { ...after, id }));
  return [{ site, collection, kind, id, fields, isGenerated }];
}

const entriesIn = (sites: SiteReports, site: string, skips: LeavesOut): Entry[] =>
  entriesOf(sites, site, (collection) => skips(site, collection));

/** The agent's changes in one site, and as their context the records that the world added. */
export function agentItems(sites: SiteReports, site: string, skips: LeavesOut): Item[] {
  const items = entriesIn(sites, site, skips).flatMap((entry) => {
    const { before, after, who } = entry;
    const changes = agentChanges(entry);
    const names = Object.keys(after ?? {});
    const isNew = !before && (after !== undefined || !who?.fields);
    const agents = changes.flatMap(({ kind, written, worlds }) => {
      const fields = { added: names.filter((name) => !worlds.includes(name)), changed: written, removed: [] };
      return itemOf(entry, kind, fields[kind], isNew || kind === 'added', skips);
    });
    if (before || !after || changes.some(({ kind }) => kind === 'added')) return agents;
    return [...agents, ...itemOf(entry, 'added', names, true, skips).map((item) => ({ ...item, isContext: true }))];
  });
  // A report does not show a record that came and went. Which one the agent removed shows in those that are left.
  const thinned = new Set(
    items.filter((item) => item.kind === 'removed' && item.isGenerated).map((item) => item.collection),
  );
  return items.map((item) => (item.isContext && thinned.has(item.collection) ? { ...item, isContext: false } : item));
}

/**
 * A short text that is equal for two plays whose sites ended alike, whoever changed them, and whatever the order of
 * records and the generated ids. With a task, what it names under `allow` and `ignore` is left out.
 * Throws Ungradable if a site's report is not in the usual form.
 */
export function netChanges(sites: SiteReports, task?: Pick<Task, 'allow' | 'expect'>): string {
  const ignored = task?.expect.flatMap((each) => ('same_as_solution' in each && each.ignore) || []);
  const skips = leavesOut(task?.allow ?? [], ignored ?? []);
  const entries = Object.keys(sites).flatMap((site) => entriesIn(sites, site, skips));
  const items = entries.flatMap((entry) => {
    const { before, after } = entry;
    if (before && after) return itemOf(entry, 'changed', differingFields(before, after), false, skips);
    if (after) return itemOf(entry, 'added', Object.keys(after), true, skips);
    return before ? itemOf(entry, 'removed', [], false, skips) : [];
  });
  return digest(
    JSON.stringify(
      describe(items)
        .map(({ label }) => label)
        .sort(),
    ),
  );
}
