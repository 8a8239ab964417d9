import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { z } from 'zod';
import { isObject, type Path, parseOrRefuse, Refusal, sentence, suggestion } from '../lib/issues.ts';
import { pythonRepr } from '../lib/python.ts';
import { executorOf, type TriggerConfig } from './config.ts';
import { meansTheSame } from './notes.ts';
import { parseWhereKey } from './paths.ts';
import type { Action } from './schema/actions.ts';
import { type Check, type CheckStep, sitesCheckedBy } from './schema/checks.ts';
import { DEFAULT_ROLE, formPageOf, type SiteRequest } from './schema/fields.ts';
import { rewriteTemplates } from './schema/rewrite.ts';
import {
  actsBeforeCall,
  DEFAULT_TIMEOUT_SECONDS,
  type Executor,
  type Registration,
  type Trigger,
} from './schema/trigger.ts';
import { ANY_TOOL, type CallPattern, callPatternOf, isCallWhen, ONLY_ON_CALLS } from './schema/when.ts';
import { findingsAboutSites, type SiteFacts } from './site-rules.ts';
import { type Placeholder, placeholdersIn } from './templates.ts';
import { DAYS } from './time/hours.ts';

/** What a trigger may name. A list is absent while it is not known, and then any name passes. */
export interface Names {
  websites: string[];
  tools?: string[];
  hiddenTools?: string[];
  operations?: Record<string, string[] | undefined>;
  sites?: Record<string, SiteFacts>;
}

type Fail = (path: Path, message: string) => never;

const aboutTrigger = (id: unknown, index: number, path: Path, message: string): Refusal =>
  new Refusal(
    `${typeof id === 'string' ? `trigger ${pythonRepr(id)}` : `triggers[${index}]`}: ${path.length > 0 ? sentence(path, message) : message}`,
    {
      path: ['triggers', index, ...path],
    },
  );

/** Parses a document that has `triggers`, naming the trigger in any message about one. */
export function parseWithTriggers<T>(schema: z.ZodType<T>, input: unknown, maxDepth?: number): T {
  try {
    return parseOrRefuse(schema, input, maxDepth);
  } catch (error) {
    if (!(error instanceof Refusal) || !isObject(input)) throw error;
    const [list, index, ...path] = error.path;
    if (list !== 'triggers' || typeof index !== 'number') throw error;
    throw aboutTrigger((input.triggers as { id?: unknown }[])[index]?.id, index, path, error.reason);
  }
}

export const randomTriggerId = (): string => `trg_${randomBytes(6).toString('hex')}`;

/** Two spellings of one executor are equal once their defaults are filled in. */
const spelledOut = ({ a2a_url, role, timeout_seconds = DEFAULT_TIMEOUT_SECONDS, hours }: Executor): unknown => [
  a2a_url.replace(/\/+$/, ''),
  role,
  timeout_seconds,
  hours && [hours.start, hours.end, hours.time_zone ?? hours.utc_offset ?? '+00:00', new Set(hours.days ?? DAYS)],
];

/** Adds a registration's roles and executors to those in force, which it may repeat but not change. */
export function mergeConfig(current: TriggerConfig, given: Omit<Registration, 'triggers'>): TriggerConfig {
  const keep = <T>(
    path: Path,
    old: T | undefined,
    wanted: T | undefined,
    meaning: (value: T) => unknown,
  ): T | undefined => {
    if (old === undefined || wanted === undefined || isDeepStrictEqual(meaning(old), meaning(wanted)))
      return old ?? wanted;
    throw new Refusal(sentence(path, 'conflicts with the already-registered one; clear the triggers first'), { path });
  };
  const named = Object.entries(given.executors ?? {}).map(([name, executor]) => [
    name,
    keep(['executors', name], executorOf(current, name), executor, spelledOut),
  ]);
  const config: TriggerConfig = {
    watch_roles: keep(
      ['watch_roles'],
      current.watch_roles,
      given.watch_roles && [...new Set(given.watch_roles)].sort(),
      (roles) => roles,
    ),
    executor: keep(['executor'], current.executor, given.executor, spelledOut),
    executors: { ...current.executors, ...Object.fromEntries(named) },
  };
  config.watch_roles ??= [DEFAULT_ROLE];
  for (const name of [undefined, ...Object.keys(config.executors)]) {
    const role = executorOf(config, name)?.role;
    const path = name === undefined ? ['executor', 'role'] : ['executors', name, 'role'];
    if (role !== undefined && config.watch_roles.includes(role)) {
      throw new Refusal(sentence(path, 'must not be in watch_roles, or its own calls would provoke triggers'), {
        path,
      });
    }
  }
  return config;
}

