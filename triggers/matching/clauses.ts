import { own } from '../../lib/issues.ts';
import { pythonEquals, unspelt } from '../../lib/python.ts';
import { readsAs } from '../coercion.ts';
import { predicateLabel } from '../labels.ts';
import { holdsAt, type PathSteps, parseWhereKey, readPath } from '../paths.ts';
import { compilePredicate, type Predicate, type Test } from '../predicates.ts';
import { ANY_TOOL, type CallPattern } from '../schema/when.ts';
import { type Call, succeeded, type ToolCall, type WebsiteCall } from './calls.ts';

/** What a clause needs to know of a call. One that fails at `target` was about something else. */
export type Stage = 'target' | 'caller' | 'status' | 'args' | 'result';

/** One condition of a pattern, which can say why a call failed it. */
export interface Clause {
  name: string;
  stage: Stage;
  wanted: string;
  /** Where in the args or the result it looks. */
  steps?: PathSteps;
  test(call: Call): boolean;
  /** Never a value from a query, a body or a result: only its kind. */
  got(call: Call): string;
  hint?(call: Call): string | undefined;
}

const site = (call: Call): WebsiteCall => call as WebsiteCall;

function kindOf(value: unknown): string {
  if (value === null || value === undefined) return 'nothing';
  if (value === '') return 'an empty string';
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : 'a list';
  const type = typeof unspelt(value);
  return type === 'object' ? 'an object' : `a ${type}`;
}

function typeHint({ equals }: Predicate, value: unknown): string | undefined {
  const [wanted, got] = [equals, value].map(kindOf);
  if (equals === undefined || value === null || wanted === got) return undefined;
  const sameText = pythonEquals(String(equals), String(value));
  return `It wanted ${wanted} and got ${got}${sameText ? ' that reads the same' : ''}: "1" does not equal 1.`;
}

const exact = (name: string, wanted: string, read: (call: Call) => string | undefined): Clause => ({
  name,
  stage: 'target',
  wanted,
  test: (call) => read(call) === wanted,
  got: (call) => read(call) ?? 'nothing',
});

function judged(
  name: string,
  stage: Stage,
  predicate: Predicate,
  read: (call: Call) => unknown,
  show = kindOf,
  equals = pythonEquals,
  holds = (call: Call, test: Test): boolean => test(read(call)),
): Clause {
  const test = compilePredicate(predicate, equals);
  return {
    name,
    stage,
    wanted: predicateLabel(predicate),
    test: (call) => holds(call, test),
    got: (call) => show(read(call)),
    hint: (call) => typeHint(predicate, read(call)),
  };
}

const roleClause = (roles: string[]): Clause => ({
  name: 'role',
  stage: 'caller',
  wanted: roles.join(' or '),
  test: (call) => roles.includes(call.role),
  got: (call) => call.role,
  hint: ({ role }) =>
    role === 'default'
      ? "A browser, or any caller without an AgentEnv-Role header, counts as 'default'. Add it to roles or watch_roles."
      : undefined,
});

const anyToolClause: Clause = {
  name: 'tool',
  stage: 'target',
  wanted: 'any tool',
  test: ({ source }) => source === 'tool',
  got: () => 'a request',
};

const errorClause = (wantsError: boolean): Clause => ({
  name: 'result',
  stage: 'status',
  wanted: wantsError ? 'an error' : 'no error',
  test: (call) => succeeded(call) !== wantsError,
  got: (call) => (succeeded(call) ? 'no error' : 'an error'),
  hint: () => (wantsError ? undefined : "A call that fails matches only a trigger that has 'is_error'."),
});

const successClause: Clause = {
  name: 'status',
  stage: 'status',
  wanted: 'below 400',
  test: succeeded,
  got: (call) => String(site(call).status),
  hint: () => "A status of 400 or more matches only a trigger that has a 'status' predicate.",
};

/** A redirect to a login page, or a HEAD, must not use up a rewrite that it cannot show. */
const contentClause: Clause = {
  ...successClause,
  wanted: 'a 2xx with content',
  test: (call) => /^20[0-3]$/.test(String(site(call).status)),
  hint: () => "A trigger with a rewrite matches other answers only if it has a 'status' predicate.",
};

const showsContentClause = (method: string | undefined): Clause => ({
  name: 'method',
  stage: 'caller',
  wanted: 'one whose answer has content to rewrite',
  test: (call) => site(call).method === method || !['HEAD', 'OPTIONS'].includes(site(call).method),
  got: (call) => site(call).method,
});

const headerClause = ([name, predicate]: [string, Predicate]): Clause =>
  judged(
    `headers.${name}`,
    'caller',
    predicate,
    (call) => own(site(call).headers, name.toLowerCase()),
    kindOf,
    readsAs,
  );

/** A site runs its GET handler for HEAD, and may let a POST ask for another method. */
const methodClause = (method: string): Clause => ({
  name: 'method',
  stage: 'caller',
  wanted: method,
  test: (call) =>
    [site(call).method, site(call).standsFor].includes(method) || (method === 'GET' && site(call).method === 'HEAD'),
  got: (call) => site(call).method,
});

export const whereClauses = ({ app, where = {} }: CallPattern): Clause[] =>
  Object.entries(where).map(([key, predicate]) => {
    const { part, steps } = parseWhereKey(key);
    const equals = app !== undefined && part === 'args' ? readsAs : pythonEquals;
    const read = (call: Call): unknown => readPath(call[part], steps);
    const holds = (call: Call, test: Test): boolean => holdsAt(call[part], steps, test);
    return { ...judged(`where.${key}`, part, predicate, read, kindOf, equals, holds), steps };
  });

function answerClause({ tool, is_error = false, status }: CallPattern, rewrites: boolean): Clause | undefined {
  if (tool !== undefined) return is_error === 'any' ? undefined : errorClause(is_error);
  if (status) return judged('status', 'status', status, (call) => site(call).status, String);
  return rewrites ? contentClause : successClause;
}

/** In the order in which they can be judged. */
export function clausesOf(pattern: CallPattern, watchedRoles: string[], rewrites = false): Clause[] {
  const { tool, app, method, op, path, headers = {}, roles = watchedRoles } = pattern;
  const clauses = [
    tool === ANY_TOOL ? anyToolClause : tool !== undefined && exact('tool', tool, (call) => (call as ToolCall).tool),
    app !== undefined && exact('app', app, (call) => site(call).app),
    op !== undefined && exact('op', op, (call) => site(call).op),
    path && judged('path', 'target', path, (call) => site(call).path, String),
    method !== undefined && methodClause(method),
    app !== undefined && rewrites && showsContentClause(method),
    roleClause(roles),
    ...Object.entries(headers).map(headerClause),
    answerClause(pattern, rewrites),
    ...whereClauses(pattern),
  ];
  return clauses.filter((clause) => typeof clause === 'object');
}
