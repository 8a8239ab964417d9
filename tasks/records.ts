import { own } from '../lib/issues.ts';
import { compilePredicate, type Predicate, type Test } from '../triggers/predicates.ts';
import { assign } from './assign.ts';
import type { Change, Entry } from './changes.ts';
import { type ExpectationOf, RECORD_KINDS } from './expectations.ts';
import type { GradedCheck } from './shapes.ts';
import { counted, isWithin, listed, type Range, rangeLabel, rangeOf, shown, wantedValue } from './wording.ts';

interface Wanted {
  site: string;
  collection: string;
  kind: Change['kind'];
  range: Range;
  fields: Condition[];
}

interface Condition {
  name: string;
  predicate: Predicate;
  test: Test;
  /** It says which record is meant, not what the agent must write. */
  picks: boolean;
}

const conditionsIn = (fields: Record<string, Predicate> | undefined, picks: boolean): Condition[] =>
  Object.entries(fields ?? {}).map(([name, predicate]) => ({
    name,
    predicate,
    test: compilePredicate(predicate),
    picks: picks || name === 'id',
  }));

function wantedBy(expectation: ExpectationOf<'site'>): Wanted {
  const { site, collection, where, count = 1 } = expectation;
  const kind = RECORD_KINDS.find((each) => expectation[each]) as Change['kind'];
  const fields = [...conditionsIn(where, true), ...conditionsIn(expectation[kind], false)];
  return { site, collection, kind, range: rangeOf(count), fields };
}

const isIn = ({ site, collection }: Wanted, record: Change | Entry): boolean =>
  record.site === site && record.collection === collection;

/** Those of the agent's fields that the expectation asks for. One that only picks a record takes any edit. */
function coveredBy({ kind, fields }: Wanted, { written }: Change): string[] {
  if (kind === 'changed' && fields.every(({ picks }) => picks)) return written;
  return written.filter((field) => fields.some(({ name }) => name === field));
}

/** The ways in which a change falls short. Each is put into words only if it is shown. */
function shortfalls({ kind, fields }: Wanted, change: Change): (() => string)[] {
  const found = fields.flatMap(({ name, predicate, test, picks }) => {
    const value = own(change.record, name);
    if (!picks && kind !== 'removed' && change.worlds.includes(name))
      return () => `${name} was last written by the world`;
    if (name !== 'id' && change.isUnseen) return () => `the report does not show its ${name}`;
    if (!test(value ?? null)) return () => `${name} is ${shown(value)} (wanted ${wantedValue(predicate)})`;
    if (kind !== 'changed' || change.kind !== kind || picks !== change.written.includes(name)) return [];
    return () =>
      picks ? `${name} picks the record, and the agent changed it` : `${name} fits, but the agent did not write it`;
  });
  return change.kind === kind ? found : [() => `it was ${change.kind}, not ${kind}`, ...found];
}

/** What counts once: a record, or in a changed record the fields for which expectations compete. */
interface Claim {
  change: Change;
  fits: number[];
}

function claimsOn(change: Change, all: Wanted[]): Claim[] {
  let groups: { fits: number[]; fields: string[] }[] = [];
  for (const [index, wanted] of all.entries()) {
    if (wanted.kind !== change.kind || !isIn(wanted, change) || shortfalls(wanted, change).length > 0) continue;
    const fields = change.kind === 'changed' ? coveredBy(wanted, change) : ['id'];
    const rivals = groups.filter((group) => group.fields.some((field) => fields.includes(field)));
    groups = groups.filter((group) => !rivals.includes(group));
    groups.push({
      fits: [...rivals.flatMap(({ fits }) => fits), index],
      fields: [...new Set([...rivals.flatMap((group) => group.fields), ...fields])],
    });
  }
  return groups.map(({ fits }) => ({ change, fits }));
}

const recordLabel = ({ id }: Change | Entry): string => `record ${shown(id)}`;

function nearestTo(wanted: Wanted, changes: Change[], entries: Entry[], taken: Set<Change>): string | undefined {
  let best: { change: Change; misses: (() => string)[] } | undefined;
  for (const change of changes) {
    if (!isIn(wanted, change) || taken.has(change)) continue;
    const misses = shortfalls(wanted, change);
    if (!best || misses.length < best.misses.length) best = { change, misses };
  }
  if (best?.misses.length === 0) return `${recordLabel(best.change)} fits, but counts for another expectation`;
  if (best) return `${recordLabel(best.change)}: ${listed(best.misses, (miss) => miss())}`;
  const worlds = entries.find((entry) => {
    const record = wanted.kind === 'removed' ? entry.before : entry.after;
    if (!record || !isIn(wanted, entry) || !entry.who?.by.includes('world')) return false;
    return wanted.fields.every(({ name, test }) => test(own(record, name) ?? null));
  });
  return worlds && `${recordLabel(worlds)} fits, but that was the world's doing`;
}

function wantedLabel({ site, collection, kind, range, fields }: Wanted): string {
  const having = fields.map(({ name, predicate }) => `${name} ${wantedValue(predicate)}`).join(', ');
  return `${rangeLabel(range, 'record')} ${kind} in ${site}.${collection}${having && ` with ${having}`}`;
}

/** A check for each expectation, and what is left of the changes once those that they asked for are taken away. */
export function gradeRecords(
  expectations: ExpectationOf<'site'>[],
  changes: Change[],
  entries: Entry[],
): { checks: GradedCheck[]; others: Change[] } {
  const all = expectations.map(wantedBy);
  const claims = changes.flatMap((change) => claimsOn(change, all));
  const places = assign(
    claims.map(({ fits }) => fits),
    all.map(({ range }) => range),
  );
  const counts = all.map(() => new Set<Change>());
  const left = new Map(changes.map((change) => [change, change]));
  for (const [index, { change, fits }] of claims.entries()) {
    const place = places[index];
    for (const at of fits) {
      const wanted = all[at] as Wanted;
      // A record too many counts against all that it fits, and a forbidden one even if another expectation wants it.
      if (place !== undefined && place !== at && wanted.range.min > 0) continue;
      counts[at]?.add(change);
      const rest = left.get(change);
      const covered = coveredBy(wanted, change);
      const written = rest?.written.filter((field) => !covered.includes(field)) ?? [];
      if (written.length > 0) left.set(change, { ...change, kind: 'changed', written });
      else left.delete(change);
    }
  }
  const checks = all.map((wanted, index): GradedCheck => {
    const taken = counts[index] as Set<Change>;
    const ids = taken.size > 0 ? `: ${listed([...taken], ({ id }) => shown(id), ', ')}` : '';
    return {
      holds: isWithin(taken.size, wanted.range),
      wanted: wantedLabel(wanted),
      found: `${counted(taken.size, 'such record')}${ids}`,
      nearest: taken.size < wanted.range.min ? nearestTo(wanted, changes, entries, taken) : undefined,
    };
  });
  return { checks, others: [...left.values()] };
}

export function changeLabel({ site, collection, id, kind, written }: Change): string {
  const fields = kind === 'changed' ? `${listed(written, String, ', ')} of ` : '';
  return `${kind} ${fields}${site}.${collection} ${shown(id)}`;
}
