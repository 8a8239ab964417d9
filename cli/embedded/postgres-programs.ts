// Finds Postgres's programs on this machine.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import which from 'which';
import { UserError } from '../errors.ts';

export const outputOf = (program: string, ...args: string[]): string | undefined =>
  spawnSync(program, args, { encoding: 'utf8' }).stdout?.trim();

/** In the order of PATH, and then the one that `pg_config` names. */
export function findBinDirs(): string[] {
  const onPath = which.sync('initdb', { all: true, nothrow: true }) ?? [];
  return [...onPath.map((path) => dirname(realpathSync(path))), outputOf('pg_config', '--bindir') ?? ''].filter(
    (binDir) => binDir && existsSync(join(binDir, 'initdb')),
  );
}

/** Where Debian, Red Hat, Homebrew and Postgres.app keep several versions side by side. */
const usualBinDirs = (version: string): string[] => [
  `/usr/lib/postgresql/${version}/bin`,
  `/usr/pgsql-${version}/bin`,
  `/opt/homebrew/opt/postgresql@${version}/bin`,
  `/usr/local/opt/postgresql@${version}/bin`,
  `/Applications/Postgres.app/Contents/Versions/${version}/bin`,
];

const majorVersionIn = (binDir: string): string | undefined =>
  outputOf(join(binDir, 'postgres'), '--version')?.match(/\d+/)?.[0];

/** Postgres opens only the data of its own major version. */
export function binDirFor(cluster: string): string {
  const version = readFileSync(join(cluster, 'PG_VERSION'), 'utf8').trim();
  const binDir = [...findBinDirs(), ...usualBinDirs(version)].find((each) => majorVersionIn(each) === version);
  if (binDir) return binDir;
  throw new UserError(
    `${cluster} needs Postgres ${version}, which made it and is not on PATH. Install that version, move the data to a newer one with pg_upgrade, or pass another --data.`,
  );
}
