import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { Catalog } from '../upstreams/world.ts';

export const notHidden = (upstreams: Record<string, Upstream>): Record<string, Upstream> =>
  Object.fromEntries(Object.entries(upstreams).filter(([, { hidden }]) => !hidden));

/** The tools that only hidden servers offer. */
export function hiddenTools({ setup }: Env, { servers, byName }: Catalog): string[] {
  const shown = new Set(
    servers.flatMap(({ name, tools }) => (setup.servers[name]?.hidden ? [] : tools.map((tool) => tool.name))),
  );
  return [...byName.keys()].filter((name) => !shown.has(name));
}

const views = new WeakMap<Env, Env>();

/** The env with only the sites and servers that an agent may know of. Catalogs are cached by the object that this gives. */
export function asAgentsSeeIt(env: Env): Env {
  const { websites, servers } = env.setup;
  if (!views.has(env)) {
    const hidesAny = [...Object.values(websites), ...Object.values(servers)].some(({ hidden }) => hidden);
    const setup = { ...env.setup, websites: notHidden(websites), servers: notHidden(servers) };
    views.set(env, hidesAny ? { ...env, setup } : env);
  }
  return views.get(env) as Env;
}
