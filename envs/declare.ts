import { hash, randomBytes } from 'node:crypto';
import { type Env, type Live, type Setup, startingClock, startingRules } from '../api/env.ts';
import { DEFAULT_ENV, type EnvDocument, slug, type Upstream } from '../api/env-document.ts';
import { isObject, type Path, Refusal, sentence, suggestion } from '../lib/issues.ts';
import {
  type Changed,
  changeEnv,
  createEnv,
  type EnvChange,
  findEnv,
  readTriggers,
  unknownEnv,
} from '../store/envs/envs.ts';
import { saveTasks } from '../store/envs/tasks.ts';
import { checkTaskInEnv } from '../tasks/names.ts';
import { fillTask } from '../tasks/params.ts';
import type { RegisteredTrigger, TriggerConfig } from '../triggers/config.ts';
import { planOf } from '../triggers/engine/plan.ts';
import { meaningOf, meansTheSame } from '../triggers/notes.ts';
import { checkTriggers, mergeConfig, type Names, warningsAbout } from '../triggers/registration.ts';
import type { Trigger } from '../triggers/schema/trigger.ts';
import type { Admin } from './admin.ts';
import { announce, keysOf, registerEntries, removeEntries, withKeys } from './change.ts';
import { announceClock } from './clock.ts';
import { hasCopies, releaseUnused } from './copies.ts';
import { moveRollouts, prepareUpstreams } from './moving.ts';
import { namesIn, requireWithinTriggerLimit } from './registry.ts';
import { withReservation } from './removal.ts';
import { withResetLock } from './reset.ts';

export const blankEnv = (id: string): Env => ({
  id,
  ref: `${id}.${randomBytes(4).toString('hex')}`,
  version: 0,
  setup: { websites: {}, servers: {}, declared: {} },
  live: { config: { executors: {} }, concurrentFires: false, clock: null, rules: {}, generations: {}, nextKey: 1 },
});

/** The config file's env has its sites' main data, which a harness can load at the sites themselves. */
function newEnv(id: string): Env {
  const env = blankEnv(id);
  if (id !== DEFAULT_ENV) env.live.dataKey = env.ref.replace('.', '-');
  return env;
}

export function requireName(kind: string, name: string | undefined, known: object, path: Path): void {
  const names = Object.keys(known);
  if (name === undefined || names.includes(name)) return;
  const fix = suggestion(name, names) || `; add it under ${kind}s`;
  throw new Refusal(sentence(path, `names unknown ${kind} '${name}'${fix}`), { path });
}

/** A server that names a website is that site's /mcp endpoint. */
function serversOf({ websites = {}, servers = {} }: EnvDocument): Setup['servers'] {
  const resolved = Object.entries(servers).map(([name, { website, ...server }]) => {
    if (website === undefined) return [name, server];
    requireName('website', website, websites, ['servers', name, 'website']);
    const { url, controlToken, roleKey, allowShared, hidden, perRollout } = websites[website] as Upstream;
    return [
      name,
      {
        url: `${url.replace(/\/$/, '')}/mcp`,
        controlToken,
        roleKey,
        allowShared,
        perRollout,
        hidden: server.hidden ?? hidden,
        tools: server.tools,
      },
    ];
  });
  return Object.fromEntries(resolved);
}

function requireDistinctDomains({ websites = {} }: EnvDocument): void {
  const owners = new Map<string, string>();
  for (const [name, { domains = [] }] of Object.entries(websites)) {
    for (const [index, domain] of domains.entries()) {
      const path = ['websites', name, 'domains', index];
      const owner = owners.get(domain) ?? name;
      if (owner !== name) throw new Refusal(sentence(path, `is a name of '${owner}' already`), { path });
      owners.set(domain, name);
    }
  }
}

function setupOf(document: EnvDocument): Setup {
  const { websites = {}, roles, clock, permissions, record, open_svc, open, retain } = document;
  const { watch_roles, executor, executors } = document;
  return {
    websites,
    servers: serversOf(document),
    roles,
    clock,
    permissions,
    record,
    open_svc,
    open,
    retain,
    declared: { watch_roles, executor, executors },
  };
}

/** What the last document declared gives way to this one; what was registered through the API stays. */
function configFor({ setup: { declared }, live: { config } }: Env, document: EnvDocument): TriggerConfig {
  const replaced = { ...declared.executors, ...document.executors };
  const kept: TriggerConfig = {
    watch_roles: (declared.watch_roles ?? document.watch_roles) ? undefined : config.watch_roles,
    executor: (declared.executor ?? document.executor) ? undefined : config.executor,
    executors: Object.fromEntries(Object.entries(config.executors).filter(([name]) => !Object.hasOwn(replaced, name))),
  };
  const { triggers, watch_roles, executor, executors } = document;
  // A document that registers nothing leaves the first registration free to choose the watched roles.
  return triggers?.length || watch_roles || executor || executors ? mergeConfig(kept, document) : kept;
}

/** A trigger with no id must be recognised when the same document comes again, whatever has become of its notes. */
function idsByContent(registered: RegisteredTrigger[]): (trigger: object) => string {
  const contentOf = (trigger: object): string =>
    JSON.stringify(meaningOf({ actions: [], ...trigger, id: undefined }), sortedKeys);
  const known = new Map<string, string[]>();
  for (const { spec } of registered.filter(({ declared, spec }) => declared && /^trg_[\da-f]{12}$/.test(spec.id)))
    known.set(contentOf(spec), [...(known.get(contentOf(spec)) ?? []), spec.id]);
  return (trigger) =>
    known.get(contentOf(trigger))?.shift() ?? `trg_${hash('sha256', JSON.stringify(trigger)).slice(0, 12)}`;
}

