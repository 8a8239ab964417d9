import { type Delivery, deliveryOfError, deliveryOfStatus } from '../../lib/delivery.ts';
import { shorten } from '../../triggers/labels.ts';

const MAX_WORDS_CHARS = 2000;

export const quoting = (message: string, words: string): string =>
  words.trim() ? `${message}: ${shorten(words.trim(), MAX_WORDS_CHARS)}` : message;

/** A task got no result. */
export class AgentError extends Error {
  constructor(
    message: string,
    readonly delivery: Delivery,
    /** What the agent said. It is kept out of `message`, which may reach a log. */
    readonly words = '',
  ) {
    super(message);
  }

  get withWords(): string {
    return quoting(this.message, this.words);
  }
}

const rootCause = (error: Error): Error => (error.cause instanceof Error ? rootCause(error.cause) : error);

export function toAgentError(error: unknown): AgentError {
  if (error instanceof AgentError) return error;
  const { code, message } = rootCause(error as Error) as NodeJS.ErrnoException;
  const cause = typeof code === 'string' ? code : message;
  return deliveryOfError(error) === 'not-sent'
    ? new AgentError(`could not reach the agent (${cause})`, 'not-sent')
    : new AgentError(`no answer came from the agent (${cause})`, 'unknown');
}

export function statusError(status: number, hasRetryAfter: boolean, words?: string): AgentError {
  const message = `the agent answered HTTP ${status}${status === 413 ? ': the task is too long for it' : ''}`;
  // We follow no redirect.
  return new AgentError(message, status < 400 ? 'refused' : deliveryOfStatus(status, hasRetryAfter), words);
}
