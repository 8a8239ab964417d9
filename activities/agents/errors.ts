import { wasNotSent } from '../not-sent.ts';

/**
 * What is known of a task that got no answer. `not-sent`: the agent does not have it, and another try is safe.
 * `refused`: the agent turned it down, and would again. `unknown`: the agent may have it.
 */
export type Delivery = 'not-sent' | 'refused' | 'unknown';

export class AgentError extends Error {
  readonly delivery: Delivery;

  constructor(message: string, delivery: Delivery) {
    super(message);
    this.delivery = delivery;
  }
}

const rootCause = (error: Error): Error => (error.cause instanceof Error ? rootCause(error.cause) : error);

export function toAgentError(error: unknown): AgentError {
  if (error instanceof AgentError) return error;
  const { code, message } = rootCause(error as Error) as NodeJS.ErrnoException;
  const cause = typeof code === 'string' ? code : message;
  return wasNotSent(error)
    ? new AgentError(`could not reach the agent (${cause})`, 'not-sent')
    : new AgentError(`no answer came from the agent (${cause})`, 'unknown');
}

/** A bare 503 may come from a proxy that lost the agent midway; with Retry-After it asks for the request again. */
export function statusError(status: number, hasRetryAfter: boolean): AgentError {
  const message = `the agent answered HTTP ${status}${status === 413 ? ': the task is too long for it' : ''}`;
  if (status === 429 || (status === 503 && hasRetryAfter)) return new AgentError(message, 'not-sent');
  return new AgentError(message, status < 500 ? 'refused' : 'unknown');
}
