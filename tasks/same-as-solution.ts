import { own } from '../lib/issues.ts';
import { type Described, describe } from './canonical.ts';
import { differingFields, requireState } from './changes.ts';
import { agentItems, leavesOut } from './end-state.ts';
import { type Evidence, Ungradable } from './evidence.ts';
import type { ExpectationOf } from './expectations.ts';
import { type Guesses, guessesFor, type Item, tableOf } from './references.ts';
import type { GradedCheck } from './shapes.ts';
import type { Task } from './task.ts';
import { counted, listed, shown } from './wording.ts';

interface Difference {
  missing: Described[];
  extra: Described[];
}

function without(these: Described[], those: Described[], key: 'text' | 'label'): Described[] {
  const spare = new Map<string, number>();
  for (const each of those) spare.set(each[key], (spare.get(each[key]) ?? 0) + 1);
  return these.filter((each) => {
    const count = spare.get(each[key]) ?? 0;
    spare.set(each[key], count - 1);
    return count <= 0;
  });
}

function differenceOf(agents: Item[], solutions: Item[], guesses?: Guesses): Difference | undefined {
  const [got, wanted] = [describe(agents, guesses), describe(solutions, guesses)];
  // One wrong record changes the labels of its neighbours too, so the texts say better which it is.
  return (['text', 'label'] as const)
    .map((key) => ({ missing: without(wanted, got, key), extra: without(got, wanted, key) }))
    .find(({ missing, extra }) => missing.length + extra.length > 0);
}

function itemLabel({ item: { site, collection, kind, id, isGenerated } }: Described): string {
  return isGenerated ? `a new record ${kind} in ${site}.${collection}` : `${site}.${collection} ${shown(id)} ${kind}`;
}

function nearestMiss({ missing, extra }: Difference): string | undefined {
  const kindOf = ({ item }: Described): string => tableOf(item) + item.kind;
  const offered = new Set(extra.map(kindOf));
  const wanted = missing.find((each) => offered.has(kindOf(each)));
  if (!wanted) return undefined;
  const fieldsOf = ({ item, content }: Described) => ({ ...content, ...(!item.isGenerated && { id: item.id }) });
  const theirs = fieldsOf(wanted);
  const { each, names } = extra
    .filter((each) => kindOf(each) === kindOf(wanted))
    .map((each) => ({ each, names: differingFields(theirs, fieldsOf(each)) }))
    .reduce((best, next) => (next.names.length < best.names.length ? next : best));
  const how = listed(
    names,
    (name) => `${name} is ${shown(own(fieldsOf(each), name))} (wanted ${shown(own(theirs, name))})`,
  );
  return `record ${shown(each.item.id)} in ${each.item.site}.${each.item.collection}: ${how || 'it is linked to other records than in the solution'}`;
}

export function gradeSameAsSolution(
  { ignore = [] }: ExpectationOf<'same_as_solution'>,
  { allow }: Task,
  { report, solutionSites }: Evidence,
): GradedCheck {
  if (!solutionSites) throw new Ungradable("the solution's end state is not known");
  const withState = Object.keys(solutionSites).filter((site) => solutionSites[site]?.state_diff);
  if (withState.length === 0) throw new Ungradable('no site reports its state');
  const skips = leavesOut(allow, ignore);
  const solutions = withState.flatMap((site) => agentItems(solutionSites, site, skips));
  const needed = new Set(solutions.map(({ site }) => site));
  let unclear: Ungradable | undefined;
  const agents = Object.keys({ ...solutionSites, ...report.sites }).flatMap((site) => {
    try {
      if (own(solutionSites, site)?.changed_by) requireState(report.sites, site);
      return agentItems(report.sites, site, skips);
    } catch (error) {
      // Unless the solution needs that site, a difference in the others is still a failure.
      if (!(error instanceof Ungradable) || needed.has(site)) throw error;
      unclear = error;
      return [];
    }
  });

  const wanted = `the same changes as the solution's (${counted(solutions.filter((item) => !item.isContext).length, 'record')})`;
  const difference = differenceOf(agents, solutions);
  if (!difference || guessesFor(agents, solutions).some((guesses) => !differenceOf(agents, solutions, guesses))) {
    if (unclear) throw unclear;
    return { holds: true, wanted, found: 'the same changes' };
  }
  const parts = Object.entries({ Missing: difference.missing, 'Not in the solution': difference.extra })
    .filter(([, items]) => items.length > 0)
    .map(([heading, items]) => `${heading}: ${listed(items, itemLabel)}`);
  return { holds: false, wanted, found: parts.join('. '), nearest: nearestMiss(difference) };
}
