import { finished, Readable } from 'node:stream';
import { deliveryOfError } from '../../../lib/delivery.ts';
import { type Destination, type Forwarding, hasBody, type SiteProxy } from '../../../lib/proxy.ts';
import { FAULT_HEADER } from '../../../upstreams/world.ts';
import { reportFault, reportUnanswered } from '../../barrier/unserved.ts';
import type { GatewayContext } from '../../context.ts';
import type { Stage, Visit } from '../visit.ts';

/** A request that the site has received still counts if its client has left, so its answer is awaited this long. */
const ABANDONED_MS = 30_000;

/** When the caller leaves, stops whatever is no longer needed. Tells `onAbort` whose doing it is that no answer comes. */
function followCaller(visit: Visit, forwarding: Forwarding, onAbort: (isCallers: boolean) => void): void {
  const { request, response, open, watched, recordedAt, body } = visit;
  const abort = (isCallers: boolean): void => {
    onAbort(isCallers);
    forwarding.abort();
  };
  const letGo = (): void => {
    if (response.writableFinished) return;
    const isWhole = body !== undefined || request.readableEnded || !hasBody(request);
    if (open.isCut || !isWhole || !(watched ?? recordedAt)) {
      abort(true);
      return;
    }
    const timer = setTimeout(abort, ABANDONED_MS, !watched);
    const end = (): void => {
      clearTimeout(timer);
      forwarding.abort();
    };
    // Triggers may need the rest of the answer. The relay stage drops one that they do not.
    forwarding.response.then((answer) => (watched && answer.statusCode !== 101 ? finished(answer, end) : end()), end);
  };
  open.onCut = () => abort(true);
  if (response.destroyed) letGo();
  else response.once('close', letGo);
}

export function forward(gateway: GatewayContext, proxy: SiteProxy): Stage {
  /** Gives whether it is the caller's doing that there is no answer. */
  async function send(visit: Visit, destination: Destination): Promise<boolean> {
    const { env, request, response, open, watched, body, sharedAddress } = visit;
    if (open.isCut || (response.destroyed && hasBody(request) && !body)) return true;
    if (!body && watched?.watch.watchers.some(({ readsArgs }) => readsArgs)) watched.args.listen();
    open.isSent = true;
    if (sharedAddress) gateway.envs.reportSharedWrite(env, sharedAddress);
    const forwarding = proxy.forward(request, response, destination, body && Readable.from([body]));
    let wasAbandoned = false;
    followCaller(visit, forwarding, (isCallers) => {
      wasAbandoned = isCallers;
    });
    if (visit.isUnfenced) {
      open.unfencedWrites++;
      const end = (): number => open.unfencedWrites--;
      forwarding.response.then((answer) => answer.once('close', end), end);
    }
    try {
      visit.answer = await forwarding.response;
    } catch (error) {
      visit.failure = deliveryOfError(error);
    }
    if (sharedAddress) gateway.envs.reportSharedWrite(env, sharedAddress);
    return wasAbandoned;
  }

  /** Sends the request to its site, unless an intercept answers it. One that gets no answer marks the env. */
  return async ({ state: { visit } }, next) => {
    const { env, request, call, watched, intercept, destination } = visit;
    if (intercept?.status === undefined) {
      const wasAbandoned = destination && (await send(visit, destination));
      if (!visit.answer) visit.failure ??= 'not-sent';
      if (visit.failure && visit.isAgents)
        await reportUnanswered(gateway, env, { call, watch: watched?.watch, delivery: visit.failure, wasAbandoned });
    }
    const fault = visit.answer?.headers[FAULT_HEADER];
    if (fault && visit.isAgents) await reportFault(gateway, env, call, fault);
    if (!visit.answer) {
      if (!visit.open.isSent && !visit.body && watched?.watch.watchers.some(({ readsArgs }) => readsArgs))
        watched.args.listen();
      request.unpipe().resume();
    }
    call.status = visit.answer?.statusCode ?? intercept?.status ?? 502;
    return next();
  };
}
