import { abilitiesOf, CLOCK_EXTENSION, extensionParams, STATE_PATH, WEBSITE_EXTENSION } from '../../api/card.ts';
import { causeOf } from '../../lib/cause.ts';
import { isObject } from '../../lib/issues.ts';
import { jsonOrText } from '../../triggers/paths.ts';
import type { Driver, Site, SiteState } from './driver.ts';

const CONTROL_TIMEOUT_MS = 30_000;

type Fields = Record<string, unknown>;

function advertised({ card }: Site, uri: string, name: string): { method: string; target: string } | undefined {
  const params = extensionParams(card, uri);
  const offered = params?.methods?.[name];
  const target = offered && (offered.endpoint ?? params.endpoint);
  return target?.startsWith('/') ? { method: offered?.method ?? 'POST', target } : undefined;
}

async function send({ world, env, upstream }: Site, method: string, target: string, body?: object): Promise<Fields> {
  const call = { method, target, body, caller: { forWorld: true }, control: true, timeoutMs: CONTROL_TIMEOUT_MS };
  const { status, text } = await world.callSite(env, upstream, call);
  if (status >= 300) throw new Error(`${target.split('?')[0]} answered HTTP ${status}`);
  const parsed = jsonOrText(text);
  return isObject(parsed) ? parsed : {};
}

/** Undefined if the card does not offer the method. */
async function callIfOffered(site: Site, uri: string, name: string, body = {}): Promise<Fields | undefined> {
  const route = advertised(site, uri, name);
  return route && send(site, route.method, route.target, body);
}

export const statePathOf = (site: Site): string | undefined =>
  advertised(site, WEBSITE_EXTENSION, 'state')?.target ?? extensionParams(site.card, WEBSITE_EXTENSION)?.state?.path;

export async function readStateAt(site: Site, path: string | undefined, query = ''): Promise<SiteState> {
  if (!path) return { state_diff: null };
  const { state_diff, changed_by, generation } = await send(site, 'GET', path + query).catch((error): Fields => {
    // The usual path is only a guess.
    if (path === STATE_PATH && causeOf(error).endsWith('HTTP 404')) return {};
    throw error;
  });
  return {
    state_diff: isObject(state_diff) ? state_diff : null,
    changed_by: isObject(changed_by) ? changed_by : undefined,
    generation: generation === undefined ? undefined : String(generation),
  };
}

/** Any address. It does what its card offers, and with no card nothing. */
export const plain: Driver = {
  matches: () => true,
  hasOwnCopy: ({ setup, live }, abilities) => Boolean(!setup.rollout && abilities?.envs && live.dataKey),
  targetInCopy: (_, target) => target,
  provision: async (site) => site.env.setup.rollout && plain.restore(site),
  async restore(site) {
    const restored = await callIfOffered(site, WEBSITE_EXTENSION, 'restore');
    return restored && { generation: String(restored.generation) };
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
