// The last release, built from git history into .scratch/.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { findTemporal } from '../../cli/embedded/temporal.ts';
import { ROOT } from '../cli/support.ts';
import { scratchDir } from '../support/services.ts';

const COMMIT = 'e956de0a1ddc6b880739b928e2c8e5c0c49f11bd';

const temporal = await findTemporal(console.log);

/** Gives the folder of the built package. */
export function buildRelease() {
  const folder = join(ROOT, '.scratch', `release-${COMMIT.slice(0, 7)}`);
  if (existsSync(folder)) return folder;
  console.log(`Building ${COMMIT.slice(0, 7)} (once)...`);
  // Built aside and renamed, so that a build that failed is never taken for the release.
  const draft = `${folder}.new`;
  const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, stdio: ['ignore', 'ignore', 'inherit'] });
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  try {
    run(ROOT, 'git', 'cat-file', '-e', COMMIT);
  } catch {
    // A shallow clone lacks it.
    run(ROOT, 'git', 'fetch', 'origin', COMMIT);
  }
  run(ROOT, 'git', 'archive', '--output', join(draft, 'source.tar'), COMMIT);
  run(draft, 'tar', '-xf', 'source.tar');
  run(draft, 'npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit');
  run(draft, 'npm', 'run', 'build');
  renameSync(draft, folder);
  return folder;
}

/** A PATH on which `up` finds no Postgres, and so takes PGlite. */
export function pathWithoutPostgres() {
  const bin = scratchDir();
  symlinkSync(process.execPath, join(bin, 'node'));
  symlinkSync(temporal, join(bin, 'temporal'));
  return bin;
}
