import type { Context } from 'koa';
import type { Logger } from 'pino';
import { Refusal } from '../lib/issues.ts';
import { isDatabaseDown } from '../store/database.ts';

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

const HEADERS: Partial<Record<ErrorCode, Record<string, string>>> = {
  'invalid-token': { 'WWW-Authenticate': 'Bearer' },
  'backlog-full': { 'Retry-After': '60' },
  unavailable: { 'Retry-After': '5' },
};

export class ApiError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message = '') {
    super(message);
    this.code = code;
  }
}

export const backlogFull = (): ApiError =>
  new ApiError('backlog-full', 'too many runs are waiting; see limits.backlog');

function toApiError(error: Error, log: Logger): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof Refusal) return new ApiError('invalid-request', error.message);
  if (isDatabaseDown(error)) return new ApiError('unavailable', 'the database cannot be reached; send the call again');
  // Only the kind and the place: a message could quote a body.
  const at = error.stack?.split('\n').filter((line) => line.startsWith('    at '));
  log.error({ kind: error.name, code: (error as NodeJS.ErrnoException).code, at }, 'An automation route failed');
  return new ApiError('internal-error');
}

export function answerError(ctx: Context, error: unknown, log: Logger): ErrorCode {
  const { code, message } = toApiError(error as Error, log);
  ctx.status = STATUSES[code];
  ctx.set(HEADERS[code] ?? {});
  // Node would otherwise read the rest of the body, to keep the connection.
  if (!ctx.req.complete) ctx.set('Connection', 'close');
  ctx.body = message ? { error: code, message } : { error: code };
  return code;
}
