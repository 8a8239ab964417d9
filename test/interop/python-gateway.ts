import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { unusedPort } from '../support/ports.ts';
import { eventually } from '../support/wait.ts';
import { pythonBin } from './python.ts';

type Upstreams = Record<string, { url: string }>;

const START_TIMEOUT_MS = 60_000;

const listed = (upstreams: Upstreams): string =>
  Object.entries(upstreams)
    .map(([name, { url }]) => `${name}=${url}`)
    .join(',');

/** Runs the gateway of `agentenv-framework` on loopback, in front of upstreams given as in an env's document. */
export async function startPythonGateway({
  servers = {},
  websites = {},
  services = {},
}: {
  servers?: Upstreams;
  websites?: Upstreams;
  /** Served under /svc/. */
  services?: Upstreams;
}) {
  const python = join(pythonBin(), 'python');
  const dir = mkdtempSync(join(tmpdir(), 'stagecue-python-gateway-'));
  const logFile = join(dir, 'gateway.log');
  const log = openSync(logFile, 'w');
  const port = await unusedPort();
  const child = spawn(python, ['-m', 'agent_env.env.gateway.entrypoint'], {
    cwd: dir,
    stdio: ['ignore', log, log],
    env: {
      PATH: process.env.PATH,
      HOME: dir,
      MCP_HOST: '127.0.0.1',
      MCP_PORT: String(port),
      INTERNAL_MCP_SERVERS: listed(servers),
      WEBSITE_URLS: listed(websites),
      REST_PROXY_URLS: listed(services),
      GATEWAY_TRAJECTORY_FILE: join(dir, 'trajectory.jsonl'),
    },
  });
  closeSync(log);
  const exited = once(child, 'exit');
  async function stop(): Promise<void> {
    child.kill('SIGKILL');
    await exited;
    rmSync(dir, { recursive: true, force: true });
  }

  const url = `http://127.0.0.1:${port}`;
  const started = await eventually(
    async () => child.exitCode === null && (await fetch(`${url}/triggers/state`)).ok,
    START_TIMEOUT_MS,
  ).catch(() => false);
  if (started) return { url, pid: child.pid as number, stop };
  const output = readFileSync(logFile, 'utf8');
  await stop();
  throw new Error(`the Python gateway did not start:\n${output}`);
}
