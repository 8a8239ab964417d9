import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { withShare } from '../../store/memory.ts';
import { Refusal } from '../../triggers/issues.ts';
import type { WebsiteCall } from '../../triggers/matching/calls.ts';
import { operationOf } from '../../triggers/matching/operations.ts';
import type { SiteAddress } from '../addresses.ts';
import type { GatewayContext } from '../context.ts';
import { STORE_WAIT_MS } from '../detection/hold.ts';
import { actorOf, traceLine } from '../detection/trace.ts';
import { watchCall } from '../detection/watch.ts';
import type { ServedEnv } from '../envs/served-env.ts';
import { type Admission, admit, awaitCard, upstreamAt } from './entry.ts';
import { SiteProxy } from './proxy.ts';
import { relay, sendFailure } from './relay.ts';
import { serveWatched, type Visit } from './watched-visit.ts';

/** Serves /website/, /svc/ and the sites' own host names. */
export class Sites {
  private readonly proxy = new SiteProxy();
  private readonly gateway: GatewayContext;

  constructor(gateway: GatewayContext) {
    this.gateway = gateway;
  }

  /** Rejects with a Refusal only before anything has been written. */
  async serve(
    served: ServedEnv,
    address: SiteAddress,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    const { gateway } = this;
    const { env } = served;
    const site = upstreamAt(env, address);
    let card = gateway.world.knownCard(site.upstream);
    if (card === undefined) card = site.isServer ? null : await awaitCard(gateway, site.upstream);
    const admission = admit(gateway, env, address, site, card, request);
    const { role, path, mount } = admission;

    if (
      address.rest[0] !== '/' &&
      request.method === 'GET' &&
      request.headers.accept?.includes('text/html') &&
      mount.prefix
    ) {
      // Without the slash, a browser would resolve the page's relative links outside the site.
      response.writeHead(307, { location: `${mount.prefix}/${path.query}` }).end();
      return;
    }
    const isWatched = address.route === 'website' && served.matcher.hasWebsiteTriggers;
    const isRecorded = env.setup.record ?? env.setup.rollout !== undefined;
    if (!isWatched && !isRecorded) return this.pass(admission, request, response);

    const call: WebsiteCall = {
      source: 'website',
      app: address.name,
      method: request.method as string,
      path: path.decoded,
      role,
    };
    if (isRecorded || served.matcher.usesOperations) call.op = operationOf(card, call.method, call.path);
    const watch = isWatched ? watchCall(gateway, served, call) : undefined;
    if (!watch && !isRecorded) return this.pass(admission, request, response);

    const startedAt = Date.now();
    const trace: Visit['trace'] = (intercept) => {
      if (!isRecorded) return undefined;
      const { app, method, op, status } = call;
      const fields = {
        route: address.route,
        service: app,
        method,
        path: call.path,
        op,
        status,
        role,
        actor: actorOf(env, role),
        duration_ms: Date.now() - startedAt,
        intercepted: intercept && true,
      };
      return gateway.recorder.briefly(
        env,
        STORE_WAIT_MS,
        gateway.recorder.record(env, { line: traceLine(env, 'http_request', fields) }),
      );
    };
    try {
      await gateway.envs.attend(env.ref);
      await withShare((share) =>
        serveWatched(this.proxy, { ...admission, request, response, call, share, watch, trace }),
      );
    } finally {
      gateway.envs.leave(env.ref);
    }
  }

  /** WebSockets never provoke triggers. */
  async upgrade(
    { env }: ServedEnv,
    address: SiteAddress,
    request: IncomingMessage,
    socket: Duplex,
    head: Buffer,
  ): Promise<void> {
    const site = upstreamAt(env, address);
    const card = await awaitCard(this.gateway, site.upstream);
    const { destination } = admit(this.gateway, env, address, site, card, request);
    if (card === undefined) throw new Refusal('Proxy request failed', { status: 502 });
    Object.assign(request.headers, { connection: 'Upgrade', upgrade: 'websocket' });
    this.proxy.upgrade(request, socket, head, destination);
  }

  close(): void {
    this.proxy.close();
  }

  private pass(
    { card, destination, mount }: Admission,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> | void {
    if (card === undefined || response.destroyed) return sendFailure(response);
    const forwarding = this.proxy.forward(request, response, destination);
    response.once('close', () => response.writableFinished || forwarding.abort());
    return forwarding.response.then(
      (answer) => relay(answer, response, mount),
      () => sendFailure(response),
    );
  }
}
