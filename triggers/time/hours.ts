import { type Micros, SECOND } from './instants.ts';

export const DAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'] as const;

export interface Hours {
  start: string;
  end: string;
  utc_offset?: string;
  time_zone?: string;
  days?: (typeof DAYS)[number][];
}

const MINUTE: Micros = 60 * SECOND;
const HOUR: Micros = 60 * MINUTE;
const DAY: Micros = 24 * HOUR;
const EPOCH_WEEKDAY = DAYS.indexOf('thu');

/** `HH:MM`, with or without a sign. */
function span(text: string): Micros {
  const [, sign, hours = 0, minutes = 0] = /([+-]?)(\d\d):(\d\d)/.exec(text) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

/** Reads a zone's offset from UTC at any instant. Throws for a zone that does not exist. */
export function offsetsIn(timeZone: string): (instant: Micros) => Micros {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  return (instant) => span(format.format(Math.floor(instant / 1000)));
}

/** When local clocks first show `local`, or jump past it for daylight saving. */
function firstReading(local: Micros, offsetAt: (instant: Micros) => Micros): Micros {
  let instant = local - Math.max(offsetAt(local - DAY), offsetAt(local + DAY));
  while (instant + offsetAt(instant) < local) instant += MINUTE;
  return instant;
}

/** `now` if it is within the hours, else the next time they open. A shift past midnight belongs to its first day. */
export function nextOpening(hours: Hours, now: Micros): Micros {
  const offsetAt = hours.time_zone ? offsetsIn(hours.time_zone) : () => span(hours.utc_offset ?? '+00:00');
  const [start, end] = [span(hours.start), span(hours.end)];
  for (let day = Math.floor((now + offsetAt(now)) / DAY) - 1; ; day++) {
    const weekday = DAYS.at((day + EPOCH_WEEKDAY) % 7) as (typeof DAYS)[number];
    if (hours.days && !hours.days.includes(weekday)) continue;
    const opens = firstReading(day * DAY + start, offsetAt);
    const closes = firstReading(day * DAY + end + (end < start ? DAY : 0), offsetAt);
    if (opens < closes && now < closes) return Math.max(now, opens);
  }
}
