import { pythonEquals, unspelt } from '../../lib/python.ts';
import { readsAs } from '../coercion.ts';
import { predicateLabel } from '../labels.ts';
import { type PathSteps, parseWhereKey, readPath } from '../paths.ts';
import { compilePredicate, type Predicate } from '../predicates.ts';
import type { CallPattern } from '../schema/when.ts';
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
): Clause {
  const test = compilePredicate(predicate, equals);
  return {
    name,
    stage,
    wanted: predicateLabel(predicate),
    test: (call) => test(read(call)),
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

const successClause = (isTool: boolean): Clause => ({
  name: isTool ? 'result' : 'status',
  stage: 'status',
  wanted: isTool ? 'no error' : 'below 400',
  test: succeeded,
  got: (call) => (isTool ? 'an error' : String(site(call).status)),
  hint: () => (isTool ? undefined : "A status of 400 or more matches only a trigger that has a 'status' predicate."),
});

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
    return { ...judged(`where.${key}`, part, predicate, (call) => readPath(call[part], steps), kindOf, equals), steps };
  });

/** In the order in which they can be judged. */
export function clausesOf(pattern: CallPattern, watchedRoles: string[]): Clause[] {
  const { tool, app, method, op, path, status, roles = watchedRoles } = pattern;
  const clauses = [
    tool !== undefined && exact('tool', tool, (call) => (call as ToolCall).tool),
    app !== undefined && exact('app', app, (call) => site(call).app),
    op !== undefined && exact('op', op, (call) => site(call).op),
    path && judged('path', 'target', path, (call) => site(call).path, String),
    method !== undefined && methodClause(method),
    roleClause(roles),
    status
      ? judged('status', 'status', status, (call) => site(call).status, String)
      : successClause(tool !== undefined),
    ...whereClauses(pattern),
  ];
  return clauses.filter((clause) => typeof clause === 'object');
}
