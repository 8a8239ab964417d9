import { CronExpressionParser } from 'cron-parser';
import { offsetsIn } from '../../triggers/time/hours.ts';

/** The values that each field allows. Sunday is 0. */
export type Calendar = Record<'second' | 'minute' | 'hour' | 'dayOfMonth' | 'month' | 'dayOfWeek', number[]>;

const range = (first: number, last: number): number[] => Array.from({ length: last - first + 1 }, (_, i) => first + i);

/**
 * With both day fields set, cron runs on a day that matches either, and a Temporal calendar on one that
 * matches both. Such a line therefore becomes two calendars.
 */
export function calendarsOf(cron: string): Calendar[] {
  const line = cron.trim();
  if (!line.startsWith('@') && ![5, 6].includes(line.split(/\s+/).length)) {
    throw new Error('must have five fields, as in "0 9 * * 1-5", or six with seconds first');
  }
  if (/#|(?<![a-z])[LH](?![a-z])/i.test(line)) throw new Error('must not use L, H or #');
  const { second, minute, hour, dayOfMonth, month, dayOfWeek } = CronExpressionParser.parse(line).fields;
  const calendar: Calendar = {
    second: [...second.values],
    minute: [...minute.values],
    hour: [...hour.values],
    dayOfMonth: dayOfMonth.values.map(Number),
    month: [...month.values],
    dayOfWeek: [...new Set(dayOfWeek.values.map((day) => Number(day) % 7))],
  };
  if (dayOfMonth.isWildcard || dayOfWeek.isWildcard) return [calendar];
  return [
    { ...calendar, dayOfWeek: range(0, 6) },
    { ...calendar, dayOfMonth: range(1, 31) },
  ];
}

/** Intl takes any case and some abbreviations, and Temporal only the names of the IANA database. */
export function ianaName(timeZone: string): string {
  const name = new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  if (/^([+-]|SystemV)/.test(name)) throw new RangeError(`${name} is not in the IANA database`);
  return name;
}

const DAY_MS = 86_400_000;

/** The local time of a tick with a fixed hour, if the clocks go back and so show that time twice. */
export function repeatedLocalTime(cron: string, timeZone: string, dueMs: number): string | undefined {
  if (calendarsOf(cron).every(({ hour }) => hour.length === 24)) return undefined;
  const offsets = offsetsIn(timeZone);
  const offsetAt = (ms: number): number => offsets(ms * 1000) / 1000;
  const setBack = offsetAt(dueMs - DAY_MS) - offsetAt(dueMs + DAY_MS);
  if (setBack <= 0 || offsetAt(dueMs - setBack) === offsetAt(dueMs + setBack)) return undefined;
  return new Date(dueMs + offsetAt(dueMs)).toISOString().slice(0, 19);
}
