// The answers that the gateway gives in place of the one that was asked for.
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Env } from '../api/env.ts';
import { Denied, UnprovenExecutor } from '../envs/access.ts';
import { Refusal } from '../lib/issues.ts';
import { readCauses } from '../store/envs/intents.ts';
import { reportUnserved } from './barrier/unserved.ts';
import type { GatewayContext } from './context.ts';

export const PROXY_CHALLENGE = 'Basic realm="proxy"';

/** The env has been marked for it already. */
export class Reported extends Refusal {}

/** A limit of ours keeps a call from an upstream that might have taken it. So does any 413. */
export class OverLimit extends Refusal {}

/** Marks the env if an agent's call is refused for a reason of ours, or an executor's for want of its key. */
export async function reportRefusal(
  gateway: GatewayContext,
  env: Env,
  request: IncomingMessage,
  refusal: Refusal,
): Promise<void> {
  if (refusal.status >= 500 && !(refusal instanceof Reported)) await reportUnserved(gateway, env, refusal.message);
  if (refusal.status === 413 || refusal instanceof OverLimit)
    await reportUnserved(gateway, env, refusal.message, 'agent');
  if (!(refusal instanceof UnprovenExecutor)) return;
  // It may well report its task as done all the same.
  const role = String(request.headers['agentenv-role']).trim();
  const instructing = await readCauses(gateway.db, env.ref, role).catch(() => []);
  if (instructing.length === 0) return;
  const detail = `a call in the executor role '${role}' was refused for want of its key, which is in the executor's message`;
  void gateway.recorder.report(
    env,
    { kind: 'executor_refused', detail },
    instructing.map(({ trigger_id }) => trigger_id),
  );
}

export function sendRefusal(response: ServerResponse, refusal: Refusal, isPlain: boolean): void {
  if (response.headersSent) {
    response.destroy();
    return;
  }
  const { status, message: error } = refusal;
  response.statusCode = status;
  response.statusMessage = STATUS_CODES[status] as string;
  response.setHeader('content-type', 'application/json; charset=utf-8');
  if (status === 407) response.setHeader('proxy-authenticate', PROXY_CHALLENGE);
  if (status === 503) response.setHeader('retry-after', '1');
  // The rest of a body that is too large is not worth reading.
  if (status === 413) response.setHeader('connection', 'close');
  response.end(JSON.stringify(isPlain && !(refusal instanceof Denied) ? { error } : { ok: false, error }));
}
