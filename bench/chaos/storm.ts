// Two gateways and two workers under load, while faults are dealt out.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from 'random-js';
import { eventually } from '../../test/support/wait.ts';
import { machine, startCluster } from './cluster.ts';
import { type Episode, PATIENCE_MS, play, settle } from './episodes.ts';
import { type Fault, inflictFaults } from './faults.ts';
import { printFindings, saveEvidence, tally } from './findings.ts';
import { judgeEpisode, judgeRuns, PROMISES } from './judge.ts';
import { randomStreams } from './random.ts';
import { switchOff } from './safeguards.ts';
import { createHook, deliver, listRuns, type WebhookCall } from './senders.ts';
import { startMocks } from './validity/mocks.ts';
import { HANG_UPS } from './validity/scripts/hang-ups.ts';
import { HONEST } from './validity/scripts/honest.ts';
import { type Script, Trainer } from './validity/trainer.ts';
import { breachesOf, RUN_PROMISES, summaryOf, verdictOn } from './validity/verdicts.ts';
import { startWorld } from './world.ts';

export const SIZES = {
  short: { faults: 15, calls: 0, requests: 0, players: 4, trainers: 3, callEveryMs: 200 },
  full: { faults: 105, calls: 10_000, requests: 10_000, players: 12, trainers: 6, callEveryMs: 60 },
};

const REQUESTS_PER_EPISODE = 36;
const LAST_REQUESTS = 5;
/** With the automations' small backlog, this keeps the load to what the machine gets through between faults. */
const MAX_UNDER_WAY = 60;

/** Under faults any of these may be marked, and none is sure to get far enough to provoke anything. */
const SCRIPTS: Script[][] = [HONEST, HANG_UPS].map((scripts) =>
  scripts.map((script) => ({
    ...script,
    culprits: [...script.culprits, 'infrastructure'],
    provokes: undefined,
    amidKills: true,
  })),
);

export async function storm(size: typeof SIZES.full, seed: number, without: string[]): Promise<boolean> {
  const newRandom = randomStreams(seed);
  const [world, mocks] = await Promise.all([startWorld(newRandom()), startMocks()]);
  const sites = Object.values(mocks.sites);
  const agents = { http: { http: `${world.agentUrl}/http` }, a2a: { a2a: world.agentUrl } };
  const cluster = await startCluster({ gateways: 2, workers: 2, config: { agents } });
  await switchOff(cluster, without);
  const trainer = await new Trainer(cluster, mocks).start();
  const hooks = await Promise.all(Object.keys(agents).map((agent) => createHook(cluster.gateways[0].url, agent)));

  const [faults, episodes, calls]: [Fault[], Episode[], WebhookCall[]] = [[], [], []];
  const requests = () => episodes.flatMap((episode) => episode.requests);
  const matching = (): number => requests().filter(({ status }) => status === 200).length;
  const underWay = new Set<Promise<unknown>>();
  const inBackground = (work: Promise<unknown>): Promise<unknown> => {
    // What never ends is for the judge to find.
    const ended = work.catch((error) => console.error(error.message)).then(() => underWay.delete(ended));
    underWay.add(ended);
    return ended;
  };
  let isCalm = false;

  /** The last episode begins after the faults, and shows that everything has recovered. */
  async function player(random: Random): Promise<void> {
    for (let isLast = false; !isLast; ) {
      isLast = isCalm;
      const episode: Episode = { env: `e${episodes.length}`, requests: [] };
      episodes.push(episode);
      await play(cluster, world, random, episode, (made) => made < (isCalm ? LAST_REQUESTS : REQUESTS_PER_EPISODE));
      await inBackground(settle(cluster, random, episode));
    }
  }
  async function rollouts(random: Random): Promise<void> {
    while (!isCalm) await trainer.play(random.pick(random.pick(SCRIPTS)), random);
  }
  async function sender(random: Random): Promise<void> {
    while (await sleep(size.callEveryMs, !isCalm)) {
      if (underWay.size >= MAX_UNDER_WAY) continue;
      const call = { id: `call-${calls.length}`, runIds: [], queued: 0 };
      calls.push(call);
      void inBackground(deliver(cluster, random, random.pick(hooks), call));
    }
  }
  const startedAt = performance.now();
  const seconds = (): string => ((performance.now() - startedAt) / 1000).toFixed(0);
  const faulting = inflictFaults(
    { cluster, world, sites, faults },
    newRandom(),
    {
      count: size.faults,
      hasDone: (share) => calls.length >= size.calls * share && matching() >= size.requests * share,
    },
    ({ kind, targets }, ms) =>
      console.log(
        `${seconds()} s: ${kind} (${targets.join(', ')}, ${ms} ms); ${calls.length} calls, ${matching()} requests`,
      ),
  );
  const load = [
    sender(newRandom()),
    ...Array.from({ length: size.players }, () => player(newRandom())),
    ...Array.from({ length: size.trainers }, () => rollouts(newRandom())),
  ];
  await faulting;
  await cluster.healthy();
  isCalm = true;
  await Promise.all(load);
  await Promise.all(underWay);
  await eventually(async () => {
    await sleep(500);
    assert.deepEqual(await cluster.sql('select id from runs where finished_at is null limit 1'), []);
  }, PATIENCE_MS).catch(() => {});
  // The players' last episodes ran together, behind the faults' backlog, so one stall can mark them all.
  await player(newRandom());

  const runs = (await Promise.all(hooks.map((hook) => listRuns(cluster.gateways[0].url, hook)))).flat();
  const deeds = mocks.deeds();
  const verdicts = trainer.runs.map((run) => verdictOn(run, deeds));
  const breaches = [
    ...breachesOf(verdicts),
    ...judgeRuns(calls, runs, world),
    ...episodes.flatMap((episode) => [...judgeEpisode(episode, world, faults)]),
  ];
  const members = [...cluster.gateways, ...cluster.workers, ...sites];
  const valid = episodes.filter(({ report }) => report?.valid).length;
  const endings = runs.map(({ status, error }) => error?.code ?? status);
  const problems = episodes.flatMap(({ report }) => [...new Set(report?.problems.map(({ kind }) => kind))]);
  console.log(`
Seed ${seed}, ${seconds()} s on ${machine()}
${faults.length} faults: ${tally(faults.map(({ kind }) => kind))}
${calls.length} webhook calls, ${calls.flatMap(({ runIds }) => runIds).length} answers of 202; runs: ${tally(endings)}
${world.tasks.size} tasks reached an agent
${matching()} of ${requests().length} matching requests got 200; ${[...world.landings.values()].flat().length} actions landed
${episodes.length} envs, ${valid} valid; envs by problem: ${tally(problems)}
${summaryOf(verdicts)}`);
  const { vouched, blamed } = RUN_PROMISES;
  const passed = printFindings({ ...PROMISES, vouched, blamed }, breaches, members);
  if (valid === 0) console.log('BROKEN  no env was valid, not even after the faults');
  const landings = Object.fromEntries(world.landings);
  saveEvidence('faults', { breaches, faults, episodes, landings, runs, verdicts, deeds }, members);
  return passed && valid > 0;
}
