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

/** True only when the request is known never to have left, so that sending it again cannot double it. */
export function wasNotSent(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  // Node tries each address of a host, and reports them together.
  if (error instanceof AggregateError) return error.errors.length > 0 && error.errors.every(wasNotSent);
  const { code = '', syscall } = error as NodeJS.ErrnoException;
  return BEFORE_SENDING.has(code) || syscall === 'connect' || syscall === 'getaddrinfo' || wasNotSent(error.cause);
}
