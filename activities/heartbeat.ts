import { Context } from '@temporalio/activity';

const HEARTBEAT_MS = 250;

/** Rejects when the activity is cancelled. The work itself goes on. */
export function heartbeating<T>(work: Promise<T>): Promise<T> {
  const context = Context.current();
  const heartbeat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  return Promise.race([work, context.cancelled]).finally(() => clearInterval(heartbeat));
}
