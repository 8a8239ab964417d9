import type { Logger } from 'pino';
import { isDatabaseDown } from '../../lib/cause.ts';
import { repeat } from '../../lib/repeat.ts';
import { briefCauseOf, UserError } from '../errors.ts';
import { stampOf } from './files.ts';
import { type Config, loadConfig } from './load.ts';
import { readText } from './source.ts';

// Polled, since change events are lost when an editor replaces the file, and across container mounts.
const POLL_MS = 250;

/**
 * Calls `apply` with each valid edit of the file, or of one that its tasks name, one at a time. `report` is told why
 * an edit was refused, or nothing once the file is in force again. Gives the function that stops watching.
 */
export function watchConfig(
  first: Config,
  log: Logger,
  apply: (config: Config) => unknown,
  report?: (refusal?: string) => Promise<void>,
): () => Promise<void> {
  const { file } = first;
  let appliedText: string | undefined = first.text;
  let handled: string | undefined;
  let refusal: string | undefined;
  let reported: string | undefined;
  let { taskFiles } = first;
  // Those of the last load, which may have failed on one of them.
  let watched = new Set(taskFiles.keys());
  const stampOfAll = (): string => [file, ...watched].map(stampOf).join();
  let seen = stampOfAll();

  /** False if the same content should be tried again. */
  async function reload(): Promise<boolean> {
    refusal = undefined;
    try {
      const text = readText(file);
      if (text === appliedText && [...taskFiles].every(([named, stamp]) => stampOf(named) === stamp)) return true;
      appliedText = undefined;
      watched = new Set();
      const config = loadConfig(file, text, (named) => watched.add(named));
      // An editor empties the file before it writes, and applying that would forget what has fired.
      if (config.source.value === null) throw new UserError(`${file} is empty; write {} to remove everything`);
      await apply(config);
      appliedText = text;
      taskFiles = config.taskFiles;
      log.info(`Reloaded ${file}`);
      return true;
    } catch (error) {
      refusal = briefCauseOf(error);
      log.error(`${refusal} (the last good config keeps running)`);
      return error instanceof UserError || !isDatabaseDown(error);
    }
  }

  async function look(): Promise<void> {
    const stamp = stampOfAll();
    const isAtRest = stamp === seen;
    seen = stamp;
    if (isAtRest && stamp !== handled && (await reload())) handled = stamp;
    if (refusal === reported) return;
    await report?.(refusal);
    reported = refusal;
  }

  return repeat(`watch ${file}`, POLL_MS, log, look, { waitsFirst: true }).stop;
}
