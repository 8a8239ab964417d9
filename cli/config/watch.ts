import { statSync } from 'node:fs';
import type { Logger } from 'pino';
import { isDatabaseDown } from '../../lib/cause.ts';
import { repeat } from '../../lib/repeat.ts';
import { briefCauseOf, UserError } from '../errors.ts';
import { type Config, loadConfig } from './load.ts';
import { readText } from './source.ts';

// Polled, since change events are lost when an editor replaces the file, and across container mounts.
const POLL_MS = 250;

function stampOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}

/** Calls `apply` with each valid edit, one at a time. Gives the function that stops watching. */
export function watchConfig(first: Config, log: Logger, apply: (config: Config) => unknown): () => Promise<void> {
  const { file } = first;
  let appliedText: string | undefined = first.text;
  let handled: string | undefined;
  let seen = stampOf(file);

  /** False if the same content should be tried again. */
  async function reload(): Promise<boolean> {
    try {
      const text = readText(file);
      if (text === appliedText) return true;
      appliedText = undefined;
      const config = loadConfig(file, text);
      // An editor empties the file before it writes, and applying that would forget what has fired.
      if (config.source.value === null) throw new UserError(`${file} is empty; write {} to remove everything`);
      await apply(config);
      appliedText = text;
      log.info(`Reloaded ${file}`);
      return true;
    } catch (error) {
      log.error(`${briefCauseOf(error)} (the last good config keeps running)`);
      return error instanceof UserError || !isDatabaseDown(error);
    }
  }

  async function look(): Promise<void> {
    const stamp = stampOf(file);
    const isAtRest = stamp === seen;
    seen = stamp;
    if (isAtRest && stamp !== handled && (await reload())) handled = stamp;
  }

  return repeat(`watch ${file}`, POLL_MS, log, look, { waitsFirst: true }).stop;
}
