import { shorten } from '../../triggers/labels.ts';

const MAX_SHOWN_CHARS = 20_000;

export const count = (value: number): string => value.toLocaleString('en');

export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toPrecision(3))} s`;
  return ms < 3_600_000 ? `${Number((ms / 60_000).toFixed(1))} min` : `${Number((ms / 3_600_000).toFixed(1))} h`;
}

export const bytes = (size: number): string => (size < 1024 ? `${size} B` : `${(size / 1024).toFixed(1)} KiB`);

const CLOCK_FACE = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' } as const;
const timeFormat = new Intl.DateTimeFormat(undefined, { ...CLOCK_FACE, fractionalSecondDigits: 3 });
const dateFormat = new Intl.DateTimeFormat(undefined, { ...CLOCK_FACE, month: 'short', day: 'numeric' });

export const timeOfDay = (ms: number): string => timeFormat.format(ms);

export const dateAndTime = (instant: string | number): string => dateFormat.format(new Date(instant));

export const virtualTime = (instant: string, timeZone = 'UTC'): string =>
  new Date(instant).toLocaleString(undefined, {
    ...CLOCK_FACE,
    weekday: 'short',
    year: 'numeric',
    month: 'short',
    day: 'numeric',
    timeZone,
    timeZoneName: 'short',
  });

/** Text as it is, anything else as JSON; cut where a browser would slow down. */
export const asText = (value: unknown): string =>
  shorten(typeof value === 'string' ? value : JSON.stringify(value, null, 2), MAX_SHOWN_CHARS);
