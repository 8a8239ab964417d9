// The one place that decides what became of a call, be it the agent's request, its tool call, an action or a task.
import { INTERNAL_ERROR } from './json-rpc.ts';

/**
 * `landed`: the upstream did it. `refused`: it said no, and would again. `not-sent`: it did not get the call, or asks
 * for it later, so another try is safe. `unknown`: it may have acted.
 */
export type Delivery = 'landed' | 'refused' | 'not-sent' | 'unknown';

/** The call is known not to have been acted on. */
export class NotSent extends Error {}

/** The upstream may still be working on the call. */
export class CallTimeout extends Error {}

/** Its caller called it off after it was sent, so it may still land. */
export class CallCancelled extends Error {}

/** Failures to find a host, open a connection or trust it. A reset or a broken pipe may come after the request. */
const BEFORE_SENDING = new Set([
  'ECONNREFUSED',
  'ENOTFOUND',
  'EAI_AGAIN',
  'UND_ERR_CONNECT_TIMEOUT',
  'CERT_HAS_EXPIRED',
  'DEPTH_ZERO_SELF_SIGNED_CERT',
  'SELF_SIGNED_CERT_IN_CHAIN',
  'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
  'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
  'ERR_TLS_CERT_ALTNAME_INVALID',
]);

function wasNotSent(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  if (error instanceof NotSent) return true;
  // Node tries each address of a host, and reports them together.
  if (error instanceof AggregateError) return error.errors.length > 0 && error.errors.every(wasNotSent);
  const { code = '', syscall } = error as NodeJS.ErrnoException;
  return BEFORE_SENDING.has(code) || syscall === 'connect' || syscall === 'getaddrinfo' || wasNotSent(error.cause);
}

/** For a call that got no answer. */
export const deliveryOfError = (error: unknown): 'not-sent' | 'unknown' => (wasNotSent(error) ? 'not-sent' : 'unknown');

/** A 5xx may follow a commit, or come from a proxy that lost the answer. With Retry-After, a 503 asks for the call again. */
export function deliveryOfStatus(status: number, hasRetryAfter = false): Delivery {
  if (status === 429 || (status === 503 && hasRetryAfter)) return 'not-sent';
  if (status >= 500) return 'unknown';
  return status >= 400 ? 'refused' : 'landed';
}

/** For a JSON-RPC error. An internal one is a server's 500. */
export const deliveryOfRpcError = (code: number): Delivery => (code === INTERNAL_ERROR ? 'unknown' : 'refused');

/** For a tool's result. `fault` is an SDK site's word that the failure is its own. */
export function deliveryOfResult(isError: boolean | undefined, fault?: unknown): Delivery {
  if (!isError) return 'landed';
  if (fault === undefined) return 'refused';
  return fault === 'outcome_unknown' ? 'unknown' : 'not-sent';
}
