import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import { type Delivery, NotSent } from '../lib/delivery.ts';
import type { FormValues } from '../triggers/templates.ts';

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
  /** Sent as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
  form?: FormValues;
  /** The page whose form gives the other fields. */
  formFrom?: { target: string; select?: string };
  /** Sending it twice does no harm. By default that holds for GET and HEAD. */
  isRepeatable?: boolean;
  /** It only reads, whatever its method. */
  isCheck?: boolean;
  /** Runs once the signing in and the fetching of a form are done, and stops the call by rejecting. */
  beforeSending?(): Promise<void>;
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
  /** It is the login page of one of the site's identities, or a redirect to it. */
  leadsToLogin: boolean;
  showsFormAgain: boolean;
  /** To be hidden in whatever is quoted of it. */
  secrets: string[];
}

/** The call was not sent, and a second try would go the same way. The message is ours, and safe to log. */
export class CannotSend extends Error {}

/** The call was not sent, since the site failed a request that comes before it. The message is safe to log. */
export class NotReady extends NotSent {}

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
