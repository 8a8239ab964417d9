import { execFile } from 'node:child_process';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';

export const cacheDir = (): string => join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'stagecue');

export const findConda = (): string | undefined =>
  ['micromamba', 'mamba', 'conda'].find((name) => which.sync(name, { nothrow: true }));

/** Gives the folder of the package's programs. */
export async function installFromCondaForge(conda: string, name: string, prefix: string): Promise<string> {
  await promisify(execFile)(conda, [
    'create',
    '-y',
    '-q',
    '-p',
    prefix,
    '--override-channels',
    '-c',
    'conda-forge',
    name,
  ]);
  return join(prefix, 'bin');
}