/** Checks each trigger against the env that it is for, and gives it its id. */
export function checkTriggers(
  submitted: Registration['triggers'],
  config: TriggerConfig,
  names: Names,
  idFor: (trigger: object) => string = randomTriggerId,
): Trigger[] {
  const seen = new Set<string>();
  return submitted.map((given, index) => {
    const trigger: Trigger = { ...given, id: given.id ?? idFor(given), actions: given.actions ?? [] };
    const fail: Fail = (path, message) => {
      throw aboutTrigger(trigger.id, index, path, message);
    };
    if (seen.has(trigger.id)) fail(['id'], 'duplicate id in this registration');
    seen.add(trigger.id);
    checkWhen(trigger, names, fail);
    checkIntercept(trigger, fail);
    checkRewrite(trigger, fail);
    for (const [position, action] of trigger.actions.entries()) {
      checkAction(trigger, action, config, names, (path, message) => fail(['actions', position, ...path], message));
    }
    for (const { path, message, isWarning } of findingsAboutSites(trigger, names.sites))
      if (!isWarning) fail(path, message);
    return trigger;
  });
}

/** The triggers that are new. One that is registered already must be the same again. */
export function onlyNew(triggers: Trigger[], registered: Trigger[]): Trigger[] {
  const byId = new Map(registered.map((trigger) => [trigger.id, trigger]));
  return triggers.filter((trigger, index) => {
    const old = byId.get(trigger.id);
    if (old && !meansTheSame(old, trigger))
      throw aboutTrigger(trigger.id, index, [], 'already registered with a different spec; remove it first');
    return !old;
  });
}

/** Triggers that are valid, and would silently not fire or act as nobody. `all` is every trigger of the env, these included. */
export function warningsAbout(triggers: Trigger[], all: Trigger[], { websites, sites }: Names): string[] {
  const ids = all.map(({ id }) => id);
  const known = new Set(ids);
  const missesWrites = websites.length > 0 && !all.some(({ when }) => callPatternOf(when)?.app);
  const aboutSites = triggers.flatMap((trigger, index) =>
    findingsAboutSites(trigger, sites).map(
      ({ path, message }) => aboutTrigger(trigger.id, index, path, message).message,
    ),
  );
  const aboutFiring = triggers.flatMap(({ id, when }) => {
    const about = `trigger ${pythonRepr(id)}`;
    if (when.type === 'state' && missesWrites && sitesCheckedBy(when.check).length === 0)
      return `${about}: website writes re-check a check by tool only once the env has a website trigger`;
    if (when.after === undefined || known.has(when.after)) return [];
    return `${about}: when.after names ${pythonRepr(when.after)}, which is not registered, so it cannot fire yet${suggestion(when.after, ids.slice(0, 1000))}`;
  });
  return [...aboutFiring, ...aboutSites];
}

const requestTemplates = (request: SiteRequest): unknown[] => {
  const { path, query, body, headers, form } = request;
  return [path, query, body, headers, form, formPageOf(request)?.path];
};

const stepTemplates = ({ args, http }: CheckStep): unknown[] => [args, http && requestTemplates(http)];

function ownTemplates(action: Action): unknown[] {
  if (action.type === 'notify') return [action.text];
  if (action.type === 'http') return requestTemplates(action);
  return action.type === 'tool' ? [action.args] : [];
}

const verifyOf = (action: Action): Check | undefined => (action.type === 'notify' ? undefined : action.verify);

const templatesOf = (action: Action): unknown[] => [
  ownTemplates(action),
  [action.if, verifyOf(action)].map((check) => check?.steps.map(stepTemplates)),
];

/** The parts of the provoking call that a trigger's actions and rewrite use. */
export const callPlaceholders = (trigger: Trigger): Placeholder[] =>
  placeholdersIn([trigger.actions.map(templatesOf), rewriteTemplates(trigger.rewrite)]).filter(
    (placeholder) => placeholder.source,
  );

function checkName(kind: 'tool' | 'website', name: string | undefined, names: Names, path: Path, fail: Fail): void {
  const known = kind === 'tool' ? names.tools : names.websites;
  if (name === undefined || !known || known.includes(name)) return;
  const list = kind === 'website' ? ` (websites: ${pythonRepr(known.toSorted())})` : '';
  fail(path, `names unknown ${kind} ${pythonRepr(name)}${list}${suggestion(name, known)}`);
}

function checkSteps(trigger: Trigger, check: Check | undefined, names: Names, path: Path, fail: Fail): void {
  const bound: string[] = [];
  for (const [index, step] of check?.steps.entries() ?? []) {
    checkName('tool', step.tool, names, [...path, 'steps', index, 'tool'], fail);
    checkName('website', step.http?.app, names, [...path, 'steps', index, 'http', 'app'], fail);
    checkUse(trigger, stepTemplates(step), bound, path, fail);
    if (step.bind !== undefined) bound.push(step.bind);
  }
}

/** Why a trigger with this pattern cannot use a result, if it cannot. */
function lacksResult(trigger: Trigger, pattern: CallPattern): string | undefined {
  if (actsBeforeCall(trigger)) return "'before_call' and 'intercept' act before there is a result or a status";
  if (pattern.app === undefined || pattern.capture) return undefined;
  return "a website request carries args, not a result, unless 'capture' is 'json'";
}

