import { execFile, spawnSync } from 'node:child_process';
import { chownSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import getPort from 'get-port';
import pg from 'pg';
import type { DatabaseAddress } from '../../store/database.ts';
import { UserError } from '../errors.ts';
import { type Child, startChild } from './children.ts';
import { keptSecret } from './data-secrets.ts';
import { startPglite } from './pglite.ts';
import { binDirFor, findBinDirs, outputOf } from './postgres-programs.ts';

export type EmbeddedPostgres = Child & DatabaseAddress;

interface Tuning {
  port?: number;
  /** Such as `max_connections=300`. */
  settings?: string[];
}

const host = '127.0.0.1';
const USER = 'stagecue';

/** A data folder stays with the engine that made it, so installing Postgres later hides no data. */
export async function startPostgres(dataDir: string, tuning: Tuning = {}): Promise<EmbeddedPostgres> {
  const cluster = join(dataDir, 'postgres');
  const pglite = join(dataDir, 'pglite');
  const binDir = existsSync(cluster) ? binDirFor(cluster) : !existsSync(pglite) && findBinDir();
  return binDir ? startNative(dataDir, cluster, binDir, tuning) : startPglite(pglite);
}

export const findBinDir = (): string | undefined => findBinDirs()[0];

/**
 * Postgres refuses to run as root. Its user may be unable to reach the data folder by path (under /root,
 * say), so on Linux it keeps the one capability that lets it pass through folders.
 */
function unprivileged(): { prefix: string[]; own(path: string): void; options: { uid?: number; gid?: number } } {
  if (process.getuid?.() !== 0) return { prefix: [], own: () => {}, options: {} };
  const name = outputOf('id', '-u', 'postgres') ? 'postgres' : 'nobody';
  const [uid, gid] = [Number(outputOf('id', '-u', name)), Number(outputOf('id', '-g', name))];
  const own = (path: string): void => chownSync(path, uid, gid);
  const capability = '+dac_read_search';
  const setpriv = [
    `--reuid=${uid}`,
    `--regid=${gid}`,
    '--clear-groups',
    `--inh-caps=${capability}`,
    `--ambient-caps=${capability}`,
    // Else access(), by which Postgres checks its own programs, ignores the capability.
    '--securebits=+no_setuid_fixup',
  ];
  return spawnSync('setpriv', [...setpriv, 'true']).status === 0
    ? { prefix: ['setpriv', ...setpriv], own, options: {} }
    : { prefix: [], own, options: { uid, gid } };
}

async function startNative(
  dataDir: string,
  cluster: string,
  binDir: string,
  tuning: Tuning,
): Promise<EmbeddedPostgres> {
  const password = keptSecret(dataDir, 'postgres-password');
  const user = unprivileged();
  const options = { ...user.options, cwd: '/' };
  if (!existsSync(cluster)) {
    // Made aside and renamed, so a kill midway leaves no half-made cluster.
    const draft = `${cluster}.new`;
    const passwordFile = `${draft}.password`;
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(draft, { mode: 0o700 });
    writeFileSync(passwordFile, password, { mode: 0o600 });
    for (const path of [draft, passwordFile]) user.own(path);
    const flags = [
      '-D',
      draft,
      '-U',
      USER,
      '-A',
      'scram-sha-256',
      '--pwfile',
      passwordFile,
      '-E',
      'UTF8',
      '--no-locale',
    ];
    const [program = '', ...args] = [...user.prefix, join(binDir, 'initdb'), ...flags];
    await promisify(execFile)(program, args, options)
      .catch((error) => {
        throw new UserError(
          `initdb failed: ${String(error.stderr).trim().split('\n')[0]}. Try another --data, or set DATABASE_URL.`,
        );
      })
      .finally(() => rmSync(passwordFile));
    renameSync(draft, cluster);
  }
  const port = tuning.port ?? (await getPort({ host }));
  const url = `postgres://${USER}:${password}@${host}:${port}/postgres`;
  const settings = [
    `port=${port}`,
    `listen_addresses=${host}`,
    'unix_socket_directories=',
    'jit=off',
    ...(tuning.settings ?? []),
  ];
  const child = await startChild(dataDir, {
    name: 'postgres',
    command: [
      ...user.prefix,
      join(binDir, 'postgres'),
      '-D',
      cluster,
      ...settings.flatMap((setting) => ['-c', setting]),
    ],
    options,
    stopSignal: 'SIGINT',
    async isReady() {
      const client = new pg.Client(url);
      await client.connect();
      await client.end();
      return true;
    },
  });
  return { ...child, url };
}
