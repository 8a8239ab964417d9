// Two gateways and two workers under load, while faults are dealt out.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { MersenneTwister19937, Random } from 'random-js';
import { eventually } from '../../test/support/wait.ts';
import { machine, startCluster } from './cluster.ts';
import { type Episode, PATIENCE_MS, play, settle } from './episodes.ts';
import { type Fault, inflictFaults } from './faults.ts';
import { judgeEpisode, judgeRuns, PROMISES } from './judge.ts';
import { WITHOUT } from './safeguards.ts';
import { createHook, deliver, listRuns, type WebhookCall } from './senders.ts';
import { startWorld } from './world.ts';

export const SIZES = {
  short: { faults: 12, calls: 0, requests: 0, players: 4, callEveryMs: 200 },
  full: { faults: 100, calls: 10_000, requests: 10_000, players: 12, callEveryMs: 60 },
};

const REQUESTS_PER_EPISODE = 36;
const LAST_REQUESTS = 5;
/** With the automations' small backlog, this keeps the load to what the machine gets through between faults. */
const MAX_UNDER_WAY = 60;
const EVIDENCE = '.scratch/chaos.json';

function tally(words: string[]): string {
  const counts = new Map<string, number>();
  for (const word of words.toSorted()) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, count]) => `${count} ${word}`).join(', ');
}

export async function storm(size: typeof SIZES.full, seed: number, without: string[]): Promise<boolean> {
  let streams = 0;
  const newRandom = (): Random => new Random(MersenneTwister19937.seedWithArray([seed, streams++]));
  const world = await startWorld(newRandom());
  const agents = { http: { http: `${world.agentUrl}/http` }, a2a: { a2a: world.agentUrl } };
  const cluster = await startCluster({ gateways: 2, workers: 2, config: { agents } });
  for (const safeguard of without) await cluster.sql(WITHOUT[safeguard] as string);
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
    { cluster, world, faults },
    newRandom(),
    {
      count: size.faults,
      hasDone: (share) => calls.length >= size.calls * share && matching() >= size.requests * share,
    },
    ({ kind, target }, ms) =>
      console.log(`${seconds()} s: ${kind} (${target}, ${ms} ms); ${calls.length} calls, ${matching()} requests`),
  );
  const load = [sender(newRandom()), ...Array.from({ length: size.players }, () => player(newRandom()))];
  await faulting;
  await cluster.healthy();
  isCalm = true;
  await Promise.all(load);
  await Promise.all(underWay);
  await eventually(async () => {
    await sleep(500);
    assert.deepEqual(await cluster.sql('select id from runs where finished_at is null limit 1'), []);
  }, PATIENCE_MS).catch(() => {});

  const runs = (await Promise.all(hooks.map((hook) => listRuns(cluster.gateways[0].url, hook)))).flat();
  const breaches = [
    ...judgeRuns(calls, runs, world),
    ...episodes.flatMap((episode) => [...judgeEpisode(episode, world, faults)]),
  ];
  const members = [...cluster.gateways, ...cluster.workers];
  const crashed = members.filter(({ running }) => !running.isRunning());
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
`);
  for (const [promise, text] of Object.entries(PROMISES)) {
    const found = breaches.filter(([broken]) => broken === promise);
    console.log(found.length === 0 ? `ok      ${text}` : `BROKEN  ${text}: ${found.length} times`);
    for (const [, evidence] of found.slice(0, 5)) console.log(`          ${evidence}`);
  }
  for (const { name, log } of crashed) console.log(`BROKEN  ${name} ended by itself:\n${log.slice(-2000)}`);
  if (valid === 0) console.log('BROKEN  no env was valid, not even after the faults');

  const logs = Object.fromEntries(members.map(({ name, log }) => [name, log.split('\n')]));
  const landings = Object.fromEntries(world.landings);
  mkdirSync('.scratch', { recursive: true });
  const { timeOrigin } = performance;
  writeFileSync(EVIDENCE, JSON.stringify({ timeOrigin, breaches, faults, episodes, landings, runs, logs }));
  console.log(`\nEvery fault, request, landing and log line is in ${EVIDENCE}.`);
  return breaches.length === 0 && crashed.length === 0 && valid > 0;
}
