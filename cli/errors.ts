/** A failure that the user can fix: shown as one line, without a stack. */
export class UserError extends Error {}

/** Node's connection errors can have a code and no message. */
export const causeOf = (error: unknown): string =>
  (error as Error).message?.split('\n')[0] || String((error as NodeJS.ErrnoException).code ?? error);
