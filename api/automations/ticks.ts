import { offsetsIn } from '../../triggers/time/hours.ts';
import { type Calendar, calendarsOf } from './cron.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
/** Dates and weekdays come round together after 28 years. */
const HORIZON_MS = 28 * 366 * DAY_MS;
/** More than any zone moves its clocks by. */
const SHIFT_MS = 3 * HOUR_MS;

/** The first time from `local` on whose day is in a calendar. Local times are written as if they were UTC. */
function firstOnDay(calendars: Calendar[], local: number): number {
  const day = new Date(local);
  const holdsDay = ({ month, dayOfMonth, dayOfWeek }: Calendar): boolean =>
    month.includes(day.getUTCMonth() + 1) &&
    dayOfMonth.includes(day.getUTCDate()) &&
    dayOfWeek.includes(day.getUTCDay());
  while (!calendars.some(holdsDay) && day.getTime() < local + HORIZON_MS) day.setUTCHours(24, 0, 0, 0);
  return day.getTime();
}

/** When a schedule next makes runs: none at a time that the clocks skip, and one at a named hour that they repeat. */
export function nextTicks(cron: string, timeZone: string, count: number, afterMs = Date.now()): Date[] {
  const calendars = calendarsOf(cron);
  const { hour: hours, minute: minutes, second: seconds } = calendars[0] as Calendar;
  const offsets = offsetsIn(timeZone);
  const offsetAt = (ms: number): number => offsets(ms * 1000) / 1000;
  function isSecondReading(ms: number): boolean {
    const setBack = offsetAt(ms - DAY_MS) - offsetAt(ms);
    return setBack > 0 && offsetAt(ms - setBack) !== offsetAt(ms);
  }

  const ticks: number[] = [];
  for (let at = afterMs - (afterMs % MINUTE_MS); ticks.length < count && at < afterMs + HORIZON_MS; ) {
    const local = new Date(at + offsetAt(at));
    const untilDay = firstOnDay(calendars, local.getTime()) - local.getTime();
    const minute = local.getUTCMinutes();
    const isInHour = untilDay === 0 && hours.includes(local.getUTCHours());
    if (isInHour && minutes.includes(minute) && (hours.length === 24 || !isSecondReading(at)))
      ticks.push(...seconds.map((second) => at + second * 1000).filter((tick) => tick > afterMs));
    const nextMinute = (isInHour && minutes.find((later) => later > minute)) || 60;
    at += Math.max((nextMinute - minute) * MINUTE_MS, untilDay - SHIFT_MS);
  }
  return ticks.slice(0, count).map((tick) => new Date(tick));
}
