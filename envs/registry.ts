import { extensionParams, WEBSITE_EXTENSION } from '../api/card.ts';
import type { Env } from '../api/env.ts';
import { Refusal } from '../lib/issues.ts';
import { readTriggers } from '../store/envs/envs.ts';
import { checkTriggers, mergeConfig, type Names, onlyNew, warningsAbout } from '../triggers/registration.ts';
import { MAX_TRIGGERS, type Registration } from '../triggers/schema/trigger.ts';
import { callPatternOf } from '../triggers/schema/when.ts';
import type { Admin } from './admin.ts';
import { change, keysOf, registerEntries, removeEntries, withKeys } from './change.ts';
import { hiddenTools } from './hidden.ts';
import { OWN_TOOL_NAMES } from './own-tools.ts';

/** Asks the env's upstreams what they offer now. Names that cannot be learnt are not held against a trigger. */
export async function namesIn({ world }: Admin, env: Env, triggers: Registration['triggers']): Promise<Names> {
  const withOps = new Set(
    triggers.map(({ when }) => callPatternOf(when)).flatMap((pattern) => (pattern?.op ? [pattern.app] : [])),
  );
  const [catalog, operations, sites] = await Promise.all([
    world.catalog(env, triggers.length > 0),
    Promise.all(
      Object.entries(env.setup.websites)
        .filter(([app]) => withOps.has(app))
        .map(async ([app, site]) => {
          const card = await world.card(site, true).catch(() => undefined);
          const routes = card === undefined ? undefined : (extensionParams(card, WEBSITE_EXTENSION)?.routes ?? []);
          return [app, routes?.map(({ name }) => name)];
        }),
    ),
    Promise.all(
      Object.entries(env.setup.websites).map(async ([app, site]) => {
        const takesRoles = site.identities && (await world.card(site).then(Boolean, () => undefined));
        return [app, { ...site, takesRoles }];
      }),
    ),
  ]);
  return {
    websites: Object.keys(env.setup.websites),
    tools: catalog.undiscovered.length === 0 ? [...catalog.byName.keys(), ...OWN_TOOL_NAMES] : undefined,
    hiddenTools: catalog.undiscovered.length === 0 ? hiddenTools(env, catalog) : undefined,
    operations: Object.fromEntries(operations),
    sites: Object.fromEntries(sites),
  };
}

export function requireWithinTriggerLimit(triggerCount: number): void {
  if (triggerCount > MAX_TRIGGERS) throw new Refusal(`an env holds at most ${MAX_TRIGGERS} triggers`);
}

export interface Registered {
  added: string[];
  all: string[];
  warnings?: string[];
}

export async function registerTriggers(admin: Admin, env: Env, registration: Registration): Promise<Registered> {
  const names = await namesIn(admin, env, registration.triggers);
  const answer: Registered = { added: [], all: [] };
  await change(admin, env, async (current, tx) => {
    const config = mergeConfig(current.live.config, registration);
    const submitted = checkTriggers(registration.triggers, config, names);
    const registered = (await readTriggers(tx, env.ref)).map(({ spec }) => spec);
    const fresh = onlyNew(submitted, registered);
    requireWithinTriggerLimit(registered.length + fresh.length);

    answer.added = submitted.map(({ id }) => id);
    answer.all = [...registered, ...fresh].map(({ id }) => id);
    const warnings = warningsAbout(submitted, [...registered, ...fresh], names);
    if (warnings.length > 0) answer.warnings = warnings;
    const { live, add } = withKeys(
      { ...current.live, config },
      fresh.map((spec) => ({ spec, declared: false })),
    );
    return { live, add, entries: registerEntries(add, live) };
  });
  return answer;
}

/** Gives the ids that were registered. */
export async function removeTriggers(admin: Admin, env: Env, ids: string[]): Promise<string[]> {
  let removed: string[] = [];
  await change(admin, env, async (_, tx) => {
    const keyById = new Map((await readTriggers(tx, env.ref)).map(({ key, spec }) => [spec.id, key]));
    removed = [...new Set(ids)].filter((id) => keyById.has(id));
    const remove = removed.map((id) => keyById.get(id) as number);
    return { remove, entries: removeEntries(remove) };
  });
  return removed;
}

export async function clearTriggers(admin: Admin, env: Env): Promise<void> {
  await change(admin, env, async ({ live }, tx) => ({
    live: { ...live, config: { executors: {} }, concurrentFires: false },
    remove: keysOf(await readTriggers(tx, env.ref)),
    entries: [{ type: 'clear' }],
  }));
}
