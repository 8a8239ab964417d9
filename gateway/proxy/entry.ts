// Whether a request may go to a site, and as whom.
import type { IncomingMessage } from 'node:http';
import { LRUCache } from 'lru-cache';
import { abilitiesOf, CARD_PATH, type Card } from '../../api/card.ts';
import type { Env } from '../../api/env.ts';
import type { Upstream } from '../../api/env-document.ts';
import type { SiteAddress } from '../../envs/addresses.ts';
import { Refusal } from '../../lib/issues.ts';
import type { Destination } from '../../lib/proxy.ts';
import { isExecutorRole } from '../../triggers/config.ts';
import { shorten } from '../../triggers/labels.ts';
import { callerHeaders } from '../../upstreams/caller.ts';
import { targetInCopy } from '../../upstreams/sharing.ts';
import { serverRoot } from '../../upstreams/world.ts';
import type { GatewayContext } from '../context.ts';
import { type Mount, mountOf, presentAsLocal, requestHeaders } from './headers.ts';
import { isControlPath, type SitePath, sitePathOf } from './paths.ts';

export interface Site {
  upstream: Upstream;
  isServer: boolean;
  /** Undefined if the site could not be reached for it. */
  card?: Card | null;
}

export interface Entry {
  role: string;
  isAgents: boolean;
  path: SitePath;
  mount: Mount;
  destination: Destination;
}

const parsedUrls = new LRUCache<string, URL>({ max: 10_000, memoMethod: (url) => new URL(url) });

/** To all but the operator under /svc/, one that is hidden does not exist. */
export function siteAt(
  { world, access }: GatewayContext,
  { setup }: Env,
  { route, name }: SiteAddress,
  request: IncomingMessage,
): Site {
  const own = (upstreams: Record<string, Upstream>, key: string): Upstream | undefined => {
    const upstream = Object.hasOwn(upstreams, key) ? upstreams[key] : undefined;
    return !upstream?.hidden || (route === 'svc' && access.hasToken(request)) ? upstream : undefined;
  };
  const site = own(setup.websites, name);
  if (site) return { upstream: site, isServer: false, card: world.knownCard(site) };
  const server = route === 'svc' && name.startsWith('mcp-') && own(setup.servers, name.slice('mcp-'.length));
  if (server) return { upstream: serverRoot(server), isServer: true, card: null };
  throw new Refusal(`Unknown service '${shorten(name, 100)}'`, { status: 404 });
}

/** A site with no card cannot name its MCP endpoints, which would be a way round the triggers and the tool rules. */
function leadsToServer({ setup }: Env, site: Upstream, path: SitePath): boolean {
  const root = site.url.replace(/\/?$/, '/');
  const additionalInterfaces = Object.values(setup.servers).flatMap(({ url }) =>
    url.startsWith(root) ? { url: url.slice(root.length - 1) } : [],
  );
  return additionalInterfaces.length > 0 && isControlPath(path.decoded, { additionalInterfaces } as Card, false);
}

function isOperatorsPath(
  { world }: GatewayContext,
  env: Env,
  { route }: SiteAddress,
  site: Site,
  path: SitePath,
): boolean {
  const { upstream, isServer, card } = site;
  if (!card && leadsToServer(env, upstream, path)) return true;
  // With `rolloutParam`, /go is where the state is read that the run is graded on.
  const hidesState = upstream.rolloutParam ? !abilitiesOf(card) : !card && route === 'svc';
  return isServer || isControlPath(path.decoded, card ?? world.formerCard(upstream), hidesState);
}

/** Refuses what may not pass, and rewrites the request's headers for the journey. */
export function enter(
  gateway: GatewayContext,
  env: Env,
  address: SiteAddress,
  site: Site,
  request: IncomingMessage,
): Entry {
  const { access } = gateway;
  const { upstream, isServer, card } = site;
  const role = access.roleOf(request, env);
  const path = sitePathOf(address.rest);
  const isOperator = access.hasToken(request);
  const isControl = isOperatorsPath(gateway, env, address, site, path);
  if (isControl && address.route === 'website') throw new Refusal('not found', { status: 404 });
  // In a rollout, /svc/ would be a way round the triggers.
  const isClosed = env.setup.rollout !== undefined && !env.setup.open_svc;
  const isCard = !isServer && path.encoded === CARD_PATH;
  if (address.route === 'svc' && (isClosed || (isControl && !isCard)) && !isOperator) access.requireToken(request);

  const isAgents = !(isOperator && address.route === 'svc');
  const forWorld = !isAgents || isExecutorRole(env.live.config, role);
  const headers = callerHeaders(env, upstream, { role, forWorld });
  if (isAgents) headers['agentenv-gateway'] = '1';
  const mount = mountOf(request, parsedUrls.memo(upstream.url), address);
  if (isOperator && isControl && upstream.controlToken) headers.authorization = `Bearer ${upstream.controlToken}`;
  if (isOperator) delete request.headers.authorization;
  const isWebSocket = (request as { upgrade?: boolean }).upgrade === true;
  request.headers = requestHeaders(request.headers, mount, headers);
  if (isWebSocket) Object.assign(request.headers, { connection: 'Upgrade', upgrade: 'websocket' });
  // A site with a card has promised to go by the forwarded host.
  if (!card && (isWebSocket || (request.method !== 'GET' && request.method !== 'HEAD')))
    presentAsLocal(request.headers, mount);
  const target = targetInCopy(env, upstream, card, mount.basePath + path.encoded + path.query);
  return { role, isAgents, path, mount, destination: { origin: mount.upstream, target } };
}
