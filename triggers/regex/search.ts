import { createContext, Script } from 'node:vm';
import { RE2JS } from 're2js';
import { translate } from './translate.ts';

export const MAX_PATTERN_LENGTH = 10_000;
/** What the backtracking engine may spend on one search, plus a little for each character. */
const BACKTRACKING_BUDGET_MS = 25;
const CHARACTERS_PER_MS = 100_000;
/** Pattern length times text length that the linear engine gets through in about a tenth of a second. */
const LINEAR_BUDGET = 20_000_000;
const SHORT_TEXT = 256;

export class RegexTimeout extends Error {}

export interface Search {
  /** Throws RegexTimeout rather than stall. */
  test(text: string): boolean;
  literals: string[];
}

// `vm` is the one way to interrupt a running RegExp.
const sandbox = createContext({ regex: /(?:)/, text: '' });
const runSearch = new Script('regex.test(text)');
const runFindAll = new Script('[...text.matchAll(regex)]');
/** Such a search runs on a thread of its own, unless its text is short. */
const FIND_ALL_CHARACTERS_PER_MS = 1000;

function runWithin<T>(script: Script, regex: RegExp, text: string, charactersPerMs: number): T | undefined {
  Object.assign(sandbox, { regex, text });
  try {
    return script.runInContext(sandbox, {
      timeout: BACKTRACKING_BUDGET_MS + Math.floor(text.length / charactersPerMs),
    });
  } catch {
    return undefined;
  } finally {
    sandbox.text = '';
  }
}

const searchWithin = (regex: RegExp, text: string): boolean | undefined =>
  runWithin(runSearch, regex, text, CHARACTERS_PER_MS);

const outOfTime = (pattern: string, { length }: string): RegexTimeout =>
  new RegexTimeout(`the regex ${pattern} ran out of time on ${length} characters`);

/** Python's `re.finditer`, with the backtracking engine and its time limit. */
export function findAll(pattern: string, text: string): RegExpExecArray[] {
  const { native } = translate(pattern);
  const regex = new RegExp(native, `${native.flags}g`);
  const find = (): RegExpExecArray[] | undefined => runWithin(runFindAll, regex, text, FIND_ALL_CHARACTERS_PER_MS);
  const found = find() ?? find();
  if (!found) throw outOfTime(pattern, text);
  return found;
}

/**
 * Python's `re.search`. The backtracking engine is quick on nearly everything, so it goes first, under a time limit.
 * A pattern that once overran goes to the linear engine from then on.
 */
export function compileSearch(pattern: string): Search {
  if (pattern.length > MAX_PATTERN_LENGTH)
    throw new Error(`invalid regex: longer than ${MAX_PATTERN_LENGTH} characters`);
  let translation: ReturnType<typeof translate>;
  try {
    translation = translate(pattern);
  } catch (error) {
    throw new Error(`invalid regex: ${(error as Error).message.split(': ').at(-1)}`);
  }
  const { native, linear, literals, choices } = translation;
  let linearEngine: RE2JS | undefined;

  function test(text: string): boolean {
    if (!literals.every((literal) => text.includes(literal))) return false;
    if (choices <= 1 && text.length <= SHORT_TEXT) return native.test(text);
    const linearFits = linear !== undefined && pattern.length * text.length <= LINEAR_BUDGET;
    if (!(linearEngine && linearFits)) {
      // A second try, since the limit is wall time and the first may only have lacked a processor.
      const found = searchWithin(native, text) ?? (linearFits ? undefined : searchWithin(native, text));
      if (found !== undefined) return found;
      if (!linearFits) throw outOfTime(pattern, text);
      linearEngine = RE2JS.compile(linear);
    }
    return linearEngine.test(text);
  }
  return { test, literals };
}
