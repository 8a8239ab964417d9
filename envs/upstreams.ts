// The operator's calls to an env's sites and servers: clock, state and data.

import {
  abilitiesOf,
  type Card,
  CLOCK_EXTENSION,
  extensionParams,
  STATE_PATH,
  WEBSITE_EXTENSION,
} from '../api/card.ts';
import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { SiteReport } from '../api/shapes.ts';
import { causeOf } from '../lib/cause.ts';
import { isObject } from '../lib/issues.ts';
import { jsonOrText } from '../triggers/paths.ts';
import { dataAddress } from '../upstreams/sharing.ts';
import { serverRoot } from '../upstreams/world.ts';
import type { Admin } from './admin.ts';

export interface Backend {
  /** Its key under /svc/: a site's name, or `mcp-` and a server's. */
  name: string;
  upstream: Upstream;
}

const CONTROL_TIMEOUT_MS = 30_000;

export const backendsOf = ({ setup }: Env): Backend[] => [
  ...Object.entries(setup.websites).map(([name, upstream]) => ({ name, upstream })),
  ...Object.entries(setup.servers).map(([name, server]) => ({ name: `mcp-${name}`, upstream: serverRoot(server) })),
];

/** A site that is also an MCP server counts once. */
export const distinctBackends = (env: Env): Backend[] =>
  backendsOf(env).filter(
    ({ upstream }, index, all) => index === all.findIndex((other) => sameAddress(other.upstream, upstream)),
  );

export const sameAddress = (a: Upstream, b: Upstream): boolean => dataAddress(a) === dataAddress(b);

/** A rollout must leave the clock and the data of a shared upstream alone. */
export const isOwn = ({ setup }: Env, { name }: Backend): boolean => !setup.rollout?.shared.includes(name);

interface Operation {
  method: string;
  target: string;
}

function advertised(card: Card | null, uri: string, name: string): Operation | undefined {
  const params = extensionParams(card, uri);
  const offered = params?.methods?.[name];
  const target = offered && (offered.endpoint ?? params.endpoint);
  return target?.startsWith('/') ? { method: offered?.method ?? 'POST', target } : undefined;
}

async function invoke({ world }: Admin, env: Env, { upstream }: Backend, operation: Operation, body?: object) {
  const call = { ...operation, body, caller: { forWorld: true }, control: true, timeoutMs: CONTROL_TIMEOUT_MS };
  const { status, text } = await world.callSite(env, upstream, call);
  const answer = jsonOrText(text);
  if (status >= 300) throw new Error(`${operation.target.split('?')[0]} answered HTTP ${status}`);
  return isObject(answer) ? answer : {};
}

/** Points an upstream that offers clock/v1 at the env's clock. */
export async function syncClock(admin: Admin, env: Env, backend: Backend): Promise<void> {
  const card = await admin.world.card(backend.upstream);
  const operation = advertised(card, CLOCK_EXTENSION, 'sync_time');
  // A site that keeps copies by a query parameter still has one clock for them all.
  const sharesClock = env.setup.rollout && backend.upstream.rolloutParam && !keepsRollouts(card);
  if (!operation || sharesClock || !isOwn(env, backend)) return;
  const { clock } = env.live;
  const body = { env_get_time_url: clock ? admin.addresses.clockUrl(env) : '', timezone: clock?.timeZone };
  await invoke(admin, env, backend, operation, body);
}

export const keepsRollouts = (card: Card | null): boolean => abilitiesOf(card)?.rollouts === true;

/** Returns the env's copy of the data to its seed, and gives its generation. Undefined if the upstream cannot. */
export async function restore(admin: Admin, env: Env, backend: Backend): Promise<string | undefined> {
  const operation = advertised(await admin.world.card(backend.upstream), WEBSITE_EXTENSION, 'restore');
  if (!operation || !isOwn(env, backend)) return undefined;
  return String((await invoke(admin, env, backend, operation, {})).generation);
}

/** Frees a deleted env's copy of the data. */
export async function release(admin: Admin, env: Env, backend: Backend): Promise<void> {
  const { setup, live } = env;
  if (!(setup.rollout ?? live.dataKey) || !isOwn(env, backend)) return;
  // Most envs' sites keep no copy for them, and one that is down is not waited for on that chance.
  if (!setup.rollout && !live.generations[backend.name] && !admin.world.knownCard(backend.upstream)) return;
  const card = await admin.world.card(backend.upstream);
  const operation = advertised(card, WEBSITE_EXTENSION, 'release');
  if (operation && (setup.rollout ?? abilitiesOf(card)?.envs)) await invoke(admin, env, backend, operation, {});
}

export interface SiteState extends SiteReport {
  generation?: string;
}

export async function readState(admin: Admin, env: Env, backend: Backend): Promise<SiteState> {
  const card = await admin.world.card(backend.upstream);
  const target =
    advertised(card, WEBSITE_EXTENSION, 'state')?.target ??
    extensionParams(card, WEBSITE_EXTENSION)?.state?.path ??
    (backend.upstream.rolloutParam && STATE_PATH);
  if (!target) return { state_diff: null };
  const operation = { method: 'GET', target: keepsRollouts(card) ? `${target}?only=diff` : target };
  const isAdvertised = card !== null && target !== STATE_PATH;
  const { state_diff, changed_by, generation } = await invoke(admin, env, backend, operation).catch((error) => {
    if (isAdvertised || !causeOf(error).endsWith('HTTP 404')) throw error;
    return {} as Record<string, unknown>;
  });
  return {
    state_diff: isObject(state_diff) ? state_diff : null,
    changed_by: isObject(changed_by) ? changed_by : undefined,
    generation: generation === undefined ? undefined : String(generation),
  };
}
