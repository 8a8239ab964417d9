// Temporal's real server on Postgres, started with the commands and settings of docker-compose.yml.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Child, startChild } from '../../cli/embedded/children.ts';
import { type EmbeddedPostgres, startPostgres } from '../../cli/embedded/postgres.ts';
import { isListening } from '../../lib/ports.ts';
import { containersIn, services } from '../../test/cli/containers.ts';
import { unusedPort } from '../../test/support/ports.ts';
import { buildTemporal } from './build.ts';

export interface RealServices {
  temporal: Child & { address: string };
  postgres: EmbeddedPostgres;
}

type Containers = Awaited<ReturnType<typeof containersIn>>;

/** In a container, these have their defaults, and so are the same at each start. */
const OWN_PORTS = ['FRONTEND', 'MATCHING', 'HISTORY', 'WORKER']
  .flatMap((part) => [`${part}_GRPC_PORT`, `${part}_MEMBERSHIP_PORT`])
  .concat('FRONTEND_HTTP_PORT');

/** Puts in place what the images temporalio/server and temporalio/admin-tools have. */
export function installTemporal({ local }: Containers): void {
  const built = buildTemporal(services.temporal.image.split(':')[1]);
  for (const name of ['temporal-server', 'temporal-sql-tool'])
    symlinkSync(join(built, 'bin', name), local(`/usr/local/bin/${name}`));
  mkdirSync(local('/etc/temporal'), { recursive: true });
  symlinkSync(join(built, 'source', 'schema'), local('/etc/temporal/schema'));
  // The image's sh has pipefail, and Debian's has not.
  const entrypoint = readFileSync(join(built, 'source/docker/scripts/sh/entrypoint.sh'), 'utf8');
  writeFileSync(local('/etc/temporal/entrypoint.sh'), entrypoint.replace('/bin/sh', '/bin/bash'), { mode: 0o755 });
}

export function startComposePostgres(dir: string, port?: number): Promise<EmbeddedPostgres> {
  const settings = services.postgres.command.filter((word: string) => word.includes('='));
  return startPostgres(dir, { settings, port });
}

/** Runs the services `temporal-schema`, `temporal` and `temporal-namespace`. The server is started again if it dies. */
export async function startComposeTemporal(
  dir: string,
  containers: Containers,
  variables = {},
): Promise<RealServices['temporal']> {
  await containers.complete('temporal-schema');
  const ports: Record<string, number> = {};
  for (const name of OWN_PORTS) ports[name] = containers.ports[name] ??= await unusedPort();
  const [command, options] = containers.commandIn('temporal', {
    ...ports,
    ...variables,
    FRONTEND_GRPC_PORT: containers.ports[7233],
  });
  const address = containers.local('temporal:7233');
  const isReady = (): Promise<boolean> => isListening(`http://${address}`);
  const server = await startChild(dir, { name: 'temporal', command, options, isReady });
  await containers.complete('temporal-namespace').catch((error) => server.stop().then(() => Promise.reject(error)));
  return { ...server, address };
}

/** For an empty folder. `variables` are added to the server's. Stop `temporal` before `postgres`. */
export async function startRealTemporal(dir: string, variables = {}): Promise<RealServices> {
  const postgres = await startComposePostgres(dir);
  try {
    const { port, password } = new URL(postgres.url);
    const containers = await containersIn(join(dir, 'containers'), { 5432: port });
    mkdirSync(dirname(containers.passwordFile), { recursive: true });
    writeFileSync(containers.passwordFile, password, { mode: 0o600 });
    installTemporal(containers);
    return { postgres, temporal: await startComposeTemporal(dir, containers, variables) };
  } catch (error) {
    await postgres.stop();
    throw error;
  }
}
