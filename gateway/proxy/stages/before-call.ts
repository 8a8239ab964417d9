import { hasBody } from '../../../lib/proxy.ts';
import { applyLatency } from '../../barrier/intercepts.ts';
import { MAX_ARGS_BYTES, readableEncodings } from '../bodies.ts';
import type { Stage, Visit } from '../visit.ts';

async function prepare(visit: Visit, { watch, args, memory }: NonNullable<Visit['watched']>): Promise<void> {
  const { request, open } = visit;
  // Node drops an unread body when its caller leaves, so one that may have to wait is read first.
  if (hasBody(request) && (watch.mayWait || visit.body)) {
    const body = visit.body ?? (await memory.read(request, MAX_ARGS_BYTES));
    if (Buffer.isBuffer(body)) visit.body = body;
    // It will not be forwarded, so there is nothing to judge.
    if (body === 'cut off') return;
    if (watch.watchers.some(({ readsArgs }) => readsArgs)) args.listen(body);
  }
  visit.intercept = await applyLatency(await watch.beforeCall({ args: () => args.read() }));
  if (visit.intercept?.status === undefined && visit.destination) await watch.awaitTurn(open);

  if (!watch.watchers.some(({ readsResult }) => readsResult)) return;
  const offered = request.headers['accept-encoding'];
  if (offered) request.headers['accept-encoding'] = readableEncodings(offered);
  // The site would run its handler and keep the result from us. The caller still gets no body.
  if (request.method === 'HEAD') request.method = 'GET';
}

/** Fires the triggers that act before the call, and has a write wait until the last one's state has been checked. */
export const beforeCall: Stage = ({ state: { visit } }, next) =>
  visit.watched ? prepare(visit, visit.watched).then(next) : next();
