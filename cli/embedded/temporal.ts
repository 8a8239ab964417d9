import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import getPort from 'get-port';
import which from 'which';
import { UserError } from '../errors.ts';
import { type Child, startChild } from './children.ts';
import { cacheDir, findConda, installFromCondaForge } from './conda.ts';

export interface EmbeddedTemporal extends Child {
  address: string;
  uiUrl: string;
}

/** The server's defaults put a 50 ms step under every task, and 1 s under timers and continue-as-new. */
export const TEMPORAL_SETTINGS: Record<string, number | string> = {
  'history.transferProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxTimeShift': '10ms',
  'history.workflowIdReuseMinimalInterval': '0s',
};

const UI_PORT = 8233;
const host = '127.0.0.1';

export async function startTemporal(
  dataDir: string,
  say: (line: string) => void,
  settings = TEMPORAL_SETTINGS,
): Promise<EmbeddedTemporal> {
  const program = await findTemporal(say);
  // Another instance that is starting may take a port between our choosing it and the server's binding it.
  return startServer(dataDir, program, settings, UI_PORT).catch(() => startServer(dataDir, program, settings));
}

async function namespaceIdAt(port: number): Promise<string> {
  const response = await fetch(`http://${host}:${port}/api/v1/namespaces/default`, {
    signal: AbortSignal.timeout(500),
  });
  return ((await response.json()) as { namespaceInfo: { id: string } }).namespaceInfo.id;
}

async function startServer(
  dataDir: string,
  program: string,
  settings: typeof TEMPORAL_SETTINGS,
  preferredUiPort?: number,
): Promise<EmbeddedTemporal> {
  const [port, httpPort, uiPort] = await Promise.all([
    getPort({ host }),
    getPort({ host }),
    getPort({ host, port: preferredUiPort }),
  ]);
  const uiUrl = `http://${host}:${uiPort}`;
  const folder = join(dataDir, 'temporal');
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const flags = [
    ['--ip', host],
    ['--port', String(port)],
    ['--http-port', String(httpPort)],
    ['--ui-port', String(uiPort)],
    ['--db-filename', join(folder, 'temporal.db')],
    ['--log-level', 'error'],
    ['--sqlite-pragma', 'journal_mode=wal'],
    ['--sqlite-pragma', 'synchronous=normal'],
    ...Object.entries(settings).map(([key, value]) => ['--dynamic-config-value', `${key}=${JSON.stringify(value)}`]),
  ];
  const child = await startChild(dataDir, {
    name: 'temporal',
    command: [program, 'server', 'start-dev', ...flags.flat()],
    // Go's default collects the server's small heap so often that it takes a good part of its time.
    options: { env: { GOGC: '400', GOMEMLIMIT: '2GiB', ...process.env } },
    // Everything is in SQLite's log already, and a graceful stop takes seconds.
    stopSignal: 'SIGKILL',
    // The UI that answers must be this server's.
    isReady: async () => (await namespaceIdAt(httpPort)) === (await namespaceIdAt(uiPort)),
  });
  return { ...child, address: `${host}:${port}`, uiUrl };
}

export async function findTemporal(say: (line: string) => void): Promise<string> {
  const cache = cacheDir();
  const cached = join(cache, 'temporal');
  const found = (await which('temporal', { nothrow: true })) ?? (existsSync(cached) ? cached : undefined);
  if (found) return found;

  say('Installing Temporal (once)...');
  const scratch = join(cache, `install-${process.pid}`);
  mkdirSync(scratch, { recursive: true });
  try {
    const conda = findConda();
    const installed = conda
      ? join(await installFromCondaForge(conda, 'temporalio-cli', join(scratch, 'env')), 'temporal')
      : await downloadWithSdk(scratch);
    renameSync(installed, cached);
    return cached;
  } catch (error) {
    const cause = (error as Error).message.trim().split('\n').at(-1);
    throw new UserError(
      `Could not install Temporal (${cause}). Put the "temporal" CLI on PATH, or set TEMPORAL_ADDRESS.`,
    );
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** The SDK only downloads as part of starting a server, so one is started and stopped. */
async function downloadWithSdk(scratch: string): Promise<string> {
  const { TestWorkflowEnvironment } = await import('@temporalio/testing');
  const server = await TestWorkflowEnvironment.createLocal({
    server: { executable: { type: 'cached-download', downloadDir: scratch } },
  });
  await server.teardown();
  return join(scratch, String(readdirSync(scratch)[0]));
}
