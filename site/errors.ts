import type { ZodError } from 'zod';

export interface ErrorOverrides {
  code?: string;
  status?: number;
}

/** Thrown by a handler to answer `{error, code}` with a status. Any other error is a 500 with its details hidden. */
export class SiteError extends Error {
  static readonly status: number = 500;
  static readonly code: string = 'error';
  readonly status: number;
  readonly code: string;

  constructor(message?: string, overrides: ErrorOverrides = {}) {
    super(message ?? new.target.code.replaceAll('_', ' '));
    this.status = overrides.status ?? new.target.status;
    this.code = overrides.code ?? new.target.code;
  }
}

const errorClass = (status: number, code: string): typeof SiteError =>
  class extends SiteError {
    static override readonly status = status;
    static override readonly code = code;
  };

export class BadRequest extends errorClass(400, 'bad_request') {}
export class InvalidParams extends errorClass(400, 'invalid_params') {}
export class InvalidPath extends errorClass(400, 'invalid_path') {}
export class Unauthorized extends errorClass(401, 'unauthorized') {}
export class Forbidden extends errorClass(403, 'forbidden') {}
export class NotFound extends errorClass(404, 'not_found') {}
export class Conflict extends errorClass(409, 'conflict') {}

/** The request failed, but may have changed data. */
export class OutcomeUnknown extends errorClass(500, 'outcome_unknown') {}

export class NotStored extends errorClass(500, 'not_stored') {
  constructor() {
    super('the site could not write to its data folder, so nothing has changed');
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

const ISSUES_SHOWN = 5;

export const describeIssues = (error: ZodError, ...root: string[]): string =>
  error.issues
    .slice(0, ISSUES_SHOWN)
    .map(({ path, message }) => [[...root, ...path].join('.'), message].filter(Boolean).join(': '))
    .join('; ');
