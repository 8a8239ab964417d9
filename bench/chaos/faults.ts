import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from 'random-js';
import { atExit } from '../../test/support/hooks.ts';
import type { Cluster, Member } from './cluster.ts';
import type { Trouble, World } from './world.ts';

export interface Fault {
  kind: string;
  targets: string[];
  from: number;
  /** Infinite while it lasts. */
  until: number;
}

interface Victims {
  cluster: Cluster;
  world: World;
  sites: Member[];
}

type Cause = [targets: string[], inflict: (ms: number) => Promise<unknown>];

const GAP_MS = [1000, 6000] as const;
/** The longest outlasts every lease and heartbeat. */
const LENGTHS_MS = [700, 1500, 2500, 4000, 7000, 12_000];
const LONGEST_CALM_MS = 900_000;
const KILL_AGAIN_MS = 1500;

function signal(pids: number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch {
      // A Postgres backend ended since it was listed.
    }
  }
}

/** Each kind of fault, as a function that chooses its target. */
function kindsOf({ cluster, world, sites }: Victims, random: Random): Record<string, () => Cause> {
  const paused = new Set<number[]>();
  atExit(() => signal([...paused].flat(), 'SIGCONT'));
  async function pause(pids: number[], ms: number): Promise<void> {
    paused.add(pids);
    signal(pids, 'SIGSTOP');
    await sleep(ms);
    signal(pids, 'SIGCONT');
    paused.delete(pids);
  }
  async function restart(member: Member, ms: number): Promise<void> {
    await member.running.stop('SIGKILL');
    await sleep(ms / 2);
    await member.start();
  }
  /** Its supervisor starts it again at once, so a long outage is a series of kills, some during its recovery. */
  async function keepKilling(service: 'postgres' | 'temporal', ms: number): Promise<void> {
    for (let left = ms / 2; left > 0; left -= KILL_AGAIN_MS) {
      signal(cluster.pidsOf(service), 'SIGKILL');
      await sleep(KILL_AGAIN_MS);
    }
  }
  async function disturb(state: Trouble, how: keyof Trouble, ms: number): Promise<void> {
    state[how]++;
    await sleep(ms);
    state[how]--;
  }

  const kinds: Record<string, () => Cause> = {};
  for (const [name, members] of Object.entries({ gateway: cluster.gateways, worker: cluster.workers })) {
    const onOne = (inflict: (member: Member, ms: number) => Promise<void>) => (): Cause => {
      const member = random.pick(members);
      return [[member.name], (ms) => inflict(member, ms)];
    };
    kinds[`kill ${name}`] = onOne(restart);
    kinds[`pause ${name}`] = onOne(({ running }, ms) => pause([running.pid as number], ms));
  }
  kinds['kill every gateway'] = () => [
    cluster.gateways.map(({ name }) => name),
    (ms) => Promise.all(cluster.gateways.map((gateway) => restart(gateway, ms))),
  ];
  for (const site of sites) kinds[`kill ${site.name}`] = () => [[site.name], (ms) => restart(site, ms)];
  for (const service of ['postgres', 'temporal'] as const) {
    kinds[`kill ${service}`] = () => [[service], (ms) => keepKilling(service, ms)];
    kinds[`pause ${service}`] = () => [[service], (ms) => pause(cluster.pidsOf(service), ms)];
  }
  for (const [name, state] of Object.entries(world.trouble)) {
    for (const how of ['slow', 'cut'] as const)
      kinds[`${how} ${name}`] = () => [[name], (ms) => disturb(state, how, ms)];
  }
  return kinds;
}

/**
 * Deals every kind in a shuffled order, round after round. Faults overlap, but not on one target. Little gets done
 * during a round, so the next waits until `hasDone` says that the load has done its share.
 */
export async function inflictFaults(
  { faults, ...victims }: Victims & { faults: Fault[] },
  random: Random,
  { count, hasDone }: { count: number; hasDone(share: number): boolean },
  onFault: (fault: Fault, ms: number) => void,
): Promise<void> {
  const kinds = Object.entries(kindsOf(victims, random));
  const underWay = new Map<string, Promise<unknown>>();
  for (let deck: typeof kinds = []; faults.length < count; ) {
    if (deck.length === 0) deck = random.shuffle([...kinds]);
    const [kind, choose] = deck.pop() as (typeof kinds)[number];
    const [[targets, inflict], ms] = [choose(), random.pick(LENGTHS_MS)];
    await Promise.all([sleep(random.integer(...GAP_MS)), ...targets.map((target) => underWay.get(target))]);
    const fault = { kind, targets, from: performance.now(), until: Number.POSITIVE_INFINITY };
    faults.push(fault);
    onFault(fault, ms);
    const ended = inflict(ms).then(() => Object.assign(fault, { until: performance.now() }));
    for (const target of targets) underWay.set(target, ended);
    const deadline = Date.now() + LONGEST_CALM_MS;
    const isRoundOver = deck.length === 0 || faults.length === count;
    while (isRoundOver && !hasDone(faults.length / count)) {
      if (Date.now() > deadline) throw new Error('The load has stopped moving.');
      await sleep(200);
    }
  }
  await Promise.all(underWay.values());
}
