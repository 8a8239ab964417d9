import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import getPort from 'get-port';
import which from 'which';
import { UserError } from '../errors.ts';
import { type Child, startChild } from './children.ts';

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
  const [program, port, uiPort] = await Promise.all([
    findTemporal(say),
    getPort({ host }),
    getPort({ host, port: UI_PORT }),
  ]);
  const uiUrl = `http://${host}:${uiPort}`;
  const folder = join(dataDir, 'temporal');
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const flags = [
    ['--ip', host],
    ['--port', String(port)],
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
    // Everything is in SQLite's log already, and a graceful stop takes seconds.
    stopSignal: 'SIGKILL',
    isReady: async () => (await fetch(`${uiUrl}/api/v1/namespaces/default`, { signal: AbortSignal.timeout(500) })).ok,
  });
  return { ...child, address: `${host}:${port}`, uiUrl };
}

export async function findTemporal(say: (line: string) => void): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'stagecue');
  const cached = join(cache, 'temporal');
  const found = (await which('temporal', { nothrow: true })) ?? (existsSync(cached) ? cached : undefined);
  if (found) return found;

  say('Installing Temporal (once)...');
  const scratch = join(cache, `install-${process.pid}`);
  mkdirSync(scratch, { recursive: true });
  try {
    const conda = ['micromamba', 'mamba', 'conda'].find((name) => which.sync(name, { nothrow: true }));
    renameSync(await (conda ? installWithConda(conda, scratch) : downloadWithSdk(scratch)), cached);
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

async function installWithConda(conda: string, scratch: string): Promise<string> {
  const prefix = join(scratch, 'env');
  const channel = ['--override-channels', '-c', 'conda-forge'];
  await promisify(execFile)(conda, ['create', '-y', '-q', '-p', prefix, ...channel, 'temporalio-cli']);
  return join(prefix, 'bin', 'temporal');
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
