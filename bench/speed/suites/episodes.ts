// The headline: whole episodes, beside the last release, bare Temporal and the Python gateway.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startTemporal } from '../../../cli/embedded/temporal.ts';
import { ROOT } from '../../../test/cli/support.ts';
import { pythonBin } from '../../../test/interop/python.ts';
import { startPythonGateway } from '../../../test/interop/python-gateway.ts';
import { atExit } from '../../../test/support/hooks.ts';
import { scratchDir } from '../../../test/support/services.ts';
import { buildRelease } from '../../../test/upgrade/release.ts';
import {
  AT_ONCE,
  control,
  type Demo,
  readAndBook,
  startBareEpisodes,
  startBookingSite,
  startDemo,
} from '../episode.ts';
import { inPool, inTurns, latencies, median, rate, request, timed } from '../measure.ts';
import { startFloor } from '../ours.ts';
import { type Peer, startInstantSite } from '../peers.ts';
import { compared } from '../report.ts';

const RELEASE = 'release e956de0';
const WARM_UP_SECONDS = 20;
const TURN_SECONDS = 8;
const CROWD = 500;
const PAUSE_MS = 3000;
const PAUSED_CALLS = 25;
/** It is bound by the processors, and each needs over 100 MiB. */
const PYTHON_AT_ONCE = 4;

/** It has one env to a process, and its barriers hold only tool calls. Its episodes share the site's data. */
async function pythonEpisodes(): Promise<number> {
  // Its install must not be timed.
  pythonBin();
  const site = await startBookingSite(ROOT, {});
  const upstreams = { websites: { booking: { url: site.url } }, servers: { booking: { url: `${site.url}/mcp` } } };
  const stay = { id: 1 };
  const verify = { tool: 'get_stay', args: stay, extract: 'id', predicate: { equals: 1 } };
  const actions = [{ type: 'tool', tool: 'get_stay', args: stay, verify }];
  const trigger = {
    id: 'held',
    when: { type: 'action', tool: 'list_stays' },
    barrier: { at: 'provoking_call' },
    actions,
  };
  const perSecond = await rate(PYTHON_AT_ONCE, 2 * TURN_SECONDS, async (_, n) => {
    const { url, stop } = await startPythonGateway(upstreams);
    try {
      await control('POST', `${url}/step`, { action: 'list_tools' });
      await control('POST', `${url}/triggers/register`, { triggers: [trigger] });
      await control('POST', `${url}/step`, { action: 'call_tool', tool_name: 'list_stays', arguments: {} });
      await readAndBook(`${url}/website/booking/`, n);
      assert.equal((await control('GET', `${url}/triggers/state`)).triggers[0].status, 'fired');
    } finally {
      await stop();
    }
  });
  await site.stop();
  return perSecond;
}

async function throughput(ours: Demo, release: Demo, floor: Peer): Promise<void> {
  const bare = await startBareEpisodes(floor);
  for (const demo of [ours, release, bare]) await demo.measure(WARM_UP_SECONDS);
  await ours.measure(TURN_SECONDS / 2, 'finish');
  const cpu: Record<string, object[]> = {};
  const turn = (name: string, demo: Demo, how?: 'finish') => async () => {
    // Temporal works off the last turn's timers for a few seconds.
    await sleep(PAUSE_MS);
    const { perSecond, cpuMs } = await demo.measure(TURN_SECONDS, how);
    cpu[name] = [...(cpu[name] ?? []), cpuMs];
    return perSecond;
  };
  const rates = await inTurns(3, {
    ours: turn('ours', ours),
    release: turn('release', release),
    finished: turn('finished', ours, 'finish'),
    floor: () => sleep(PAUSE_MS).then(() => bare.measure(TURN_SECONDS)),
  });
  await bare.stop();
  compared(`Episodes, ${AT_ONCE} at once`, rates.ours, '/s', [
    { name: RELEASE, value: rates.release, target: { atLeast: 2 } },
    { name: 'Python gateway, started for each', value: await pythonEpisodes(), target: { atLeast: 10 } },
    { name: 'a bare episode, with nothing stored or checked', value: rates.floor },
  ]);
  compared('… ended with finish, and kept', rates.finished, '/s', [
    { name: RELEASE, value: rates.release, target: { atLeast: 1.5 } },
  ]);
  for (const part of Object.keys(cpu.ours[0])) {
    const used = (name: string): number => median(cpu[name].map((each) => each[part]));
    compared(`… CPU for each, in ${part}`, used('ours'), ' ms', [{ name: RELEASE, value: used('release') }]);
  }
}

async function longestOfCrowd(demo: Demo): Promise<number> {
  const rollouts = await inPool(CROWD, demo.create);
  // Reading a rollout's triggers waits until its workflow has started.
  await inPool(CROWD, (n) => control('GET', `${rollouts[n].url}/triggers/state`));
  await sleep(PAUSE_MS);
  const times = await Promise.all(rollouts.map((rollout) => timed(() => demo.open(rollout))));
  await inPool(CROWD, (n) => demo.end(rollouts[n]));
  return Math.max(...times) / 1000;
}

async function longestOfBareCrowd(floor: Peer): Promise<number> {
  const call = (n: number) => request(`${floor.url}/local/crowd-${n}`);
  await inPool(CROWD, call);
  await sleep(PAUSE_MS);
  return (await timed(() => Promise.all(Array.from({ length: CROWD }, (_, n) => call(n))))) / 1000;
}

/** Each call is the first after its own pause, and meets an idle machine. */
async function afterPause(demo: Demo, floor: Peer): Promise<void> {
  const rollouts = await inPool(PAUSED_CALLS, demo.create);
  const onFloor = (n: number) => request(`${floor.url}/local/paused-${n}`);
  await latencies(PAUSED_CALLS, onFloor);
  await sleep(PAUSE_MS + 2000);
  const [ours, bare]: number[][] = [[], []];
  for (const [n, rollout] of rollouts.entries()) {
    ours.push(await sleep(200).then(() => timed(() => demo.open(rollout))));
    bare.push(await sleep(200).then(() => timed(() => onFloor(n))));
  }
  await inPool(PAUSED_CALLS, (n) => demo.end(rollouts[n]));
  compared("A rollout's first barrier, after a pause of 3 s or more", median(ours), ' ms', [
    { name: 'bare Temporal, after the same', value: median(bare), target: { atMost: 1.3 } },
  ]);
}

export async function run(): Promise<void> {
  const [ours, release, site] = [await startDemo(), await startDemo(buildRelease()), await startInstantSite()];
  // On a server of its own, so that the work it leaves behind is not counted as ours.
  const temporal = await startTemporal(scratchDir(), console.log);
  atExit(temporal.stop);
  const floor = await startFloor(temporal.address, site.url);
  await throughput(ours, release, floor);
  await afterPause(ours, floor);
  const longest = await inTurns(1, { ours: () => longestOfCrowd(ours), release: () => longestOfCrowd(release) });
  compared(`${CROWD} rollouts meet their barrier at once, all valid: the longest`, longest.ours, ' s', [
    { name: RELEASE, value: longest.release, target: { atMost: 0.5 } },
    { name: 'bare Temporal', value: await longestOfBareCrowd(floor) },
  ]);
  await Promise.all([ours, release, floor, site].map(({ stop }) => stop()));
}
