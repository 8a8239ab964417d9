import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';

export const notHidden = (upstreams: Record<string, Upstream>): Record<string, Upstream> =>
  Object.fromEntries(Object.entries(upstreams).filter(([, { hidden }]) => !hidden));

/** The env with only the sites and servers that an agent may know of. */
export function asAgentsSeeIt(env: Env): Env {
  const { setup } = env;
  return { ...env, setup: { ...setup, websites: notHidden(setup.websites), servers: notHidden(setup.servers) } };
}
