// Programs that tests need, installed when the machine lacks them.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import which from 'which';
import { cacheDir, findConda, installFromCondaForge } from '../../cli/embedded/conda.ts';
import { findBinDir } from '../../cli/embedded/postgres.ts';

/** The folder that holds `program`, or undefined without a conda client. */
export async function fromCondaForge(name, program) {
  const prefix = join(cacheDir(), 'test-programs', name);
  if (existsSync(join(prefix, 'bin', program))) return join(prefix, 'bin');
  const conda = findConda();
  if (!conda) return undefined;
  console.log(`Installing ${name} (once)...`);
  return installFromCondaForge(conda, name, prefix);
}

/** Tests run several processes on one database, which PGlite cannot serve. */
export async function requirePostgres() {
  if (findBinDir()) return;
  await install('postgresql', 'initdb');
  if (!findBinDir()) throw new Error('The tests need Postgres. Install it, or micromamba, with which they fetch it.');
}

/** macOS has its own sandbox. */
export async function requireSandbox() {
  const isThere = () => process.platform !== 'linux' || which.sync('bwrap', { nothrow: true });
  if (!isThere()) await install('bubblewrap', 'bwrap');
  if (!isThere()) throw new Error('The tests need bubblewrap. Install it, or micromamba, with which they fetch it.');
}

/** For a package that has the same name in conda-forge and Debian. */
async function install(name, program) {
  const binDir = await fromCondaForge(name, program);
  if (binDir) process.env.PATH += delimiter + binDir;
  else if (process.getuid?.() === 0 && which.sync('apt-get', { nothrow: true })) {
    const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
    execSync(`apt-get update -qq && apt-get install -y -qq ${name}`, { stdio: 'ignore', env });
  }
}
