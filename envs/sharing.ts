// Whether a run has touched data that another run touched.

import { abilitiesOf } from '../api/card.ts';
import type { Env } from '../api/env.ts';
import { readWrittenByOthers } from '../store/envs/sharing.ts';
import type { EntryBody } from '../triggers/engine/journal.ts';
import type { Trouble } from '../triggers/problems.ts';
import { dataAddress, hasOwnCopy } from '../upstreams/sharing.ts';
import type { Admin } from './admin.ts';
import { type Backend, distinctBackends, isOwn, readState } from './upstreams.ts';

const guardedBackends = (env: Env): Backend[] => distinctBackends(env).filter(({ upstream }) => !upstream.allowShared);

const shared = (what: string): Trouble => ({
  kind: 'site_shared',
  detail: `${what}; give each run a copy of its own, or set allowShared on it`,
});

/** Whether the upstream keeps a copy of its data for `env`. Its servers are asked in the session of `asker`. */
export async function keepsCopyFor(
  { world }: Admin,
  env: Env,
  { name, upstream }: Backend,
  asker = env,
): Promise<boolean> {
  if (hasOwnCopy(env, upstream, undefined)) return true;
  if (Object.hasOwn(env.setup.websites, name))
    return hasOwnCopy(env, upstream, abilitiesOf(await world.card(upstream)));
  const server = (await world.catalog(asker)).servers.find((listed) => `mcp-${listed.name}` === name);
  return (
    hasOwnCopy(env, upstream, server?.abilities) || hasOwnCopy(env, upstream, abilitiesOf(await world.card(upstream)))
  );
}

export async function writesByOthers(admin: Admin, env: Env): Promise<Trouble[]> {
  const backends = guardedBackends(env);
  const written = await readWrittenByOthers(
    admin.db,
    env.ref,
    backends.map(({ upstream }) => dataAddress(upstream)),
  );
  const troubles = backends.map(async (backend) => {
    if (!written.includes(dataAddress(backend.upstream))) return [];
    const isApart = await keepsCopyFor(admin, env, backend).catch(() => false);
    return isApart ? [] : [shared(`another env wrote to ${backend.name} during this run`)];
  });
  return (await Promise.all(troubles)).flat();
}

/** A site may list a collection that nothing changed, with empty lists. */
const isChange = (diff: unknown): boolean =>
  Array.isArray(diff) ? diff.length > 0 : typeof diff !== 'object' || Object.values(diff ?? {}).some(isChange);

/** For a rollout's start. A shared upstream's diff would give it the changes that earlier runs left there. */
export async function leftoverEntries(admin: Admin, env: Env): Promise<EntryBody[]> {
  const entries = guardedBackends(env).map(async (backend): Promise<EntryBody[]> => {
    // One that cannot be read is reported when the env settles.
    const state = isOwn(env, backend) ? undefined : await readState(admin, env, backend).catch(() => undefined);
    if (!isChange(state?.state_diff ?? null)) return [];
    return [{ type: 'incident', triggers: [], ...shared(`${backend.name} held changes from before this run`) }];
  });
  return (await Promise.all(entries)).flat();
}
