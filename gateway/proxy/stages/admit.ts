import type { IncomingMessage } from 'node:http';
import { abilitiesOf } from '../../../api/card.ts';
import { asRefusal } from '../../../api/errors.ts';
import { Denied, PASS } from '../../../envs/access.ts';
import type { SiteAddress } from '../../../envs/addresses.ts';
import { BodyMemory } from '../../../lib/memory.ts';
import { isWrite, type WebsiteCall } from '../../../triggers/matching/calls.ts';
import { operationOf } from '../../../upstreams/operations.ts';
import { dataAddress, hasOwnCopy, isReplacedOnReset } from '../../../upstreams/sharing.ts';
import { watchCall } from '../../barrier/watch.ts';
import type { OpenCall } from '../../cache/open-calls.ts';
import type { ServedEnv } from '../../cache/served-env.ts';
import { requireKnownHost, requireOpen, requireUnfinished } from '../../callers.ts';
import type { GatewayContext } from '../../context.ts';
import { reportRefusal } from '../../refusals.ts';
import { ArgsReader } from '../bodies.ts';
import { passCookie, tagBrowser, takeOwnCookies, wantsPage } from '../browsers.ts';
import { enter, type Site, siteAt } from '../entry.ts';
import type { Stage, Visit } from '../visit.ts';

function overriddenMethod({ method, headers }: IncomingMessage): string | undefined {
  if (method !== 'POST') return undefined;
  const asked = headers['x-http-method-override'] ?? headers['x-http-method'] ?? headers['x-method-override'];
  return asked && String(asked).toUpperCase();
}

/** A link from the console has a pass in its query, which becomes a cookie. */
function redeemPass(
  { access }: GatewayContext,
  { env }: ServedEnv,
  { prefix, rest }: SiteAddress,
  open: OpenCall,
): boolean {
  const pass = rest.startsWith(`/?${PASS}=`) ? rest.slice(rest.indexOf('=') + 1) : undefined;
  if (!access.isPass(pass, env)) return false;
  open.response.writeHead(303, { location: `${prefix}/`, 'set-cookie': passCookie(pass as string, prefix) }).end();
  return true;
}

/** Undefined if it has been answered. */
function beginVisit(
  gateway: GatewayContext,
  served: ServedEnv,
  address: SiteAddress,
  site: Site,
  open: OpenCall,
): Visit | undefined {
  const { env, matcher } = served;
  const { request, response } = open;
  if (redeemPass(gateway, served, address, open)) return undefined;
  const { pass, browserTag } = takeOwnCookies(request, address);
  if (!address.isProxied) requireKnownHost(gateway, env, request);
  requireOpen(gateway, env, request, pass);
  const { headers } = request;
  const { role, isAgents, path, mount, destination } = enter(gateway, env, address, site, request);
  if (address.rest[0] !== '/' && request.method === 'GET' && wantsPage(request) && mount.prefix) {
    // Without the slash, a browser would resolve the page's relative links outside the site.
    response.writeHead(307, { location: `${mount.prefix}/${path.query}` }).end();
    return undefined;
  }

  const method = request.method as string;
  const call: WebsiteCall = { source: 'website', app: address.name, method, path: path.decoded, role, headers };
  const { upstream, card } = site;
  const isSdkSite = abilitiesOf(card) !== undefined;
  const visit: Visit = { env, address, request, response, open, call, mount, isAgents, isSdkSite };
  if (card !== undefined) visit.destination = destination;
  if (env.setup.record ?? env.setup.rollout !== undefined) visit.recordedAt = Date.now();
  if (visit.recordedAt || matcher.usesOperations) call.op = operationOf(card, method, path.encoded);
  if (mount.prefix || address.isProxied) visit.cookie = tagBrowser(gateway, visit, browserTag);
  open.isWrite = isWrite(call);
  visit.isUnfenced = open.isWrite && !isSdkSite && !isReplacedOnReset(upstream);
  if (open.isWrite && !hasOwnCopy(env, upstream, abilitiesOf(card))) visit.sharedAddress = dataAddress(upstream);

  const isOpenService = address.route === 'svc' && (!isAgents || env.setup.open_svc);
  if (!isSdkSite) call.standsFor = overriddenMethod(request);
  if (!matcher.watchesSites || isOpenService) return visit;
  if (!isSdkSite) visit.lookalikes = matcher.lookalikes(call);
  const watch = watchCall(gateway, served, call);
  if (!watch) return visit;
  if (address.route === 'svc')
    throw new Denied(
      "a trigger watches this request, so under /svc/ it takes the env's control token, or 'open_svc: true'",
      { status: 401 },
    );
  const memory = new BodyMemory(env.ref);
  const args = new ArgsReader(request, { query: path.query, takesLast: isSdkSite }, memory);
  visit.watched = { watch, args, memory };
  return visit;
}

/** Finds the env, the site and the caller, refuses what may not pass, and finds the triggers that may care. */
export const admit =
  (gateway: GatewayContext): Stage =>
  async (ctx, next) => {
    const { envs, world, log } = gateway;
    const { envId, address } = ctx.state;
    const served = envs.ready(envId) ?? (await envs.use(envId, { isAgents: address.route === 'website' }));
    const { env } = served;
    const open = served.calls.open(ctx.req, ctx.res);
    const letGo = open.keep();
    let visit: Visit | undefined;
    try {
      const site = siteAt(gateway, env, address, ctx.req);
      // Until a site's card has been read, nobody knows which of its paths are the operator's.
      if (site.card === undefined) site.card = await world.card(site.upstream).catch(() => undefined);
      visit = open.isCut ? undefined : beginVisit(gateway, served, address, site, open);
      if (!visit) return;
      ctx.state.visit = visit;
      if (visit.isAgents) requireUnfinished(served.env, visit.call.role);
      const isTracked = visit.watched ?? visit.lookalikes ?? visit.recordedAt ?? env.setup.rollout;
      await (isTracked ? envs.trackCall(served, open, next, visit.isAgents) : next());
    } catch (error) {
      const refusal = asRefusal(error, log);
      await reportRefusal(gateway, env, ctx.req, refusal);
      throw refusal;
    } finally {
      visit?.watched?.watch.end();
      visit?.watched?.memory.release();
      letGo();
    }
  };
