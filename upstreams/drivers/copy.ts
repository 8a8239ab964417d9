import type { PerRollout } from '../../api/env-document.ts';
import { askCopy, isAlive, takeCopy } from '../copies.ts';
import type { Copy, Driver, Site } from './driver.ts';
import { plain } from './plain.ts';

async function takeFresh(site: Site): Promise<Copy> {
  const moved = await takeCopy(site, site.env, site.upstream.perRollout as PerRollout);
  return { generation: moved.copyId, moved };
}

/** A process and a folder that a worker keeps for the env. A new copy is a new generation. */
export const copy: Driver = {
  ...plain,
  matches: ({ perRollout }) => perRollout !== undefined,
  hasOwnCopy: (_env, _abilities, { perRollout }) => !perRollout?.isShared,
  async provision(site) {
    const generation = site.upstream.perRollout?.copyId;
    return generation && (await isAlive(site.upstream)) ? { generation } : takeFresh(site);
  },
  restore: takeFresh,
  async readState(site) {
    const state = await askCopy(site.upstream, 'state');
    if (!state) return { state_diff: null };
    // With no `state` in its entry, the site may still report its own.
    const read = state.state_diff === undefined ? await plain.readState(site) : (state as Required<typeof state>);
    return { ...read, generation: site.upstream.perRollout?.copyId };
  },
};
