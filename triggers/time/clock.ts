import { formatInstant, LAST_INSTANT, type Micros } from './instants.ts';

/** A set clock: it read `virtual` at wall time `wallMs`, and has run at `rate` since. */
export interface Clock {
  t0: Micros;
  virtual: Micros;
  wallMs: number;
  rate: number;
  timeZone?: string;
}

export const MAX_RATE = 86_400;

export const virtualTime = (clock: Clock, wallMs: number): Micros =>
  Math.min(clock.virtual + Math.round(Math.max(wallMs - clock.wallMs, 0) * 1000 * clock.rate), LAST_INSTANT);

/** The wall time at which the clock gets to `instant` by itself; a frozen clock never does. */
export function wallTimeOf(clock: Clock, instant: Micros): number {
  if (instant <= clock.virtual) return clock.wallMs;
  return clock.wallMs + Math.ceil((instant - clock.virtual) / 1000 / clock.rate);
}

/** What a log line carries while the clock is set. */
export const virtualStamp = (clock: Clock | null, wallMs: number): { virtual_time?: string } =>
  clock ? { virtual_time: formatInstant(virtualTime(clock, wallMs)) } : {};
