// Gateways and workers as separate processes, on a Postgres and a Temporal of their own.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus, loadavg, totalmem } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { startPostgres } from '../../cli/embedded/postgres.ts';
import { startTemporal } from '../../cli/embedded/temporal.ts';
import { atExit, mochaGlobalTeardown } from '../../test/support/hooks.ts';
import { unusedPort } from '../../test/support/ports.ts';
import { start } from '../../test/support/processes.ts';
import { scratchDir } from '../../test/support/services.ts';
import { send, TOKEN } from '../../test/support/stack.ts';
import { eventually } from '../../test/support/wait.ts';
import { startRealTemporal } from '../real-temporal/index.ts';

export const SECRET_KEY = 'a-key-that-the-gateways-share';

export type Running = Awaited<ReturnType<typeof start>>;

/** A gateway, a worker or a site, across its restarts. */
export class Member {
  running!: Running;
  private earlierOutput = '';
  readonly name: string;
  private readonly launch: () => Promise<Running>;

  constructor(name: string, launch: () => Promise<Running>) {
    this.name = name;
    this.launch = launch;
  }

  get url(): string {
    return this.running.url;
  }

  get log(): string {
    return this.earlierOutput + this.running.stdout + this.running.stderr;
  }

  /** It refuses to start while Postgres or Temporal is down, so it is tried again, as a supervisor would. */
  async start(): Promise<this> {
    if (this.running) this.earlierOutput = this.log;
    this.running = await eventually(this.launch, 120_000);
    return this;
  }
}

export interface ClusterOptions {
  gateways: number;
  workers: number;
  /** The config file's keys. */
  config?: object;
  nodeOptions?: string;
}

async function startServices(dir: string) {
  if (!process.env.REAL_TEMPORAL) return Promise.all([startTemporal(dir, console.log), startPostgres(dir)]);
  const { temporal, postgres } = await startRealTemporal(dir);
  return [temporal, postgres] as const;
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

export async function startCluster({ gateways, workers, config = {}, nodeOptions = '' }: ClusterOptions) {
  const dir = scratchDir();
  const [temporal, postgres] = await startServices(dir);
  for (const { stop } of [postgres, temporal]) atExit(stop);
  if (postgres.singleSession) throw new Error('This runs several processes on one database: install Postgres.');
  const file = join(dir, 'stagecue.json');
  writeFileSync(file, JSON.stringify(config));
  const env = {
    TEMPORAL_ADDRESS: temporal.address,
    DATABASE_URL: postgres.url,
    STAGECUE_TOKEN: TOKEN,
    STAGECUE_SECRET_KEY: SECRET_KEY,
    NODE_OPTIONS: nodeOptions,
  };
  const members = (command: string, count: number, flags: () => Promise<string[]>): Promise<Member[]> =>
    Promise.all(
      Array.from({ length: count }, async (_, index) => {
        const args = [command, file, ...(await flags())];
        return new Member(`${command} ${index + 1}`, () => start(args, { env, cwd: dir })).start();
      }),
    );
  const started = await Promise.all([
    members('gateway', gateways, async () => ['--port', String(await unusedPort())]),
    members('worker', workers, async () => []),
  ]);
  const cluster = {
    gateways: started[0] as [Member, ...Member[]],
    workers: started[1] as [Member, ...Member[]],
    temporalAddress: temporal.address,
    databaseUrl: postgres.url,

    async sql(text: string): Promise<Record<string, unknown>[]> {
      const client = new pg.Client(postgres.url);
      await client.connect();
      return (await client.query(text).finally(() => client.end())).rows;
    },

    /** The service's process and its children, each of which Postgres puts in a group of its own. */
    pidsOf(service: 'postgres' | 'temporal'): number[] {
      const main = Number.parseInt(readFileSync(join(dir, 'run', `${service}.pid`), 'utf8'), 10);
      const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).trim().split('\n');
      const pairs = table.map((row) => row.trim().split(/\s+/).map(Number) as [number, number]);
      const isOurs = pairs.some(([pid, parent]) => pid === main && parent === process.pid);
      return isOurs ? [main, ...pairs.filter(([, parent]) => parent === main).map(([pid]) => pid)] : [];
    },

    healthy: (): Promise<unknown> =>
      Promise.all(
        cluster.gateways.map((gateway) =>
          eventually(async () => {
            const { status, body } = await send(`${gateway.url}/healthz`);
            if (status !== 200) throw new Error(`${gateway.name} is not healthy: ${JSON.stringify(body)}`);
          }, 120_000),
        ),
      ),
  };
  await cluster.healthy();
  return cluster;
}

export const machine = (): string =>
  `${cpus().length} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}, load average ${loadavg()[0]?.toFixed(1)}`;

/** Runs a script, stops all that it started, and exits with 1 unless it passed. */
export async function runScript(passes: () => Promise<boolean>): Promise<void> {
  const end = async (passed: boolean): Promise<never> => {
    await mochaGlobalTeardown();
    process.exit(passed ? 0 : 1);
  };
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => end(false));
  const failed = (error: unknown): false => {
    console.error(error);
    return false;
  };
  process.on('unhandledRejection', (error) => end(failed(error)));
  await end(await passes().catch(failed));
}
