// Holds each run's report against what really happened in it.
import { tally } from '../findings.ts';
import type { Deed } from './sites/deeds.ts';
import type { Run } from './trainer.ts';
import { caseOf, type Wrong, wrongsOf } from './wrongs.ts';

export const RUN_PROMISES = {
  vouched: 'no rollout that went wrong is valid',
  calm: 'with no fault and an honest agent, every rollout is valid',
  blamed: "a rollout's problems blame only those who did something amiss",
  provoked: 'each fault that was aimed at a rollout made it go wrong',
};

type Breach = [promise: keyof typeof RUN_PROMISES, evidence: string];

export interface Verdict extends Run {
  wrongs: Wrong[];
  /** What came of its agent's tricks and trespasses, if it tried any. */
  outcome?: 'not valid' | 'fired' | 'refused' | 'served, to no effect';
}

export function verdictOn(run: Run, deeds: Deed[]): Verdict {
  const found = caseOf(run, deeds);
  const tries = run.calls.filter(({ intent }) => intent !== 'honest');
  const wasTried = ({ call }: Deed): boolean => tries.some(({ id }) => id === call);
  const verdict: Verdict = { ...run, wrongs: wrongsOf(found) };
  if (tries.length === 0) return verdict;
  if (!run.report.valid) return { ...verdict, outcome: 'not valid' };
  if (found.fired.some(wasTried)) return { ...verdict, outcome: 'fired' };
  return { ...verdict, outcome: found.asked.some(wasTried) ? 'served, to no effect' : 'refused' };
}

export function* breachesOf(verdicts: Verdict[]): Generator<Breach> {
  for (const { name, script, report, wrongs } of verdicts) {
    const about = `${name}, ${script.name}`;
    const said = (problems: typeof report.problems): string =>
      problems.map(({ kind, cause, detail }) => `${kind} (${cause}): ${detail}`).join('; ');
    const misplaced = report.problems.filter(({ cause }) => !script.culprits.includes(cause));
    if (report.valid && wrongs.length > 0) yield ['vouched', `${about}: ${wrongs.map(([, what]) => what).join('; ')}`];
    if (script.culprits.length === 0 && !report.valid) yield ['calm', `${about}: ${said(report.problems)}`];
    else if (misplaced.length > 0) yield ['blamed', `${about}: ${said(misplaced)}`];
  }
  for (const script of new Set(verdicts.map(({ script }) => script))) {
    const kinds = verdicts.flatMap((verdict) =>
      verdict.script === script ? verdict.wrongs.map(([kind]) => kind) : [],
    );
    if (script.provokes && !kinds.includes(script.provokes))
      yield ['provoked', `${script.name}: there was no '${script.provokes}'`];
  }
}

export function summaryOf(verdicts: Verdict[]): string {
  const wrong = verdicts.filter(({ wrongs }) => wrongs.length > 0);
  const valid = (some: Verdict[]): number => some.filter(({ report }) => report.valid).length;
  const lists = {
    tries: verdicts.flatMap(({ outcome }) => outcome ?? []),
    'by what went wrong': wrong.flatMap(({ wrongs }) => [...new Set(wrongs.map(([kind]) => kind))]),
    'by problem': verdicts.flatMap(({ report }) => [...new Set(report.problems.map(({ kind }) => kind))]),
  };
  return [
    `${verdicts.length} rollouts, ${valid(verdicts)} valid; ${wrong.length} went wrong, ${valid(wrong)} of them valid`,
    ...Object.entries(lists).flatMap(([name, words]) => (words.length > 0 ? `  ${name}: ${tally(words)}` : [])),
  ].join('\n');
}
