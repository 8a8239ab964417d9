// Keeps an env's setup in step with the copies that workers run for it.
import type { Setup } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import { releaseCopiesOf } from '../store/envs/copies.ts';
import { readEnv } from '../store/envs/envs.ts';
import { announceReleased } from '../upstreams/copies.ts';
import type { Copy } from '../upstreams/drivers/driver.ts';
import type { Admin } from './admin.ts';

/** By backend name. */
export type Moves = Record<string, NonNullable<Copy['moved']>>;

type Kind = 'websites' | 'servers';

const upstreamsOf = ({ websites, servers }: Setup): Upstream[] => [
  ...Object.values(websites),
  ...Object.values(servers),
];

export const hasCopies = (setup: Setup): boolean => upstreamsOf(setup).some(({ perRollout }) => perRollout);

const copyIdsOf = (setup: Setup): string[] => upstreamsOf(setup).flatMap(({ perRollout }) => perRollout?.copyId ?? []);

export function mapUpstreams(setup: Setup, change: (upstream: Upstream, kind: Kind, name: string) => Upstream): Setup {
  const mapped = (kind: Kind): Record<string, Upstream> =>
    Object.fromEntries(Object.entries(setup[kind]).map(([name, upstream]) => [name, change(upstream, kind, name)]));
  return { ...setup, websites: mapped('websites'), servers: mapped('servers') };
}

/** An entry's settings, at the address of the copy that `holder` has. */
export function atCopyOf(settings: Upstream, { url, roleKey, controlToken, perRollout }: Upstream): Upstream {
  if (!settings.perRollout) return settings;
  return {
    ...settings,
    url,
    roleKey,
    controlToken,
    perRollout: { ...settings.perRollout, copyId: perRollout?.copyId },
  };
}

/** A server that is a site's /mcp endpoint moves with the site. */
export const withMoves = (setup: Setup, moves: Moves): Setup =>
  mapUpstreams(setup, (upstream, kind, name) => {
    const { perRollout } = upstream;
    if (!perRollout) return upstream;
    const site = Object.keys(setup.websites).find((app) => setup.websites[app]?.perRollout?.pool === perRollout.pool);
    const move = moves[site ?? `mcp-${name}`];
    if (!move) return upstream;
    const { copyId, ...address } = move;
    const url = site && kind === 'servers' ? `${address.url.replace(/\/$/, '')}/mcp` : address.url;
    return { ...upstream, ...address, url, perRollout: { ...perRollout, copyId } };
  });

/** Lets go of the copies that the env's setup does not name. Unless the env is deleted, call it under its reset lock. */
export async function releaseUnused({ db, bus }: Admin, ref: string): Promise<void> {
  const env = await readEnv(db, ref);
  announceReleased(bus, await releaseCopiesOf(db, ref, env ? copyIdsOf(env.setup) : []));
}
