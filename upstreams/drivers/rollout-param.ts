import { extensionParams, STATE_PATH, WEBSITE_EXTENSION } from '../../api/card.ts';
import { playOf } from '../../api/env.ts';
import type { Addressed, Driver } from './driver.ts';
import { plain, readStateAt, statePathOf } from './plain.ts';
import { sdk } from './sdk.ts';

/** A site that cannot restore a rollout's copy gets a new name for it at each reset, and so starts a new one. */
const startsNewCopies = ({ env, card }: Addressed): boolean =>
  Boolean(env.setup.rollout) && !extensionParams(card, WEBSITE_EXTENSION)?.methods?.restore;

function copyName(site: Addressed): string {
  const { env } = site;
  if (!env.setup.rollout) return 'default';
  return playOf(env) > 0 && startsNewCopies(site) ? `${env.id}-${playOf(env)}` : env.id;
}

/** A site that keeps a copy of its data for each value of a query parameter. */
export const rolloutParam: Driver = {
  ...plain,
  matches: (upstream) => Boolean(upstream.rolloutParam),
  hasOwnCopy: sdk.hasOwnCopy,
  // Overwritten outside rollouts too, or an agent could reach its copy through the parent.
  targetInCopy(site, target) {
    const name = site.upstream.rolloutParam as string;
    const [path, ...query] = target.split('?');
    const kept = query
      .join('?')
      .split('&')
      .filter((pair) => pair && !new URLSearchParams(pair).has(name));
    return `${path}?${[`${name}=${copyName(site)}`, ...kept].join('&')}`;
  },
  restore: async (site) => (startsNewCopies(site) ? {} : plain.restore(site)),
  readState: (site) => readStateAt(site, statePathOf(site) ?? STATE_PATH),
  // Its copies have one clock between them.
  syncClock: async (site, clockUrl) => (site.env.setup.rollout ? undefined : plain.syncClock(site, clockUrl)),
};