const sortedKeys = (_: string, value: unknown): unknown =>
  isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** Checks a document's triggers against the env that it describes. It needs no service, so `validate` uses it too. */
export function checkDocument(
  document: EnvDocument,
  names: Names,
  env: Env = blankEnv(''),
  registered: RegisteredTrigger[] = [],
): { config: TriggerConfig; triggers: Trigger[] } {
  requireDistinctDomains(document);
  const config = configFor(env, document);
  const triggers = checkTriggers(document.triggers ?? [], config, names, idsByContent(registered));
  // A server that names a website has that site's state, under that site's name.
  const servers = Object.entries(document.servers ?? {}).flatMap(([name, { website }]) =>
    website ? [] : `mcp-${name}`,
  );
  const triggerIds = [...triggers, ...registered.filter(({ declared }) => !declared).map(({ spec }) => spec)].map(
    ({ id }) => id,
  );
  for (const [name, spec] of Object.entries(document.tasks ?? {})) {
    try {
      checkTaskInEnv(fillTask(spec), { names, servers, config, triggerIds });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(`task '${name}': ${error.message}`, { path: ['tasks', name, ...error.path] });
    }
  }
  return { config, triggers };
}

interface Declaration {
  document: EnvDocument;
  names: Names;
  setup: Setup;
  generations: Live['generations'];
}

function changeTo(env: Env, registered: RegisteredTrigger[], declaration: Declaration): EnvChange {
  const { document, names, setup, generations } = declaration;
  const { config, triggers } = checkDocument(document, names, env, registered);
  const wanted = new Map(triggers.map((spec) => [spec.id, spec]));
  const isUnchanged = (old: RegisteredTrigger): boolean =>
    old.declared &&
    meansTheSame(old.spec, wanted.get(old.spec.id)) &&
    meansTheSame(planOf(old, env.live.config), planOf(old, config));
  const staying = new Set(registered.filter((old) => (wanted.has(old.spec.id) ? isUnchanged(old) : !old.declared)));
  const stayingIds = new Set([...staying].map(({ spec }) => spec.id));
  const fresh = triggers.filter(({ id }) => !stayingIds.has(id)).map((spec) => ({ spec, declared: true }));
  requireWithinTriggerLimit(staying.size + fresh.length);

  const restartsClock = !meansTheSame(setup.clock, env.setup.clock);
  const clock = restartsClock ? startingClock(setup) : env.live.clock;
  const rules = meansTheSame(setup.permissions, env.setup.permissions) ? env.live.rules : startingRules(setup);
  const { live, add } = withKeys({ ...env.live, config, clock, rules, generations }, fresh);
  const remove = keysOf(registered.filter((old) => !staying.has(old)));
  const entries = [
    ...removeEntries(remove),
    ...(restartsClock ? [{ type: 'clock', clock, restart: true } as const] : []),
    ...registerEntries(add, live),
  ];
  const withNewNotes = [...staying]
    .map((old) => ({ ...old, spec: wanted.get(old.spec.id) ?? old.spec, was: old.spec }))
    .filter(({ spec, was }) => JSON.stringify(spec) !== JSON.stringify(was));
  // A reset that is under way starts every trigger that it finds when it ends.
  return { setup, live, add: [...add, ...withNewNotes], remove, entries: live.resetting ? [] : entries };
}

/** Whatever comes of `change`, the env keeps only the copies that its setup names. */
const changingCopies = <T>(admin: Admin, { id, ref }: Env, change: (env: Env) => Promise<T>): Promise<T> =>
  withResetLock(admin, ref, async (env) => {
    if (!env) throw unknownEnv(id);
    return change(env).finally(() => releaseUnused(admin, ref));
  });

export interface Declared {
  env: Env;
  created: boolean;
  warnings: string[];
}

/** Edited triggers are replaced and armed again, deleted ones go, and unchanged ones keep their state. */
export async function declareEnv(admin: Admin, id: string, document: EnvDocument): Promise<Declared> {
  const { db } = admin;
  const invalid = slug.safeParse(id).error?.issues[0];
  if (invalid) throw new Refusal(`an env's id ${invalid.message}`);
  const existing = await findEnv(db, id);
  if (existing?.setup.rollout) throw new Refusal(`'${id}' is a rollout; change its parent instead`, { status: 409 });
  const before = existing ?? newEnv(id);
  const wanted = setupOf(document);
  const { tasks = {}, folder } = document;
  const store = async (current: Env): Promise<(Changed & { names: Names }) | undefined> => {
    const { setup, generations } = await prepareUpstreams(admin, current, wanted);
    const names = await namesIn(admin, { ...current, setup }, document.triggers ?? []);
    const declaration = { document, names, setup, generations };
    const stored = existing
      ? await changeEnv(db, existing, async (env, tx) => {
          const change = changeTo(env, await readTriggers(tx, env.ref), declaration);
          await moveRollouts(tx, env, setup);
          await saveTasks(tx, env.ref, tasks, folder);
          return change;
        })
      : await saveTasks(db, before.ref, tasks, folder).then(() =>
          createEnv(db, before, changeTo(before, [], declaration)),
        );
    return stored && { ...stored, names };
  };
  const changed = !existing
    ? await withReservation(admin, { ...before, setup: wanted }, () => store(before))
    : await (hasCopies(wanted) || hasCopies(existing.setup) ? changingCopies(admin, existing, store) : store(existing));
  // Someone else has just created it.
  if (!changed) return declareEnv(admin, id, document);
  const { env, names } = changed;
  await ((before.live.clock ?? env.live.clock) ? announceClock : announce)(admin, changed);
  const specs = (await readTriggers(db, env.ref)).map(({ spec }) => spec);
  return {
    env,
    created: !existing,
    warnings: warningsAbout(specs, specs, names),
  };
}
