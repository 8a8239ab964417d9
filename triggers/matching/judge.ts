// Tries triggers' `where` on a call's args or result, and picks what their templates need.
import type { CallPart } from '../paths.ts';
import { RegexTimeout } from '../regex/search.ts';
import type { CallPattern } from '../schema/when.ts';
import { type Placeholder, pickValues } from '../templates.ts';
import type { Call } from './calls.ts';
import { type Clause, whereClauses } from './clauses.ts';
import { type Failure, failureOf } from './explain.ts';
import { type Item, type Lack, type Readings, readingsOf, type Source } from './readings.ts';

export interface Question {
  pattern: CallPattern;
  placeholders: Placeholder[];
  /** The pattern's, where they are compiled already. */
  clauses?: Clause[];
}

export interface Hearing {
  part: CallPart;
  source: Source;
  questions: Question[];
}

export interface Finding {
  /** For each operation in the call that matches: the members of a JSON object of its templates' values. */
  matches: string[];
  /** It matched only as some sites would read it. */
  isAmbiguous?: boolean;
  miss?: Failure;
  /** Why it could not be judged. */
  error?: string;
}

export interface Findings {
  findings: Finding[];
  lack?: Lack;
}

/** Fires of one trigger from one call. */
const MAX_MATCHES = 1000;

function find(part: CallPart, { itemsWith }: Readings, question: Question): Finding {
  const clauses = (question.clauses ?? whereClauses(question.pattern)).filter(({ stage }) => stage === part);
  const placeholders = question.placeholders.filter(({ source }) => source?.part === part);
  const names = [...clauses, ...placeholders.map(({ source }) => source)].flatMap((read) => read?.steps?.[0] ?? []);
  const callWith = (value: unknown): Call => ({ [part]: value }) as unknown as Call;
  const finding: Finding = { matches: [] };

  function tryItem({ usual, unusual }: Item): void {
    const readings = [...usual, ...unusual].map(callWith);
    // Each clause by itself, since a site may take one field from the query and another from the body.
    const passes: boolean[][] = [];
    for (const clause of clauses) {
      const passed = readings.map((call) => clause.test(call));
      passes.push(passed);
      if (passed.includes(true)) continue;
      finding.miss = failureOf(clause, readings[0] as Call);
      return;
    }
    finding.isAmbiguous ||= passes.some((passed) => passed.indexOf(true) >= usual.length);
    const fitting = readings.find((_, at) => passes.every((passed) => passed[at])) ?? (readings[0] as Call);
    finding.matches.push(JSON.stringify(pickValues(placeholders, fitting)).slice(1, -1));
  }
  for (const item of itemsWith(names)) {
    tryItem(item);
    if (finding.matches.length > MAX_MATCHES)
      return { matches: finding.matches.slice(0, -1), error: `over ${MAX_MATCHES} items of a batch match` };
  }
  return finding;
}

/** Any other error's text might quote the call. */
export const whyUnjudged = (error: unknown): string =>
  error instanceof RegexTimeout ? error.message : (error as Error).name;

export function judge({ part, source, questions }: Hearing): Findings {
  const readings = readingsOf(source);
  const findings = questions.map((question) => {
    try {
      return find(part, readings, question);
    } catch (error) {
      return { matches: [], error: whyUnjudged(error) };
    }
  });
  return { findings, lack: readings.lack };
}
