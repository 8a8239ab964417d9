import { type Logger, levels, pino } from 'pino';
import { UserError } from '../errors.ts';

const LEVELS = [...Object.keys(levels.values), 'silent'];

function forPeople(line: string): string {
  const { level, time, msg, pid: _, hostname: __, ...fields } = JSON.parse(line);
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return `${new Date(time).toTimeString().slice(0, 8)} ${levels.labels[level]} ${msg}${details.join('')}\n`;
}

export function createLog(format: 'text' | 'json'): Logger {
  const level = process.env.STAGECUE_LOG_LEVEL || 'info';
  if (!LEVELS.includes(level)) throw new UserError(`STAGECUE_LOG_LEVEL must be one of ${LEVELS.join(', ')}`);
  return pino({ level }, { write: (line) => process.stderr.write(format === 'json' ? line : forPeople(line)) });
}
