/** Instants count from the epoch. Python keeps microseconds, so we do too. */
export type Micros = number;

export const SECOND: Micros = 1_000_000;
export const LAST_INSTANT: Micros = Date.UTC(9999, 11, 31) * 1000;

const DURATION = /^P(?=T?\d)(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$/;
const UNIT_SECONDS = [604_800, 86_400, 3600, 60, 1];
const INSTANT = /^(\d{4}-\d\d-\d\d)[Tt ]((?!24)\d\d:\d\d:\d\d)(\.\d+)?([Zz]|[+-]\d\d:\d\d)$/;

export function parseDuration(text: string): Micros {
  const parts = DURATION.exec(text.trim());
  if (!parts) throw new Error(`must be an ISO-8601 duration such as PT30M or P2D (no years or months), not '${text}'`);
  const seconds = UNIT_SECONDS.reduce((sum, unit, index) => sum + unit * Number(parts[index + 1] ?? 0), 0);
  if (seconds * SECOND > LAST_INSTANT) throw new Error('is out of representable range');
  return Math.round(seconds * SECOND);
}

export function parseInstant(text: string): Micros {
  const [, day, time, fraction = '0', offset] = INSTANT.exec(text.trim()) ?? [];
  const wholeMs = Date.parse(`${day}T${time}${offset?.toUpperCase()}`);
  // Date.parse lets 30 February roll over into March.
  if (Number.isNaN(wholeMs) || !new Date(`${day}T00:00:00Z`).toISOString().startsWith(String(day))) {
    throw new Error(
      `must be an RFC 3339 instant with seconds and an offset, such as 2030-01-31T09:00:00Z, not '${text}'`,
    );
  }
  return wholeMs * 1000 + Math.round(Number(fraction) * SECOND);
}

/** An instant, or a duration counted from the instant that the clock was set to. */
export type Moment = { instant: Micros } | { afterStart: Micros };

export const parseMoment = (text: string): Moment =>
  text.trim().startsWith('P') ? { afterStart: parseDuration(text) } : { instant: parseInstant(text) };

export const resolveMoment = (moment: Moment, t0: Micros): Micros =>
  'instant' in moment ? moment.instant : t0 + moment.afterStart;

/** The fraction has six digits, or is absent. */
export function formatInstant(instant: Micros): string {
  const seconds = Math.floor(Math.min(instant, LAST_INSTANT) / SECOND);
  const fraction = Math.min(Math.max(Math.floor(Math.min(instant, LAST_INSTANT) - seconds * SECOND), 0), SECOND - 1);
  const whole = new Date(seconds * 1000).toISOString().slice(0, 19);
  return `${whole}${fraction ? `.${String(fraction).padStart(6, '0')}` : ''}Z`;
}

/** Wall times end in +00:00, which tells them apart from virtual ones. */
export const formatWallTime = (ms: number): string => formatInstant(ms * 1000).replace('Z', '+00:00');
