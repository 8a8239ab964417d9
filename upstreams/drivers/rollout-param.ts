import { STATE_PATH } from '../../api/card.ts';
import type { Driver } from './driver.ts';
import { plain, readStateAt, statePathOf } from './plain.ts';

/** A site that keeps a copy of its data for each value of a query parameter. */
export const rolloutParam: Driver = {
  ...plain,
  matches: (upstream) => Boolean(upstream.rolloutParam),
  hasOwnCopy: (env, abilities) => Boolean(env.setup.rollout) || plain.hasOwnCopy(env, abilities),
  // Overwritten outside rollouts too, or an agent could reach its copy through the parent.
  targetInCopy(env, { rolloutParam: name = '' }, target) {
    const [path, ...query] = target.split('?');
    const kept = query
      .join('?')
      .split('&')
      .filter((pair) => pair && !new URLSearchParams(pair).has(name));
    return `${path}?${[`${name}=${env.setup.rollout ? env.id : 'default'}`, ...kept].join('&')}`;
  },
  readState: (site) => readStateAt(site, statePathOf(site) ?? STATE_PATH),
  // Its copies have one clock between them.
  syncClock: async (site, clockUrl) => (site.env.setup.rollout ? undefined : plain.syncClock(site, clockUrl)),
};
