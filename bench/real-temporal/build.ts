// Builds Temporal's real server from its Go module, once for each version.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { cacheDir } from '../../cli/embedded/conda.ts';

const PROGRAMS = { 'temporal-server': './cmd/server', 'temporal-sql-tool': './cmd/tools/sql' };

/** Gives a folder that has the programs in `bin`, and the module in `source`. */
export function buildTemporal(version: string): string {
  const built = join(cacheDir(), `temporal-server-${version}`);
  if (existsSync(built)) return built;
  if (!which.sync('go', { nothrow: true })) throw new Error("Building Temporal's server needs Go. Install it.");
  console.log(`Building Temporal ${version} (once, in about five minutes)...`);
  // Made aside and renamed, so a build that was cut off is never used.
  const draft = `${built}.new`;
  const source = join(draft, 'source');
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  const env = { ...process.env, CGO_ENABLED: '0' };
  const go = (cwd: string, ...args: string[]): string => execFileSync('go', args, { cwd, env, encoding: 'utf8' });
  const { Dir } = JSON.parse(go(draft, 'mod', 'download', '-json', `go.temporal.io/server@v${version}`));
  execFileSync('cp', ['-R', Dir, source]);
  // Go's own copy is read-only.
  execFileSync('chmod', ['-R', 'u+w', source]);
  for (const [name, path] of Object.entries(PROGRAMS)) go(source, 'build', '-o', join(draft, 'bin', name), path);
  renameSync(draft, built);
  return built;
}
