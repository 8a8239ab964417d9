import { namedBy } from '../lib/name-patterns.ts';
import { readsAs } from '../triggers/coercion.ts';
import { shorten } from '../triggers/labels.ts';
import { compilePredicate } from '../triggers/predicates.ts';
import { problemCause } from '../triggers/problems.ts';
import { RegexTimeout } from '../triggers/regex/search.ts';
import type { CheckStep } from '../triggers/schema/checks.ts';
import type { Problem } from '../triggers/shapes.ts';
import { type AgentCall, agentCalls, gradeCall } from './calls.ts';
import { agentChanges, type Change, entriesOf, requireState } from './changes.ts';
import { type Asked, type Evidence, Ungradable } from './evidence.ts';
import type { Expectation, ExpectationOf } from './expectations.ts';
import { gradeHost } from './hosts.ts';
import { changeLabel, gradeRecords } from './records.ts';
import { gradeSameAsSolution } from './same-as-solution.ts';
import type { Grade, GradedCheck, Outcome } from './shapes.ts';
import type { Task } from './task.ts';
import { AT_LEAST_ONE, counted, isWithin, listed, rangeLabel, rangeOf, shown, wantedValue } from './wording.ts';

export { netChanges } from './end-state.ts';
export type { Asked, Evidence } from './evidence.ts';
export type { Grade } from './shapes.ts';

const MAX_TEXT_LENGTH = 500;
const REWARDS = { pass: 1, fail: 0, invalid: null } as const;
const NO_OTHER_CHANGE = 'no other change by the agent';

/** `isBroken` says that nobody can tell whether it holds. */
type Judged = GradedCheck & { isBroken?: boolean };

const broken = (wanted: string, found: string, isBroken = true): Judged => ({ holds: false, wanted, found, isBroken });

function unlessBroken<T>(judge: () => T, otherwise: (cause: string, isBroken: boolean) => T): T {
  try {
    return judge();
  } catch (error) {
    // A regex reads what the agent wrote, which must not get its episode dropped.
    if (error instanceof Ungradable || error instanceof RegexTimeout)
      return otherwise(error.message, error instanceof Ungradable);
    throw error;
  }
}

function gradeFired({ fired, count = AT_LEAST_ONE }: ExpectationOf<'fired'>, { report }: Evidence): Judged {
  const range = rangeOf(count);
  const wanted = `${rangeLabel(range, 'fire')} of the trigger ${fired}`;
  const fires = report.triggers.find(({ id }) => id === fired)?.fire_count;
  if (fires === undefined) return broken(wanted, 'the rollout has no such trigger');
  return { holds: isWithin(fires, range), wanted, found: counted(fires, 'fire') };
}

const gradeAnswer = ({ answer: predicate }: ExpectationOf<'answer'>, { answer = '' }: Evidence): Judged => ({
  holds: compilePredicate(predicate, readsAs)(answer.trim()),
  wanted: `an answer that is ${wantedValue(predicate)}`.replace('that is matching', 'matching'),
  found: answer ? shorten(answer, MAX_TEXT_LENGTH) : 'no answer',
});

function gradeAsked(wanted: string, asked: Asked = { broken: 'it was not run' }): Judged {
  if ('broken' in asked) return broken(wanted, asked.broken);
  const { holds, found = '' } = asked;
  return {
    holds,
    wanted,
    found: (typeof found === 'string' ? found : shown(found)) || `it ${holds ? 'passed' : 'did not pass'}`,
  };
}

function checkLabel({ check }: ExpectationOf<'check'>): string {
  const { tool, http, extract, predicate = {} } = check.steps.at(-1) as CheckStep;
  const part = typeof extract === 'string' ? `${extract} of ` : '';
  return `${part}${tool ?? `${http?.app} ${http?.path.split('?')[0]}`} to be ${wantedValue(predicate)}`;
}

/** Judged together, since one record must not satisfy two of them. */
function gradeTogether(
  expectations: ExpectationOf<'site'>[],
  { report }: Evidence,
): { checks: Judged[]; others: Change[] } {
  function judge(): ReturnType<typeof gradeRecords> {
    const entries = [...new Set(expectations.map(({ site }) => site))].flatMap((site) => {
      requireState(report.sites, site);
      return entriesOf(report.sites, site, (collection) => !isExpected(expectations, site, collection));
    });
    return gradeRecords(expectations, entries.flatMap(agentChanges), entries);
  }
  return unlessBroken<ReturnType<typeof gradeTogether>>(judge, (cause, isBroken) => ({
    checks: expectations.map(({ site, collection }) => broken(`the changes in ${site}.${collection}`, cause, isBroken)),
    others: [],
  }));
}