function checkUse(trigger: Trigger, templates: unknown, bound: string[], path: Path, fail: Fail): void {
  const { when } = trigger;
  for (const { name, source, isEscaped } of placeholdersIn(templates)) {
    if (!source && !isEscaped && !bound.includes(name))
      fail(
        path,
        `\${${name}} has no value here: no earlier step of a check binds it, and variables are not filled in within triggers. For that text itself, write $\${${name}}`,
      );
    if (!source) continue;
    if (!isCallWhen(when))
      fail(
        path,
        `\${${name}} has no value here: only action triggers carry args and a result, and website triggers args`,
      );
    const lack = source.part === 'result' && lacksResult(trigger, when);
    if (lack) fail(path, `\${${name}}: ${lack}`);
  }
}

function checkWhen(trigger: Trigger, names: Names, fail: Fail): void {
  const { when } = trigger;
  for (const key of ['barrier', 'intercept', 'rewrite'] as const)
    if (trigger[key] && !isCallWhen(when)) fail([key], ONLY_ON_CALLS);
  if (when.after === trigger.id) fail(['when', 'after'], 'names the trigger itself, so it could never fire');
  if (when.type === 'state') checkSteps(trigger, when.check, names, ['when', 'check'], fail);
  const pattern = callPatternOf(when);
  if (!pattern) return;
  const at = when.type === 'time' ? ['when', 'unless'] : ['when'];
  if (pattern.tool !== ANY_TOOL) checkName('tool', pattern.tool, names, [...at, 'tool'], fail);
  if (names.hiddenTools?.includes(pattern.tool as string))
    fail([...at, 'tool'], `names ${pythonRepr(pattern.tool)}, whose server is hidden, so no call could ever match`);
  checkName('website', pattern.app, names, [...at, 'app'], fail);
  const operations = names.operations?.[String(pattern.app)];
  if (pattern.op !== undefined && operations && !operations.includes(pattern.op)) {
    fail(
      [...at, 'op'],
      `names unknown op ${pythonRepr(pattern.op)} (the site's card has ${pythonRepr(operations)})${suggestion(pattern.op, operations)}`,
    );
  }
  const lack = lacksResult(trigger, pattern);
  const resultKey = Object.keys(pattern.where ?? {}).find((key) => parseWhereKey(key).part === 'result');
  if (lack && resultKey) fail([...at, 'where', resultKey], lack);
  const unusable = (['status', 'capture', 'is_error'] as const).find((key) => pattern[key] !== undefined);
  if (lack && unusable && actsBeforeCall(trigger)) fail([...at, unusable], lack);
}

function checkIntercept({ intercept, when }: Trigger, fail: Fail): void {
  if (!intercept) return;
  const foreign = when.type === 'website' ? (['error'] as const) : (['status', 'body', 'headers'] as const);
  const misplaced = foreign.find((key) => intercept[key] !== undefined);
  if (misplaced)
    fail(
      ['intercept', misplaced],
      `is only valid on ${when.type === 'website' ? "action triggers; use 'status'" : "website triggers; use 'error'"}`,
    );
  const answers = intercept.status !== undefined || intercept.error !== undefined;
  if (!answers && (intercept.body !== undefined || intercept.headers))
    fail(['intercept'], "'body' and 'headers' need a 'status'");
  if (answers && intercept.drop) fail(['intercept'], "cannot both answer and 'drop' the response");
  if (!answers && !intercept.drop && intercept.latency_ms === undefined)
    fail(['intercept'], "needs one of 'status', 'error', 'latency_ms' and 'drop'");
}

function checkRewrite(trigger: Trigger, fail: Fail): void {
  const { rewrite, intercept } = trigger;
  checkUse(trigger, rewriteTemplates(rewrite), [], ['rewrite'], fail);
  if (rewrite && (intercept?.status ?? intercept?.error ?? intercept?.drop))
    fail(['rewrite'], "changes the real answer, so it cannot go with an 'intercept' that answers or drops");
}

function checkAction(trigger: Trigger, action: Action, config: TriggerConfig, names: Names, fail: Fail): void {
  checkUse(trigger, ownTemplates(action), [], [], fail);
  if (action.type === 'tool') checkName('tool', action.tool, names, ['tool'], fail);
  if (action.type === 'http') checkName('website', action.app, names, ['app'], fail);
  checkSteps(trigger, action.if, names, ['if'], fail);
  checkSteps(trigger, verifyOf(action), names, ['verify'], fail);
  if (action.delay && trigger.barrier) fail(['delay'], "a delayed action can't run under a barrier");
  if (action.type !== 'nl') return;

  const executor = executorOf(config, action.executor);
  if (!executor && action.executor === undefined) fail([], 'nl actions require an executor');
  if (!executor)
    fail(
      [],
      `executor ${pythonRepr(action.executor)} is not a registered executor name${suggestion(String(action.executor), Object.keys(config.executors))}`,
    );
  if (executor.hours && trigger.barrier) fail([], "an executor with working hours can't run under a barrier");
  if (trigger.when.type !== 'time' && trigger.when.roles?.includes(executor.role)) {
    fail(
      [],
      `when.roles names ${pythonRepr(executor.role)}, whom this action instructs, so its calls would provoke it again`,
    );
  }
}
