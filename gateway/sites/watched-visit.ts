import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Share, Unread } from '../../store/memory.ts';
import { isWrite, type WebsiteCall } from '../../triggers/matching/calls.ts';
import type { Intercept } from '../../triggers/schema/trigger.ts';
import { applyLatency } from '../detection/intercepts.ts';
import type { Readers, Watch } from '../detection/watch.ts';
import { ArgsReader, isJson, MAX_ARGS_BYTES, MAX_CAPTURE_BYTES, readableEncodings, resultOf } from './bodies.ts';
import type { Admission } from './entry.ts';
import type { Forwarding, SiteProxy } from './proxy.ts';
import { relay, relayWhole, sendFailure, sendIntercept } from './relay.ts';

export interface Visit extends Admission {
  request: IncomingMessage;
  response: ServerResponse;
  call: WebsiteCall;
  share: Share;
  /** Absent when the request is only recorded. */
  watch?: Watch;
  /** Writes the request to the trajectory, if the env keeps one of requests. */
  trace(intercept?: Intercept): Promise<unknown> | undefined;
}

/** A write's answer up to this size is read whole first, so that its triggers see the world after it. */
const MAX_HELD_BYTES = 8 * 1024 * 1024;
/** A request that the site has received still counts if its client has left, so its status is awaited this long. */
const ABANDONED_MS = 30_000;

const ifWhole = (body: Buffer | Unread | undefined): Buffer | undefined => (Buffer.isBuffer(body) ? body : undefined);

/** Forwards a request that triggers may care about, or that is recorded. Resolves when nothing is left to store. */
export async function serveWatched(proxy: SiteProxy, visit: Visit): Promise<void> {
  const { request, response, call, watch, path, mount, share } = visit;
  const watchers = watch?.watchers ?? [];
  const args = new ArgsReader(request, path.query, share);
  const readsEarly = args.readsBody && watchers.some(({ beforeCall, readsArgs }) => beforeCall && readsArgs);

  const body = readsEarly ? ifWhole(await share.read(request, MAX_ARGS_BYTES)) : undefined;
  if (body) args.listen(body);
  const intercept = await applyLatency((await watch?.beforeCall({ args: () => args.read(0) })) ?? []);
  if (!body && watchers.some(({ readsArgs }) => readsArgs)) args.listen();

  const offered = request.headers['accept-encoding'];
  if (offered && watchers.some(({ readsResult }) => readsResult))
    request.headers['accept-encoding'] = readableEncodings(offered);

  let answer: IncomingMessage | undefined;
  if (intercept?.status === undefined && visit.card !== undefined) {
    const forwarding = proxy.forward(request, response, visit.destination, body && Readable.from([body]));
    answer = await awaitAnswer(forwarding, visit);
  }
  if (!answer) request.unpipe().resume();
  call.status = answer?.statusCode ?? intercept?.status ?? 502;

  const read = answer && watch && (await readForTriggers(answer, visit));
  const whole = ifWhole(read);
  const readers: Readers = {
    args: () => args.read(),
    result: () => (answer ? resultOf(answer, read, share) : { value: intercept?.body }),
  };
  const holdsStatus = watch?.watchers.some(({ trigger, readsResult }) => trigger.barrier ?? readsResult);
  const isStillWriting = answer && watch && !whole && isWrite(call) && !intercept?.drop;
  const traced = visit.trace(intercept);
  await Promise.all([traced, (!isStillWriting || holdsStatus) && watch?.afterCall(readers)]);

  if (intercept?.drop) response.destroy();
  else if (!answer) intercept ? sendIntercept(response, intercept) : sendFailure(response);
  else if (whole) relayWhole(answer, whole, response, mount);
  else relay(answer, response, mount, isStillWriting ? { end: false } : undefined);
  if (!answer || !isStillWriting) return;

  await finished(answer).catch(() => {});
  await (holdsStatus ? watch.checkAgain() : watch.afterCall(readers));
  response.end();
}

async function awaitAnswer(
  forwarding: Forwarding,
  { request, response, watch }: Visit,
): Promise<IncomingMessage | undefined> {
  const answer = forwarding.response.catch(() => undefined);
  const letGo = (): void => {
    if (response.writableFinished) return;
    if (!request.complete) forwarding.abort();
    const timer = setTimeout(() => {
      watch?.reportUnanswered('a request that its client had left got no answer from the site');
      forwarding.abort();
    }, ABANDONED_MS);
    void answer.then(() => {
      clearTimeout(timer);
      // A small answer that is being read for a trigger has come by then.
      setTimeout(forwarding.abort, 10);
    });
  };
  if (response.destroyed) letGo();
  else response.once('close', letGo);
  return answer;
}

function readForTriggers(answer: IncomingMessage, { call, watch, share }: Visit): Promise<Buffer | Unread> | undefined {
  if (isWrite(call) && answer.headers['content-length'] !== undefined) return share.read(answer, MAX_HELD_BYTES);
  const isCaptured = isJson(answer) && watch?.watchers.some(({ readsResult }) => readsResult);
  return isCaptured ? share.read(answer, MAX_CAPTURE_BYTES) : undefined;
}
