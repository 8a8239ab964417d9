import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { startTemporal } from '../../../cli/embedded/temporal.ts';
import { atExit } from '../../../test/support/hooks.ts';
import { scratchDir } from '../../../test/support/services.ts';
import { startSite } from '../../../test/support/upstreams.ts';
import { inTurns, latencies, median, percentile, rate, request, timed } from '../measure.ts';
import { barrier, type Ours, onPath, requireFires, startFloor, startOurs } from '../ours.ts';
import { type Peer, startInstantSite } from '../peers.ts';
import { compared, measured } from '../report.ts';

const WARM_UP = 300;
const BLOCK = 50;
const ROLLOUTS = 200;

const action = { type: 'http', app: 'shop', method: 'POST', path: '/act' };
const verified = {
  ...action,
  verify: { http: { app: 'shop', path: '/check' }, extract: 'status', predicate: { equals: 'done' } },
};
const held = { id: 'held', when: onPath('/held'), barrier, actions: [verified] };

let floorIds = 0;

/** A new workflow for each block, its start left out, so that the floor pays for no long history. */
async function floorBlock(floor: Peer, kind: string, count: number): Promise<number[]> {
  const url = `${floor.url}/${kind}/${floorIds++}`;
  await request(url);
  return latencies(count, () => request(url));
}

async function onDefaultServer(site: Peer): Promise<number> {
  const temporal = await startTemporal(scratchDir(), console.log, {});
  atExit(temporal.stop);
  const floor = await startFloor(temporal.address, site.url);
  const times = await floorBlock(floor, 'ordinary', 25);
  await floor.stop();
  await temporal.stop();
  return median(times);
}

async function latency(ours: Ours, floor: Peer, site: Peer): Promise<void> {
  const slow = await startSite({ 'POST /': () => sleep(10_000, {}) });
  const env = await ours.newEnv({
    websites: { shop: { url: site.url }, slow: { url: slow.url } },
    triggers: [held, { id: 'slow', when: onPath('/slow'), actions: [{ ...action, app: 'slow', path: '/' }] }],
  });
  const visit = (path = 'held') => request(`${env.url}/website/shop/${path}`);
  const connection = await Connection.connect({ address: ours.addresses.temporal });
  const workflow = new Client({ connection }).workflow.getHandle(env.declared.workflow_id);
  await latencies(WARM_UP, () => visit());
  for (let block = 0; block < WARM_UP / BLOCK; block++) await floorBlock(floor, 'local', BLOCK);

  const [all, bare, continuing]: number[][] = [[], [], []];
  let { runId } = await workflow.describe();
  for (let block = 0; block < 5; block++) {
    // Back to back, so that the env is never idle and has to continue as new under its callers.
    const times: [startedAt: number, ms: number][] = [];
    for (let n = 0; n < 4 * BLOCK; n++) times.push([Date.now(), await timed(visit)]);
    all.push(...times.map(([, ms]) => ms));
    const latest = await workflow.describe();
    const continuedAt = latest.runId === runId ? 0 : latest.startTime.getTime();
    const around = times.filter(
      ([startedAt, ms]) => startedAt - 20 <= continuedAt && continuedAt <= startedAt + ms + 20,
    );
    if (around.length > 0) continuing.push(Math.max(...around.map(([, ms]) => ms)));
    ({ runId } = latest);
    for (let n = 0; n < 4; n++) bare.push(...(await floorBlock(floor, 'local', BLOCK)));
  }
  compared('Barrier with one action and one verify, median', median(all), ' ms', [
    { name: 'bare signal, local activities and query', value: median(bare), target: { atMost: 1.2 } },
    {
      name: 'ordinary activities and polling on a default server',
      value: await onDefaultServer(site),
      target: { atMost: 0.1 },
    },
  ]);
  compared('… 99th percentile', percentile(all, 0.99), ' ms', [
    { name: 'its median', value: median(all), target: { atMost: 3 } },
    { name: 'bare, 99th percentile', value: percentile(bare, 0.99) },
  ]);
  measured('… when it meets continue-as-new, median', median(continuing), ' ms');

  const idle = median(await latencies(2 * BLOCK, () => visit()));
  await visit('slow');
  const busy = median(await latencies(2 * BLOCK, () => visit()));
  compared("… while another trigger's 10 s action runs", busy, ' ms', [
    { name: 'idle', value: idle, target: { atMost: 2 } },
  ]);
  await requireFires(env, 'held', WARM_UP + all.length + 4 * BLOCK);
  await connection.close();
}

async function withoutBarrier(ours: Ours, site: Peer): Promise<void> {
  const env = await ours.newEnv({ websites: { shop: { url: site.url } }, triggers: [{ ...held, barrier: null }] });
  const medianOf = (path: string) => async () =>
    median(await latencies(300, () => request(`${env.url}/website/shop/${path}`)));
  const { matching, other } = await inTurns(3, { other: medianOf('other'), matching: medianOf('held') });
  await requireFires(env, 'held', 900);
  measured('Added to a matching request with no barrier, median', matching - other, ' ms', { atMost: 2 });
}

async function throughput(ours: Ours, floor: Peer, site: Peer): Promise<void> {
  // The site keeps nothing, so its rollouts may all write there.
  const websites = { shop: { url: site.url, allowShared: true } };
  const env = await ours.newEnv({ websites, triggers: [{ ...held, actions: [action] }] });
  let fires = 0;
  const onOne = await rate(64, 10, () => request(`${env.url}/website/shop/held`).then(() => fires++));
  await requireFires(env, 'held', fires);
  measured('Barrier firings, one env, 64 callers', onOne, '/s', { atLeast: 300 });

  const rollouts = [];
  for (let n = 0; n < ROLLOUTS; n++) rollouts.push({ ...(await env.rollout()), fires: 0 });
  const onRollout = async (caller: number): Promise<void> => {
    await request(`${rollouts[caller].url}/website/shop/held`);
    rollouts[caller].fires++;
  };
  const onFloor = (caller: number) => request(`${floor.url}/local/many-${caller}`);
  for (const warm of [onRollout, onFloor]) await latencies(ROLLOUTS, warm);
  const rates = await inTurns(3, { ours: () => rate(ROLLOUTS, 6, onRollout), bare: () => rate(ROLLOUTS, 6, onFloor) });
  for (const rollout of rollouts) await requireFires(rollout, 'held', rollout.fires);
  compared('Barrier firings over 200 rollouts', rates.ours, '/s', [
    { name: 'bare signal and query', value: rates.bare, target: { atLeast: 0.9 } },
  ]);
}

export async function run(): Promise<void> {
  const site = await startInstantSite();
  const ours = await startOurs();
  const floor = await startFloor(ours.addresses.temporal, site.url);
  await latency(ours, floor, site);
  await withoutBarrier(ours, site);
  await throughput(ours, floor, site);
  await Promise.all([ours, floor, site].map(({ stop }) => stop()));
}
