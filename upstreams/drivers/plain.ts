import { abilitiesOf, CLOCK_EXTENSION, WEBSITE_EXTENSION } from '../../api/card.ts';
import { callIfOffered, readStateAt, statePathOf } from './control.ts';
import type { Driver } from './driver.ts';

/** Any address. It does what its card offers, and with no card nothing. */
export const plain: Driver = {
  matches: () => true,
  hasOwnCopy: ({ setup, live }, abilities) => Boolean(!setup.rollout && abilities?.envs && live.dataKey),
  targetInCopy: (_env, _upstream, target) => target,
  provision: async (site) => site.env.setup.rollout && plain.restore(site),
  async restore(site) {
    const restored = await callIfOffered(site, WEBSITE_EXTENSION, 'restore');
    return restored && String(restored.generation);
  },
  readState: (site) => readStateAt(site, statePathOf(site)),
  async release(site) {
    if (site.env.setup.rollout ?? abilitiesOf(site.card)?.envs) await callIfOffered(site, WEBSITE_EXTENSION, 'release');
  },
  async syncClock(site, clockUrl) {
    const body = { env_get_time_url: clockUrl, timezone: site.env.live.clock?.timeZone };
    await callIfOffered(site, CLOCK_EXTENSION, 'sync_time', body);
  },
};
