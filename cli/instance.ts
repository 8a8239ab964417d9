// What a running `up` leaves in its data folder for the other commands.
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { DatabaseAddress } from '../store/database.ts';
import { UserError } from './errors.ts';
import { variable } from './variables.ts';

export const DEFAULT_DATA_DIR = '.stagecue';

export interface Instance {
  url: string;
  console: string;
  temporalUi?: string;
}

export const INSTANCE_FILE = 'instance.json';
const DATABASE_FILE = 'database.json';

function writeWhole(file: string, value: object): void {
  writeFileSync(`${file}.new`, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

/** Gives the function that withdraws it. */
export function publishInstance(dataDir: string, instance: Instance, embedded?: DatabaseAddress): () => void {
  if (embedded) writeWhole(join(dataDir, DATABASE_FILE), { url: embedded.url, singleSession: embedded.singleSession });
  writeWhole(join(dataDir, INSTANCE_FILE), instance);
  return () => {
    for (const name of [INSTANCE_FILE, DATABASE_FILE]) rmSync(join(dataDir, name), { force: true });
  };
}

/** For the holder of the folder's lock: whether the last `up` ended without withdrawing. */
export const wasKilled = (dataDir: string): boolean => existsSync(join(dataDir, INSTANCE_FILE));

/** The installation's database: DATABASE_URL, or the embedded one of the `up` that runs on `dataDir`. */
export function databaseOf(dataDir: string): DatabaseAddress {
  const url = variable('DATABASE_URL');
  if (url) return { url };
  const file = join(dataDir, DATABASE_FILE);
  if (existsSync(file)) return JSON.parse(readFileSync(file, 'utf8'));
  throw new UserError(`Nothing runs on ${dataDir}. Start "stagecue up", pass its --data, or set DATABASE_URL.`);
}
