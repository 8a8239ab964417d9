import { hash, randomBytes } from 'node:crypto';
import { changeEnv, createEnv, type EnvChange, findEnv, listEnvs, readTriggers } from '../../store/envs/envs.ts';
import { planOf } from '../../triggers/engine/plan.ts';
import {
  type Env,
  type Live,
  type RegisteredTrigger,
  type Setup,
  startingClock,
  startingRules,
  type TriggerConfig,
} from '../../triggers/env.ts';
import { Refusal } from '../../triggers/issues.ts';
import { checkTriggers, mergeConfig, type Names, sameSpec, warningsAbout } from '../../triggers/registration.ts';
import { type EnvDocument, slug, type Upstream } from '../../triggers/schema/env.ts';
import type { Trigger } from '../../triggers/schema/trigger.ts';
import type { Admin } from '../context.ts';
import { announce, keysOf, registerEntries, removeEntries, withKeys } from './change.ts';
import { announceClock } from './clock.ts';
import { namesIn, requireRoom } from './registry.ts';
import { backendsOf, distinctBackends, keepsRollouts, readState, sameAddress } from './upstreams.ts';

export const blankEnv = (id: string): Env => ({
  id,
  ref: `${id}.${randomBytes(4).toString('hex')}`,
  version: 0,
  setup: { websites: {}, servers: {}, declared: {} },
  live: { config: { executors: {} }, concurrentFires: false, clock: null, rules: {}, generations: {}, nextKey: 1 },
});

function setupOf(document: EnvDocument): Setup {
  const { websites = {}, servers = {}, roles, clock, permissions, record, open_svc } = document;
  const { watch_roles, executor, executors } = document;
  return {
    websites,
    servers,
    roles,
    clock,
    permissions,
    record,
    open_svc,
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

/** A trigger with no id must be recognised when the same document comes again. */
const idFromContent = (trigger: object): string => `trg_${hash('sha256', JSON.stringify(trigger)).slice(0, 12)}`;

/** Checks a document's triggers against the env that it describes. It needs no service, so `validate` uses it too. */
export function checkDocument(
  document: EnvDocument,
  names: Names,
  env: Env = blankEnv(''),
): { config: TriggerConfig; triggers: Trigger[] } {
  const config = configFor(env, document);
  return { config, triggers: checkTriggers(document.triggers ?? [], config, names, idFromContent) };
}

interface Declaration {
  document: EnvDocument;
  names: Names;
  generations: Live['generations'];
}

function changeTo(env: Env, registered: RegisteredTrigger[], { document, names, generations }: Declaration): EnvChange {
  const setup = setupOf(document);
  const { config, triggers } = checkDocument(document, names, env);
  const wanted = new Map(triggers.map((spec) => [spec.id, spec]));
  const isUnchanged = (old: RegisteredTrigger): boolean =>
    old.declared &&
    sameSpec(old.spec, wanted.get(old.spec.id)) &&
    sameSpec(planOf(old, env.live.config), planOf(old, config));
  const staying = new Set(registered.filter((old) => (wanted.has(old.spec.id) ? isUnchanged(old) : !old.declared)));
  const stayingIds = new Set([...staying].map(({ spec }) => spec.id));
  const fresh = triggers.filter(({ id }) => !stayingIds.has(id)).map((spec) => ({ spec, declared: true }));
  requireRoom(staying.size + fresh.length);

  const restartsClock = !sameSpec(setup.clock, env.setup.clock);
  const clock = restartsClock ? startingClock(setup) : env.live.clock;
  const rules = sameSpec(setup.permissions, env.setup.permissions) ? env.live.rules : startingRules(setup);
  const { live, add } = withKeys({ ...env.live, config, clock, rules, generations }, fresh);
  const remove = keysOf(registered.filter((old) => !staying.has(old)));
  const entries = [
    ...removeEntries(remove),
    ...(restartsClock ? [{ type: 'clock', clock, restart: true } as const] : []),
    ...registerEntries(add, live),
  ];
  // A reset that is under way starts every trigger that it finds when it ends.
  return { setup, live, add, remove, entries: live.resetting ? [] : entries };
}

/** An upstream that the env had already keeps its generation, or a restart would hide that it lost its data. */
async function generationsFor(admin: Admin, env: Env, before: Env): Promise<Live['generations']> {
  const reads = distinctBackends(env).map(async (backend) => {
    const { name, upstream } = backend;
    const stays = backendsOf(before).some((old) => old.name === name && sameAddress(old.upstream, upstream));
    if (stays && before.live.generations[name]) return [name, before.live.generations[name]];
    if (!keepsRollouts(await admin.world.card(upstream, true))) return [name, undefined];
    return [name, (await readState(admin, env, backend)).generation];
  });
  const results = await Promise.allSettled(reads);
  return Object.fromEntries(results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : [])));
}

/** Rollouts follow their parent's upstreams to a new address or token. */
async function moveRollouts(admin: Admin, before: Env, after: Env): Promise<void> {
  const follow = (kind: 'websites' | 'servers', { setup }: Env): Record<string, Upstream> =>
    Object.fromEntries(
      Object.entries(setup[kind]).map(([name, own]) => [
        name,
        (sameSpec(own, before.setup[kind][name]) && after.setup[kind][name]) || own,
      ]),
    );
  if (sameSpec(backendsOf(before), backendsOf(after))) return;
  for (const rollout of await listEnvs(admin.db, before.ref)) {
    const moved = await changeEnv(admin.db, rollout, (env) => ({
      setup: { ...env.setup, websites: follow('websites', env), servers: follow('servers', env) },
    }));
    await announce(admin, moved);
  }
}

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
  const before = existing ?? blankEnv(id);
  const described = { ...before, setup: setupOf(document) };
  const [names, generations] = await Promise.all([
    namesIn(admin, described, document.triggers ?? []),
    generationsFor(admin, described, before),
  ]);
  const declaration = { document, names, generations };

  const changed = existing
    ? await changeEnv(db, existing, async (env, tx) => changeTo(env, await readTriggers(tx, env.ref), declaration))
    : await createEnv(db, before, changeTo(before, [], declaration));
  // Someone else has just created it.
  if (!changed) return declareEnv(admin, id, document);
  const { env } = changed;
  await ((before.live.clock ?? env.live.clock) ? announceClock : announce)(admin, changed);
  if (existing) await moveRollouts(admin, before, env);
  const specs = (await readTriggers(db, env.ref)).map(({ spec }) => spec);
  return {
    env,
    created: !existing,
    warnings: warningsAbout(specs, specs, names),
  };
}
