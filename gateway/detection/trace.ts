import type { Env } from '../../triggers/env.ts';
import { virtualStamp } from '../../triggers/time/clock.ts';
import { formatWallTime } from '../../triggers/time/instants.ts';

/** A trajectory line for something that happens now. */
export function traceLine(env: Env, eventType: string, fields: object): object {
  const now = Date.now();
  return { event_type: eventType, timestamp_utc: formatWallTime(now), ...virtualStamp(env.live.clock, now), ...fields };
}
