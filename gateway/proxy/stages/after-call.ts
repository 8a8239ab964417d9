import type { IncomingMessage } from 'node:http';
import { type Delivery, deliveryOfStatus } from '../../../lib/delivery.ts';
import type { Unread } from '../../../lib/memory.ts';
import { idsOf } from '../../../triggers/matching/matcher.ts';
import { FAULT_HEADER } from '../../../upstreams/world.ts';
import type { Detected, Readers } from '../../barrier/watch.ts';
import type { GatewayContext } from '../../context.ts';
import { isJson, MAX_CAPTURE_BYTES, resultOf } from '../bodies.ts';
import { trace } from '../trace.ts';
import type { Stage, Visit } from '../visit.ts';

type Watched = NonNullable<Visit['watched']>;

/** A write's answer up to this size is read whole first, so that its triggers see the world after it. */
const MAX_HELD_BYTES = 8 * 1024 * 1024;
const SWITCHING_PROTOCOLS = 101;
/** The site gave the kept answer to an earlier request, and did nothing. */
const REPLAY_HEADER = 'idempotent-replayed';

function readAnswer(
  answer: IncomingMessage,
  { open }: Visit,
  { watch, memory }: Watched,
): Promise<Buffer | Unread> | undefined {
  if (open.isWrite && answer.headers['content-length'] !== undefined) return memory.read(answer, MAX_HELD_BYTES);
  const isCaptured = isJson(answer) && watch.watchers.some(({ readsResult }) => readsResult);
  return isCaptured ? memory.read(answer, MAX_CAPTURE_BYTES) : undefined;
}

/** An SDK site has undone a handler that failed, unless it names a fault of its own. */
function deliveryOf({ statusCode, headers }: IncomingMessage, { isSdkSite }: Visit): Delivery {
  if (isSdkSite && statusCode === 500 && !headers[FAULT_HEADER]) return 'refused';
  return deliveryOfStatus(statusCode as number, 'retry-after' in headers);
}

function reportLookalikes({ recorder }: GatewayContext, { env, call, answer, lookalikes = [] }: Visit): void {
  if ((answer?.statusCode ?? 502) >= 300) return;
  const detail = `${call.app} took another spelling of the trigger's path, so a fire may have been missed`;
  void recorder.report(env, { kind: 'path_ambiguous', detail }, idsOf(lookalikes));
}

async function detect(gateway: GatewayContext, visit: Visit, watched: Watched): Promise<void> {
  const { watch, args, memory } = watched;
  const { answer, failure, intercept, open } = visit;
  visit.answerBody ??= answer && (await readAnswer(answer, visit, watched));
  if (!visit.mayRewrite) visit.stored = trace(gateway, visit);
  else if (!answer || intercept?.drop || visit.response.destroyed) watch.forgoRewrites();
  // No answer came, and the env is marked. The 502 is ours, though a `status` predicate may ask for it.
  const delivery = answer ? deliveryOf(answer, visit) : 'refused';
  if (answer?.headers[REPLAY_HEADER] === 'true') watch.watchers = [];
  const readers: Readers = {
    args: () => args.read(),
    result: () => (answer ? resultOf(answer, visit.answerBody, memory) : { source: { value: intercept?.body } }),
  };
  const judge = (): Promise<Detected | undefined> =>
    watch.afterCall(readers, delivery, Boolean(answer) || failure === 'unknown');

  const isStillWriting = answer && open.isWrite && !Buffer.isBuffer(visit.answerBody) && !intercept?.drop;
  const holdsStatus = watch.watchers.some(
    ({ trigger, readsResult }) => trigger.barrier ?? trigger.rewrite ?? readsResult,
  );
  if (isStillWriting)
    visit.whenWritten = holdsStatus ? () => watch.checkState() : async () => watch.hold(await judge());
  if (!isStillWriting || holdsStatus) visit.detected = await judge();
}

/** Writes the request to the trajectory, and stores a detection if it matches any trigger. */
export const afterCall =
  (gateway: GatewayContext): Stage =>
  ({ state: { visit } }, next) => {
    if (visit.lookalikes) reportLookalikes(gateway, visit);
    // A WebSocket is not a request that the site has answered.
    if (visit.watched && visit.call.status !== SWITCHING_PROTOCOLS)
      return detect(gateway, visit, visit.watched).then(next);
    if (!visit.mayRewrite) visit.stored = trace(gateway, visit);
    return next();
  };
