import { hasBody } from '../../../lib/proxy.ts';
import { applyLatency } from '../../barrier/intercepts.ts';
import { MAX_ARGS_BYTES, readableEncodings } from '../bodies.ts';
import type { Stage, Visit } from '../visit.ts';

const FOR_CACHES = ['if-none-match', 'if-modified-since', 'range', 'if-range'];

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

  visit.mayRewrite = watch.mayRewrite;
  // The site would answer with a part of the page, or with none, and the caller would keep to the copy that it has.
  if (visit.mayRewrite && request.method === 'GET') for (const name of FOR_CACHES) delete request.headers[name];
  const readsResult = watch.watchers.some((watcher) => watcher.readsResult);
  if (!readsResult && !visit.mayRewrite) return;
  const offered = request.headers['accept-encoding'];
  if (offered) request.headers['accept-encoding'] = readableEncodings(offered);
  // The site would run its handler and keep the result from us. The caller still gets no body.
  if (readsResult && request.method === 'HEAD') request.method = 'GET';
}

/** Fires the triggers that act before the call, and has a write wait until the last one's state has been checked. */
export const beforeCall: Stage = ({ state: { visit } }, next) =>
  visit.watched ? prepare(visit, visit.watched).then(next) : next();
