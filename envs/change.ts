import type { Env, Live } from '../api/env.ts';
import { Refusal } from '../lib/issues.ts';
import type { Queryable } from '../store/database.ts';
import { type Changed, changeEnv, type EnvChange } from '../store/envs/envs.ts';
import { spreadVersion } from '../store/envs/gateways.ts';
import type { RegisteredTrigger } from '../triggers/config.ts';
import type { EntryBody } from '../triggers/engine/journal.ts';
import { planOf } from '../triggers/engine/plan.ts';
import type { Admin } from './admin.ts';

const PLANS_PER_ENTRY = 100;

export const beingReset = ({ id }: Env): Refusal =>
  new Refusal(`env '${id}' is being reset; try again, or POST /reset if that was cut off`, { status: 503 });

/** Stores a change. Nobody acts on it before `announce`, unless they come across it. */
export const commit = (
  { db }: Admin,
  env: Env,
  decide: (env: Env, tx: Queryable) => EnvChange | Promise<EnvChange>,
): Promise<Changed> =>
  changeEnv(db, env, (current, tx) => {
    if (current.live.resetting) throw beingReset(current);
    return decide(current, tx);
  });

/** Resolves once every gateway has the change. `prepare` runs after that, and before the workflow hears of it. */
export async function announce(
  { db, bus, workflows }: Admin,
  { env, head }: Changed,
  prepare?: () => Promise<void>,
): Promise<void> {
  await spreadVersion(db, bus, env.version);
  await prepare?.();
  if (head !== undefined) workflows.signal(env.ref, { head, entries: [] });
}

export async function change(admin: Admin, env: Env, decide: Parameters<typeof commit>[2]): Promise<Changed> {
  const changed = await commit(admin, env, decide);
  await announce(admin, changed);
  return changed;
}

/** Gives each trigger a key that its env has never used. */
export function withKeys(
  live: Live,
  triggers: Omit<RegisteredTrigger, 'key'>[],
): { live: Live; add: RegisteredTrigger[] } {
  const add = triggers.map(({ spec, declared }, index) => ({ key: live.nextKey + index, spec, declared }));
  return { live: { ...live, nextKey: live.nextKey + add.length }, add };
}

export function registerEntries(triggers: RegisteredTrigger[], { config }: Live): EntryBody[] {
  const plans = triggers.map((trigger) => planOf(trigger, config));
  return Array.from({ length: Math.ceil(plans.length / PLANS_PER_ENTRY) }, (_, page) => ({
    type: 'register',
    plans: plans.slice(page * PLANS_PER_ENTRY, (page + 1) * PLANS_PER_ENTRY),
  }));
}

export const keysOf = (triggers: RegisteredTrigger[]): number[] => triggers.map(({ key }) => key);

export const removeEntries = (keys: number[]): EntryBody[] => (keys.length > 0 ? [{ type: 'remove', keys }] : []);
