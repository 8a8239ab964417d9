import type { Logger } from 'pino';
import { TooManyWaiting } from '../lib/batches.ts';
import { isDatabaseDown } from '../lib/cause.ts';
import { Refusal } from '../lib/issues.ts';

const STATUSES = {
  'invalid-request': 400,
  'invalid-token': 401,
  forbidden: 403,
  'not-found': 404,
  'method-not-allowed': 405,
  paused: 409,
  'name-taken': 409,
  'managed-by-config': 409,
  'run-finished': 409,
  'payload-pruned': 410,
  'request-too-large': 413,
  'backlog-full': 429,
  'internal-error': 500,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof STATUSES;

/** A refusal with a code. The automation routes answer with the code, and the env routes with the status alone. */
export class ApiError extends Refusal {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message = '') {
    super(message, { status: STATUSES[code] });
    this.code = code;
  }
}

export const tooLarge = (limit: number): ApiError =>
  new ApiError('request-too-large', `the body is over ${limit} bytes`);

export const backlogFull = (): ApiError =>
  new ApiError('backlog-full', 'too many runs are waiting; see limits.backlog');

/** What to tell the caller of any failure. One that we did not expect is logged. */
export function asRefusal(error: unknown, log: Logger): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof TooManyWaiting) return new ApiError('unavailable', error.message);
  if (isDatabaseDown(error)) return new ApiError('unavailable', 'Postgres is unreachable; try again');
  // Not the message, which might quote a request.
  const { name, stack = '', code } = error as NodeJS.ErrnoException;
  log.error({ name, code, frames: stack.split('\n').filter((line) => /^\s+at /.test(line)) }, 'A request failed');
  return new ApiError('internal-error', 'the gateway failed; its log has the cause');
}
