// How long a worker's death holds up envs that are in use.
import { setTimeout as sleep } from 'node:timers/promises';
import { newEnv } from '../../test/support/stack.ts';
import { sendJson, serve } from '../../test/support/upstreams.ts';
import { type Cluster, machine, startCluster } from './cluster.ts';

const TARGET = { envs: 20, ms: 3000 };
/** Over all envs, so that the machine has room to spare before the kill. */
const BARRIERS_PER_SECOND = 20;
const ROUNDS = 3;
const WARM_MS = 10_000;
const AFTER_MS = 10_000;

const triggers = [
  {
    id: 'each',
    when: { type: 'website', app: 'site', path: { equals: '/page' }, repeat: true },
    barrier: { at: 'provoking_call' },
    actions: [{ type: 'http', app: 'site', method: 'POST', path: '/act', idempotent: true }],
  },
];

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

/** Kills the only worker that has the envs, just after a second has come up. Gives the longest barrier. */
async function round(cluster: Cluster, envs: Awaited<ReturnType<typeof newEnv>>[]): Promise<number> {
  const [victim, heir] = cluster.workers;
  const everyMs = (1000 * envs.length) / BARRIERS_PER_SECOND;
  let killedAt = Number.POSITIVE_INFINITY;
  const calm: number[] = [];
  await heir?.running.stop();
  const longest = envs.map(async (env, index) => {
    let worst = 0;
    await sleep((everyMs * index) / envs.length);
    while (performance.now() < killedAt + AFTER_MS) {
      const from = performance.now();
      const { status } = await env.visit('/site/page');
      if (status !== 200) throw new Error(`A request got ${status}.`);
      const took = performance.now() - from;
      if (performance.now() < killedAt) calm.push(took);
      else worst = Math.max(worst, took);
      await sleep(Math.max(everyMs - took, 0));
    }
    return worst;
  });
  await sleep(WARM_MS);
  await heir?.start();
  await sleep(1000);
  killedAt = performance.now();
  await victim.running.stop('SIGKILL');
  const delays = await Promise.all(longest);
  const [before, typical, worst] = [median(calm), median(delays), Math.max(...delays)].map(Math.round);
  console.log(`${envs.length} envs: ${before} ms before; then ${typical} ms for the median env, ${worst} ms at worst`);
  await victim.start();
  return worst as number;
}

export async function failover(): Promise<boolean> {
  console.log(`Barriers after kill -9 of their worker, on ${machine()}`);
  const site = await serve((req, res) => sendJson(res, {}, req.url.startsWith('/.well-known') ? 404 : 200));
  const cluster = await startCluster({ gateways: 1, workers: 2 });
  const document = { websites: { site: { url: site.url } }, triggers };
  const envs = [];
  let passed = true;
  for (const count of [TARGET.envs, 200]) {
    while (envs.length < count) envs.push(await newEnv(document, cluster.gateways[0].url));
    const worst = [];
    while (worst.length < ROUNDS) worst.push(await round(cluster, envs));
    if (count === TARGET.envs) passed = median(worst) < TARGET.ms;
  }
  console.log(`${passed ? 'ok     ' : 'BROKEN '} a worker's death delays ${TARGET.envs} envs by under ${TARGET.ms} ms`);
  return passed;
}
