import type { Driver } from './driver.ts';
import { plain, readStateAt, statePathOf } from './plain.ts';

/** A site made with the SDK, or a server that says it is like one. Headers tell it which copy a call is for. */
export const sdk: Driver = {
  ...plain,
  matches: (_, abilities) => Boolean(abilities?.rollouts),
  hasOwnCopy: (env, ...rest) => Boolean(env.setup.rollout) || plain.hasOwnCopy(env, ...rest),
  // An env takes the data as it is, since a harness may have loaded it.
  provision: (site) => (site.env.setup.rollout ? sdk.restore(site) : sdk.readState(site)),
  readState: (site) => readStateAt(site, statePathOf(site), '?only=diff'),
};
