// What a running `up` leaves in its data folder for the other commands.
import { existsSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const DEFAULT_DATA_DIR = '.stagecue';

export interface Instance {
  url: string;
  console: string;
  temporalUi?: string;
}

export const INSTANCE_FILE = 'instance.json';

/** Gives the function that withdraws it. */
export function publishInstance(dataDir: string, instance: Instance): () => void {
  const file = join(dataDir, INSTANCE_FILE);
  writeFileSync(`${file}.new`, `${JSON.stringify(instance, null, 2)}\n`);
  renameSync(`${file}.new`, file);
  return () => rmSync(file, { force: true });
}

/** For the holder of the folder's lock: whether the last `up` ended without withdrawing. */
export const wasKilled = (dataDir: string): boolean => existsSync(join(dataDir, INSTANCE_FILE));
