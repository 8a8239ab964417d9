import type { IncomingMessage } from 'node:http';
import { LRUCache } from 'lru-cache';
import { type Env, isExecutorRole } from '../../triggers/env.ts';
import { Refusal } from '../../triggers/issues.ts';
import { shorten } from '../../triggers/labels.ts';
import type { Upstream } from '../../triggers/schema/env.ts';
import {
  CARD_PATH,
  type Card,
  CardUnavailable,
  callerHeaders,
  serverRoot,
  withRolloutParam,
} from '../../triggers/world.ts';
import type { SiteAddress } from '../addresses.ts';
import type { GatewayContext } from '../context.ts';
import { type Mount, mountOf, requestHeaders } from './headers.ts';
import { isControlPath, type SitePath, sitePathOf } from './paths.ts';
import type { Destination } from './proxy.ts';

/** A request that may go to a site. Its headers have been rewritten for the journey. */
export interface Admission {
  role: string;
  path: SitePath;
  mount: Mount;
  /** Undefined if the site could not be reached for it; the request must then not be forwarded. */
  card: Card | null | undefined;
  destination: Destination;
}

const parsedUrls = new LRUCache<string, URL>({ max: 10_000, memoMethod: (url) => new URL(url) });

const own = (upstreams: Record<string, Upstream>, name: string): Upstream | undefined =>
  Object.hasOwn(upstreams, name) ? upstreams[name] : undefined;

export function upstreamAt({ setup }: Env, { route, name }: SiteAddress): { upstream: Upstream; isServer: boolean } {
  const site = own(setup.websites, name);
  if (site) return { upstream: site, isServer: false };
  const server = route === 'svc' && name.startsWith('mcp-') && own(setup.servers, name.slice('mcp-'.length));
  if (server) return { upstream: serverRoot(server), isServer: true };
  throw new Refusal(`Unknown service '${shorten(name, 100)}'`, { status: 404 });
}

/** Until a site's card has been read, nobody knows which of its paths are the operator's. */
export async function awaitCard({ world }: GatewayContext, upstream: Upstream): Promise<Card | null | undefined> {
  try {
    return await world.card(upstream);
  } catch (error) {
    if (error instanceof CardUnavailable)
      throw new Refusal(`website card unavailable: ${error.message}`, { status: 503 });
    return undefined;
  }
}

export function admit(
  { access }: GatewayContext,
  env: Env,
  address: SiteAddress,
  { upstream, isServer }: ReturnType<typeof upstreamAt>,
  card: Admission['card'],
  request: IncomingMessage,
): Admission {
  const role = access.roleOf(request, env);
  const path = sitePathOf(address.rest);
  const isOperator = access.hasToken(request);
  const isControl = isServer || isControlPath(path.decoded, card ?? null, address.route);
  if (isControl && address.route === 'website') throw new Refusal('not found', { status: 404 });
  // In a rollout, /svc/ would be a way round the triggers.
  const isClosed = env.setup.rollout !== undefined && !env.setup.open_svc;
  const isCard = !isServer && path.encoded === CARD_PATH;
  if (address.route === 'svc' && (isClosed || (isControl && !isCard)) && !isOperator) access.requireToken(request);

  const forOperator = isOperator && address.route === 'svc';
  const headers = callerHeaders(env, upstream, {
    role,
    forWorld: forOperator || isExecutorRole(env.live.config, role),
  });
  if (!forOperator) headers['agentenv-gateway'] = '1';
  const mount = mountOf(request, parsedUrls.memo(upstream.url), address.prefix);
  if (isOperator && isControl && upstream.controlToken) headers.authorization = `Bearer ${upstream.controlToken}`;
  if (isOperator) delete request.headers.authorization;
  request.headers = requestHeaders(request.headers, mount, headers);
  const target = withRolloutParam(env, upstream, mount.basePath + path.encoded + path.query);
  return { role, path, mount, card, destination: { origin: mount.upstream, target } };
}
