// An episode of the demo, as a trainer plays it.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { ROOT } from '../../test/cli/support.ts';
import { scratchDir } from '../../test/support/services.ts';
import { TOKEN } from '../../test/support/stack.ts';
import { cpuSeconds, familyCpuSeconds, rate, request } from './measure.ts';
import { type Build, startOurs } from './ours.ts';
import { type Peer, startPeer, startServer } from './peers.ts';

export const AT_ONCE = 32;
const READS = ['api/stays', 'api/listings?city=Lisbon', 'api/stays/1', 'api/listings?guests=4'];
const READ_COUNT = 28;
const JSON_TYPE = { 'content-type': 'application/json' };

const KEYS = { roleKey: 'bench-role-key', controlToken: 'bench-control-token' };

export const startBookingSite = (root: string, env: object) =>
  startPeer(() => [process.execPath, join(root, 'dist/examples/booking/site.js')], env);

export async function control(method: string, url: string, body: object = {}): Promise<any> {
  const headers = { authorization: `Bearer ${TOKEN}`, ...JSON_TYPE };
  return JSON.parse(
    await request(url, { method, headers, body: method === 'POST' ? JSON.stringify(body) : undefined }),
  );
}

/** The agent's part after the page has opened. Each `n` books other nights, for a site that episodes share. */
export async function readAndBook(site: string, n = 0, headers = {}): Promise<void> {
  for (let read = 0; read < READ_COUNT; read++) await request(site + READS[read % READS.length], { headers });
  const [check_in, check_out] = [0, 1].map((day) =>
    new Date(Date.UTC(2101, 0, 1 + n + day)).toISOString().slice(0, 10),
  );
  const body = JSON.stringify({ listing_id: 2, check_in, check_out });
  await request(`${site}api/stays`, { method: 'POST', headers: { ...headers, ...JSON_TYPE }, body });
}

const startKeyedSite = (root: string) =>
  startBookingSite(root, {
    WEBSITE_ROLE_KEY: KEYS.roleKey,
    AGENTENV_CONTROL_TOKEN: KEYS.controlToken,
    WEBSITE_DATA_DIR: scratchDir(),
  });

/** The least that an episode can cost: the same site behind bare Koa and http-proxy, bare Temporal, and no Postgres. */
export async function startBareEpisodes(floor: Peer) {
  const site = await startKeyedSite(ROOT);
  const proxy = await startServer('bare-proxy', { SITE: site.url });
  async function play(): Promise<void> {
    const headers = { 'agentenv-rollout': randomUUID(), authorization: `Bearer ${KEYS.controlToken}`, ...JSON_TYPE };
    const own = `${proxy.url}/agentenv/ext/website`;
    await request(`${own}/restore`, { method: 'POST', headers, body: '{}' });
    await request(`${proxy.url}/`, { headers });
    await request(`${floor.url}/episode`);
    await readAndBook(`${proxy.url}/`, 0, headers);
    await request(`${own}/state?only=diff`, { headers });
    await request(`${own}/release`, { method: 'POST', headers, body: '{}' });
  }
  return { measure: (seconds: number) => rate(AT_ONCE, seconds, play), stop: () => proxy.stop().then(site.stop) };
}

/** `stagecue up` from the package at `root`, in front of that package's own demo. */
export async function startDemo(root = ROOT, startServices: Build['startServices'] = null) {
  const site = await startKeyedSite(root);
  const { triggers } = parse(readFileSync(join(root, 'examples/booking/stagecue.yaml'), 'utf8'));
  const config = { websites: { booking: { url: site.url, ...KEYS } }, triggers };
  const ours = await startOurs(config, { main: join(root, 'dist/cli/main.js'), startServices });

  const create = () => control('POST', `${ours.url}/api/envs/default/rollouts`);
  const open = ({ sites }) => request(sites.booking);
  const remove = ({ id }) => control('DELETE', `${ours.url}/api/envs/${id}`);

  /** A figure counts only if the trigger fired and the run was valid. */
  async function end(rollout, how: 'settle' | 'finish' = 'settle'): Promise<void> {
    const { valid, problems, triggers } = await control('POST', `${rollout.url}/${how}`, { timeout_seconds: 120 });
    assert.deepEqual([valid, problems, triggers[0].fire_count], [true, [], 1]);
    if (how === 'settle') await remove(rollout);
  }

  async function play(how?: 'settle' | 'finish'): Promise<void> {
    const rollout = await create();
    await open(rollout);
    await readAndBook(rollout.sites.booking);
    await end(rollout, how);
  }

  const cpu = () => ({
    Stagecue: cpuSeconds(ours.pid),
    Temporal: cpuSeconds(ours.temporalPid),
    Postgres: familyCpuSeconds(ours.postgresPid),
    site: cpuSeconds(site.pid),
  });

  /** Episodes a second, and each process's milliseconds of CPU for one. */
  async function measure(seconds: number, how?: 'settle' | 'finish') {
    const before = cpu();
    let count = 0;
    const perSecond = await rate(AT_ONCE, seconds, () => play(how).then(() => count++));
    const cpuMs = Object.entries(cpu()).map(([name, used]) => [name, ((used - before[name]) * 1000) / count]);
    return { perSecond, count, cpuMs: Object.fromEntries(cpuMs) as typeof before };
  }

  return { ...ours, site, create, open, end, cpu, measure, stop: () => ours.stop().then(site.stop) };
}

export type Demo = Awaited<ReturnType<typeof startDemo>>;
