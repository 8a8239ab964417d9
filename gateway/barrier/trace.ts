import type { Env } from '../../api/env.ts';
import { isExecutorRole } from '../../triggers/config.ts';
import { virtualStamp } from '../../triggers/time/clock.ts';
import { formatWallTime } from '../../triggers/time/instants.ts';

/** A trajectory line for something that happens now. */
export function traceLine(env: Env, eventType: string, fields: object): object {
  const now = Date.now();
  return { event_type: eventType, timestamp_utc: formatWallTime(now), ...virtualStamp(env.live.clock, now), ...fields };
}

/** Set on the lines of executors, which act for the world. */
export const actorOf = ({ live }: Env, role: string): 'world' | undefined =>
  isExecutorRole(live.config, role) ? 'world' : undefined;