const isExpected = (expectations: ExpectationOf<'site'>[], site: string, collection: string): boolean =>
  expectations.some((each) => each.site === site && each.collection === collection);

/** `unasked` is what is left in the collections of the expectations. Any change elsewhere is unasked too. */
function gradeOthers(
  expectations: ExpectationOf<'site'>[],
  unasked: Change[],
  { allow }: Task,
  { report }: Evidence,
): Judged {
  const isAllowed = namedBy(allow);
  const elsewhere = Object.keys(report.sites).flatMap((site) =>
    entriesOf(report.sites, site, (name) => isAllowed(site, name) || isExpected(expectations, site, name)),
  );
  const others = [...unasked, ...elsewhere.flatMap(agentChanges)].flatMap((change) => {
    const { site, collection, kind } = change;
    const written = change.written.filter((field) => !isAllowed(site, collection, field));
    return isAllowed(site, collection) || (kind === 'changed' && written.length === 0) ? [] : { ...change, written };
  });
  return { holds: others.length === 0, wanted: NO_OTHER_CHANGE, found: listed(others, changeLabel) || 'none' };
}

const problemCheck = (problems: Problem[], wanted: string): Judged[] =>
  problems.length === 0
    ? []
    : [{ holds: false, wanted, found: listed(problems, ({ kind, detail }) => `${kind}: ${shorten(detail, 140)}`) }];

const bounded = ({ holds, wanted, found, nearest }: Judged): GradedCheck => ({
  holds,
  wanted: shorten(wanted, MAX_TEXT_LENGTH),
  found: shorten(found, MAX_TEXT_LENGTH),
  ...(nearest !== undefined && { nearest: shorten(nearest, MAX_TEXT_LENGTH) }),
});

export function grade(task: Task, evidence: Evidence): Grade {
  const decides = ({ metric }: Expectation): boolean => metric === undefined;
  const records = task.expect.filter(decides).filter((each) => 'site' in each);
  const together = gradeTogether(records, evidence);
  let calls: AgentCall[] | undefined;

  function judge(each: Expectation, index: number): Judged {
    if ('site' in each)
      return (together.checks[records.indexOf(each)] ?? gradeTogether([each], evidence).checks[0]) as Judged;
    if ('fired' in each) return gradeFired(each, evidence);
    if ('answer' in each) return gradeAnswer(each, evidence);
    if ('check' in each) return gradeAsked(checkLabel(each), evidence.asked[index]);
    if ('command' in each) return gradeAsked(`${each.command.join(' ')} to exit with 0`, evidence.asked[index]);
    if ('same_as_solution' in each) {
      const unplayed = evidence.asked[index];
      return unplayed
        ? gradeAsked("the same changes as the solution's", unplayed)
        : gradeSameAsSolution(each, task, evidence);
    }
    if ('host' in each.call) return gradeHost(each.call.host, each.count, evidence);
    calls ??= agentCalls(evidence.trajectory);
    return gradeCall(each.call, each.count, calls);
  }

  const checks: Judged[] = [];
  const metrics: [string, boolean][] = [];
  for (const [index, each] of task.expect.entries()) {
    const judged = unlessBroken(
      () => judge(each, index),
      (cause, isBroken) => broken(`expect[${index}] to be graded`, cause, isBroken),
    );
    if (each.metric === undefined) checks.push(judged);
    else if (!judged.isBroken) metrics.push([each.metric, judged.holds]);
  }
  if (checks.length === 0)
    checks.push(broken('a task that expects something', 'no expectation that decides the outcome'));

  // With `same_as_solution`, the solution says which other changes are wanted.
  if (records.length > 0 && !task.expect.some((each) => decides(each) && 'same_as_solution' in each)) {
    // A site that hides who changed it must not turn a failure into an episode that is dropped.
    const isBroken = checks.every(({ holds }) => holds);
    const unclear = (cause: string): Judged => broken(NO_OTHER_CHANGE, cause, isBroken);
    checks.push(unlessBroken(() => gradeOthers(records, together.others, task, evidence), unclear));
  }

  const { problems } = evidence.report;
  const agents = problems.filter((problem) => problemCause(problem) === 'agent');
  const others = problems.filter((problem) => problemCause(problem) !== 'agent');
  checks.push(...problemCheck(agents, 'no problem caused by the agent'), ...problemCheck(others, 'a valid run'));

  let outcome: Outcome = checks.every(({ holds }) => holds) ? 'pass' : 'fail';
  if (agents.length === 0 && (others.length > 0 || checks.some(({ isBroken }) => isBroken))) outcome = 'invalid';
  return { outcome, reward: REWARDS[outcome], checks: checks.map(bounded), metrics: Object.fromEntries(metrics) };
}
