import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { Delivery } from '../lib/delivery.ts';

/** Who a call to an upstream is from. */
export interface Caller {
  role?: string;
  /** Triggers and executors act for the world; everyone else is the agent. */
  forWorld: boolean;
  session?: string;
  idempotencyKey?: string;
}

export interface SiteCall {
  method: string;
  /** The path and query, encoded. */
  target: string;
  body?: unknown;
  caller: Caller;
  /** Sends the upstream's control token. */
  control?: boolean;
  timeoutMs: number;
}

export interface SiteResponse {
  status: number;
  delivery: Delivery;
  location?: string;
  text: string;
}

/** The headers by which a site learns who is calling. The gateway lets no client send them. */
export function callerHeaders(env: Env, upstream: Upstream, caller: Caller): Record<string, string> {
  const headers: Record<string, string> = {};
  if (caller.role) headers['agentenv-role'] = caller.role;
  if (upstream.roleKey) headers['agentenv-role-key'] = upstream.roleKey;
  if (env.live.dataKey) headers['agentenv-env'] = env.live.dataKey;
  if (env.setup.rollout) headers['agentenv-rollout'] = env.id;
  if (caller.forWorld) headers['agentenv-actor'] = 'world';
  if (caller.idempotencyKey) headers['idempotency-key'] = caller.idempotencyKey;
  return headers;
}
