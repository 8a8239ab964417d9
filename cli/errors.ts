import { causeOf } from '../lib/cause.ts';

/** A failure that the user can fix: shown as one line, without a stack. */
export class UserError extends Error {}

export const briefCauseOf = (error: unknown): string => causeOf(error).split('\n')[0] as string;
