import { recordsBodies } from '../../api/env.ts';
import { redactRecorded } from '../../triggers/recorded.ts';
import { STORE_WAIT_MS } from '../barrier/recorder.ts';
import { actorOf, traceLine } from '../barrier/trace.ts';
import type { GatewayContext } from '../context.ts';
import type { Visit } from './visit.ts';

/** Writes a request to the trajectory, if it goes there. */
export function trace(
  { recorder }: GatewayContext,
  { env, address, mount, open, watched, call, intercept, failure, recordedAt, recording, isAgents }: Visit,
  rewrittenBy: string[] = [],
): Promise<unknown> | undefined {
  if (recordedAt === undefined) return undefined;
  const { app, method, path, op, status, role } = call;
  const fields = {
    route: address.route,
    service: app,
    host: (address.isProxied && mount.host) || undefined,
    method,
    path,
    op,
    status,
    role,
    actor: actorOf(env, role) ?? (address.route === 'svc' && isAgents ? 'agent' : undefined),
    stands_for: call.standsFor,
    duration_ms: Date.now() - recordedAt,
    intercepted: intercept && true,
    rewritten_by: rewrittenBy.length > 0 ? rewrittenBy : undefined,
    unanswered: failure === 'unknown' || undefined,
    ...(recording && redactRecorded(recording, recordsBodies(env) ?? [])),
  };
  const line = traceLine(env, 'http_request', fields);
  // The order of writes and fires must hold across gateways, so only a plain read's answer goes out before its line.
  if (!open.isWrite && !watched && !recording) return recorder.recordSoon(env, { line });
  return recorder.briefly(env, STORE_WAIT_MS, recorder.record(env, { line }));
}
