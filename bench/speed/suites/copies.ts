import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import getPort from 'get-port';
import { isListening } from '../../../lib/ports.ts';
import { pythonBin } from '../../../test/interop/python.ts';
import { launch } from '../../../test/support/processes.ts';
import { scratchDir } from '../../../test/support/services.ts';
import { envAt } from '../../../test/support/stack.ts';
import { inTurns, latencies, median, request, timed } from '../measure.ts';
import { startOurs } from '../ours.ts';
import { compared, measured } from '../report.ts';
import { mcpCall } from './tools.ts';

const ROUNDS = 9;
const CALLS = 500;
/** Long enough for a pool to have filled again. */
const REFILL_MS = 2000;
const inRepo = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

async function medianOf(measure: (round: number) => Promise<number>): Promise<number> {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await measure(round));
  return median(times);
}

async function startingDjango(): Promise<void> {
  const [folder, python] = [scratchDir(), join(pythonBin(), 'python')];
  execFileSync(join(pythonBin(), 'django-admin'), ['startproject', 'office', folder]);
  execFileSync(python, ['manage.py', 'migrate'], { cwd: folder });
  const serving = (port: unknown): string[] => [python, 'manage.py', 'runserver', '--noreload', `127.0.0.1:${port}`];
  const byHand = await medianOf(async () => {
    const [cwd, port] = [scratchDir(), await getPort()];
    let django: ReturnType<typeof launch> | undefined;
    const ms = await timed(async () => {
      cpSync(folder, cwd, { recursive: true });
      django = launch(serving(port), { cwd });
      while (!(await isListening(`http://127.0.0.1:${port}`))) await sleep(5);
    });
    await django?.stop();
    return ms;
  });

  const entry = { command: serving('{port}'), state: { sqlite: 'db.sqlite3' } };
  for (const pool of [2, 0]) {
    const ours = await startOurs({ websites: { office: { ...entry, perRollout: { copy: folder, pool } } } });
    const ready = await medianOf(async () => {
      await sleep(REFILL_MS);
      let url = '';
      const ms = await timed(async () => ({ url } = await ours.api('POST', '/api/envs/default/rollouts', {})));
      await request(`${url}/website/office/admin/login/`);
      return ms;
    });
    const work = pool ? 'A rollout of Django, from a warm pool' : '… with no pool';
    compared(work, ready, ' ms', [{ name: 'copied and started by hand', value: byHand }]);
    if (pool) measured('… against its target', ready, ' ms', { atMost: 50 });
    await ours.stop();
  }
}

async function readingDiffs(): Promise<void> {
  const rows = [10_000, 100_000, 1_000_000];
  const websites = rows.map((count) => {
    const copy = scratchDir();
    const command = [process.execPath, inRepo('bench/speed/servers/orders.mjs')];
    execFileSync(process.execPath, [command[1] as string, String(count)], { cwd: copy });
    return { command, perRollout: { copy, pool: 0 }, state: { sqlite: 'orders.db' } };
  });
  for (const [index, orders] of websites.entries()) {
    const ours = await startOurs({ websites: { orders } });
    const rollout = await envAt(ours.url, 'default').rollout();
    const reading = await medianOf(async (round) => {
      await request(`${rollout.url}/website/orders/${1 + round * 997}`, { method: 'POST' });
      return timed(async () => {
        const { sites } = await rollout.get('/sites');
        assert.equal(sites.orders.state_diff.orders.changed.length, round + 1);
      });
    });
    const work = `The diff of a SQLite database of ${rows[index]?.toLocaleString('en')} rows, after a write`;
    measured(work, reading, ' ms', rows[index] === 100_000 ? { atMost: 100 } : undefined);
    await ours.stop();
  }
}

async function callingStdio(): Promise<void> {
  const [command, ...args] = [process.execPath, inRepo('node_modules/.bin/mcp-server-everything')];
  const direct = new Client({ name: 'bench', version: '1' });
  await direct.connect(new StdioClientTransport({ command, args, stderr: 'ignore' }));
  const ours = await startOurs({ servers: { everything: { command, args } } });
  const url = `${(await envAt(ours.url, 'default').rollout()).url}/mcp`;
  const { headers } = await mcpCall(url);
  const params = { name: 'echo', arguments: { message: 'hello' } };
  async function call(id: number): Promise<void> {
    const body = JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params });
    assert.match(await request(url, { method: 'POST', headers, body }), /Echo: hello/);
  }
  const times = await inTurns(5, {
    ours: async () => median(await latencies(CALLS, call)),
    direct: async () => median(await latencies(CALLS, () => direct.callTool(params))),
  });
  compared('A call to a stdio server in a rollout, median', times.ours, ' ms', [
    { name: 'on its own pipes', value: times.direct },
  ]);
  measured('… what the gateway adds', times.ours - times.direct, ' ms', { atMost: 2 });
  await Promise.all([ours.stop(), direct.close()]);
}

export async function run(): Promise<void> {
  await startingDjango();
  await readingDiffs();
  await callingStdio();
}
