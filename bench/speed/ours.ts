import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startPostgres } from '../../cli/embedded/postgres.ts';
import { startTemporal } from '../../cli/embedded/temporal.ts';
import { atExit } from '../../test/support/hooks.ts';
import { MAIN, start, variablesFor } from '../../test/support/processes.ts';
import { scratchDir } from '../../test/support/services.ts';
import { asOperator, newEnv, TOKEN } from '../../test/support/stack.ts';
import { startServer } from './peers.ts';

interface Services {
  temporal: { address: string; stop(): Promise<void> };
  postgres: { url: string; stop(): Promise<void> };
}

export interface Build {
  main?: string;
  /** Starts Temporal and Postgres in a folder. With null, `up` starts its own. */
  startServices?: ((dir: string) => Promise<Services>) | null;
}

async function startAsUpWould(dir: string): Promise<Services> {
  const [temporal, postgres] = await Promise.all([startTemporal(dir, console.log), startPostgres(dir)]);
  return { temporal, postgres };
}

/** `stagecue up`, as built, on a new Postgres and Temporal server. */
export async function startOurs(config = {}, { main = MAIN, startServices = startAsUpWould }: Build = {}) {
  const cwd = scratchDir();
  const services = await startServices?.(cwd);
  const stopServices = () => services?.temporal.stop().then(services.postgres.stop);
  atExit(stopServices);
  const addresses = { temporal: services?.temporal.address, database: { url: services?.postgres.url } };
  writeFileSync(join(cwd, 'stagecue.json'), JSON.stringify(config));
  const env = { ...(services && variablesFor(addresses)), STAGECUE_TOKEN: TOKEN };
  const up = await start(['up', 'stagecue.json', '--data', '.'], { cwd, main, env });
  async function api(method: string, path: string, body?: object) {
    const answer = await asOperator(up.url + path, method, body);
    assert.ok(answer.status < 300, JSON.stringify(answer.body));
    return answer.body;
  }
  const pidOf = (name: string): number => Number.parseInt(readFileSync(join(cwd, 'run', `${name}.pid`), 'utf8'), 10);
  return {
    url: up.url as string,
    pid: up.pid as number,
    temporalPid: pidOf('temporal'),
    postgresPid: pidOf('postgres'),
    addresses,
    api,
    newEnv: (document: object) => newEnv(document, up.url),
    stop: () => up.stop().then(stopServices),
  };
}

export type Ours = Awaited<ReturnType<typeof startOurs>>;

/** The least that Temporal can do for each job: see servers/floor.ts. */
export const startFloor = (temporalAddress: string, siteUrl: string) =>
  startServer('floor', { TEMPORAL_ADDRESS: temporalAddress, SITE: siteUrl });

export const barrier = { at: 'provoking_call' };

export const onPath = (path: string) => ({ type: 'website', app: 'shop', path: { equals: path }, repeat: true });

/** A figure counts only if every call fired, and none failed open. */
export async function requireFires(
  env: Awaited<ReturnType<typeof newEnv>>,
  triggerId: string,
  count: number,
): Promise<void> {
  const { problems, triggers } = await env.post('/settle', { timeout_seconds: 600 });
  assert.deepEqual([problems, triggers.find(({ id }) => id === triggerId).fire_count], [[], count]);
}
