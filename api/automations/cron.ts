import { CronExpressionParser, type CronFieldCollection } from 'cron-parser';
import { own } from '../../lib/issues.ts';
import { offsetsIn } from '../../triggers/time/hours.ts';

/** The values that each field allows. Sunday is 0. */
export type Calendar = Record<'second' | 'minute' | 'hour' | 'dayOfMonth' | 'month' | 'dayOfWeek', number[]>;

const range = (first: number, last: number): number[] => Array.from({ length: last - first + 1 }, (_, i) => first + i);

const NAMED: Record<string, string> = {
  '@yearly': '0 0 1 1 *',
  '@annually': '0 0 1 1 *',
  '@monthly': '0 0 1 * *',
  '@weekly': '0 0 * * 0',
  '@daily': '0 0 * * *',
  '@midnight': '0 0 * * *',
  '@hourly': '0 * * * *',
  '@minutely': '* * * * *',
  '@secondly': '* * * * * *',
  '@weekdays': '0 0 * * 1-5',
  '@weekends': '0 0 * * 0,6',
};

const FIELDS = [
  'seconds from 0 to 59',
  'minutes from 0 to 59',
  'hours from 0 to 23',
  'days of the month from 1 to 31',
  'months from 1 to 12, or JAN to DEC',
  'days of the week from 0 to 7, or SUN to SAT',
];

/** Six, with seconds first. */
export function fieldsOf(cron: string): string[] {
  const line = own(NAMED, cron.trim()) ?? cron.trim();
  if (line.startsWith('@')) throw new Error(`must be five fields, or one of ${Object.keys(NAMED).join(', ')}`);
  const fields = line.split(/\s+/);
  if (![5, 6].includes(fields.length))
    throw new Error('must have five fields, as in "0 9 * * 1-5", or six with seconds first');
  if (/#|(?<![a-z])[LH](?![a-z])/i.test(line)) throw new Error('must not use L, H or #');
  return fields.length === 5 ? ['0', ...fields] : fields;
}

/** Tries each field alone, so that the message can name the one at fault. */
function faultIn(fields: string[]): string {
  for (const [at, field] of fields.entries()) {
    try {
      CronExpressionParser.parse(FIELDS.map((_, index) => (index === at ? field : '*')).join(' '));
    } catch {
      return `must give ${FIELDS[at]}, each once, as in *, 5, 1-5, 1,3 or */2, not '${field}'`;
    }
  }
  return 'names a day that its month does not have';
}

/** As in Vixie cron, a day must match both day fields if either begins with a star. Otherwise one is enough. */
export const needsBothDays = ([, , , dayOfMonth, , dayOfWeek]: string[]): boolean =>
  [dayOfMonth, dayOfWeek].some((field = '') => /^[*?]/.test(field));

function parse(fields: string[]): CronFieldCollection {
  try {
    return CronExpressionParser.parse(fields.join(' ')).fields;
  } catch {
    throw new Error(faultIn(fields));
  }
}

/** A Temporal calendar needs both day fields to match, so a line for which one is enough becomes two calendars. */
export function calendarsOf(cron: string): Calendar[] {
  const fields = fieldsOf(cron);
  const { second, minute, hour, dayOfMonth, month, dayOfWeek } = parse(fields);
  const calendar: Calendar = {
    second: [...second.values],
    minute: [...minute.values],
    hour: [...hour.values],
    dayOfMonth: dayOfMonth.values.map(Number),
    month: [...month.values],
    dayOfWeek: [...new Set(dayOfWeek.values.map((day) => Number(day) % 7))],
  };
  if (needsBothDays(fields)) return [calendar];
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
