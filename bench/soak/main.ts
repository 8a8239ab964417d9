// Steady mixed load. Fails if what the processes hold grows, or if any answer is wrong.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { envWorkflowId } from '../../api/env.ts';
import { launch } from '../../test/support/processes.ts';
import { sendJson, serve } from '../../test/support/upstreams.ts';
import { machine, type Running, runScript, startCluster } from '../chaos/cluster.ts';
import { prepareLoad } from './load.ts';
import { heapMib, PROBED, residentMib, socketCount } from './probe.ts';

const SAMPLES = 60;
const PERIODS = 6;

/** A gauge has grown if its last period's mean passes its third period's by more than `slack`. */
type Gauge = [name: string, slack: number, read: () => number | Promise<number>];

const gaugesOf = (name: string, running: Running): Gauge[] => [
  [`${name}: heap, MiB`, 3, () => heapMib(running)],
  [`${name}: resident, MiB`, 30, () => residentMib(running.pid)],
  [`${name}: sockets`, 8, () => socketCount(running.pid)],
];

function periodMeans(samples: number[]): number[] {
  const length = SAMPLES / PERIODS;
  return Array.from({ length: PERIODS }, (_, period) =>
    samples.slice(period * length, (period + 1) * length).reduce((mean, value) => mean + value / length, 0),
  );
}

await runScript(async () => {
  const minutes = Number(parseArgs({ options: { minutes: { type: 'string', default: '30' } } }).values.minutes);
  const agent = await serve((req, res) => req.resume().once('end', () => sendJson(res, 'done')));
  const config = { agents: { mock: { http: agent.url } } };
  const cluster = await startCluster({ gateways: 1, workers: 1, config, nodeOptions: PROBED });
  const siteFile = fileURLToPath(new URL('site.ts', import.meta.url));
  const site = launch([process.execPath, '--import', import.meta.resolve('tsx'), siteFile], {
    env: { PORT: '0', NODE_OPTIONS: PROBED },
  });
  const [, siteUrl] = await site.says(/is at (\S+)/, 60_000);
  const load = await prepareLoad(cluster.gateways[0].url, siteUrl);

  const temporal = new Client({ connection: await Connection.connect({ address: cluster.temporalAddress }) });
  const [lasting] = await cluster.sql("select ref from envs where id like 'env-%'");
  const workflow = temporal.workflow.getHandle(envWorkflowId(String(lasting?.ref)));
  const scalar = async (query: string): Promise<number> => Number((await cluster.sql(`select ${query} as n`))[0]?.n);
  const inTransit = ['envs', 'intents', 'fire_values', 'run_slots'].map((table) => `(select count(*) from ${table})`);
  const gauges: Gauge[] = [
    ...gaugesOf('gateway', cluster.gateways[0].running),
    ...gaugesOf('worker', cluster.workers[0].running),
    ...gaugesOf('site', site as Running),
    ["the env's history, events", 200, async () => (await workflow.describe()).historyLength],
    ["the env's checkpoint, bytes", 1000, () => scalar('(select max(length(state::text)) from checkpoints)')],
    ['open workflows', 5, async () => (await temporal.workflow.count('ExecutionStatus = "Running"')).count],
    ['rows of envs, intents, values and slots', 5, () => scalar(inTransit.join(' + '))],
  ];

  const startedAt = Date.now();
  const lengthMs = minutes * 60_000;
  let wrong = 0;
  const counts = load.map(async ([name, everyMs, act]) => {
    let done = 0;
    for (; Date.now() < startedAt + lengthMs; done++) {
      await Promise.all([sleep(everyMs), act()]).catch((error) => {
        wrong++;
        console.error(`${name}: ${error.message}`);
        return sleep(everyMs);
      });
    }
    return `${done} ${name}`;
  });
  const series: number[][] = gauges.map(() => []);
  for (let sample = 1; sample <= SAMPLES; sample++) {
    await sleep(startedAt + (lengthMs * (sample - 0.5)) / SAMPLES - Date.now());
    const values = await Promise.all(gauges.map(([, , read]) => read()));
    for (const [index, value] of values.entries()) series[index]?.push(value);
    console.log(`${sample}/${SAMPLES}: ${values.map(Math.round).join(' ')}`);
  }

  console.log(`\n${minutes} minutes on ${machine()}\n${(await Promise.all(counts)).join(', ')}; ${wrong} went wrong`);
  const rows = gauges.map(([name, slack], index) => {
    const means = periodMeans(series[index] as number[]);
    const grew = (means.at(-1) as number) > (means[2] as number) + slack;
    const columns = means.map((mean, period) => [
      `${(((period + 1) * minutes) / PERIODS).toFixed(1)} min`,
      Number(mean.toFixed(1)),
    ]);
    return [name, { ...Object.fromEntries(columns), grew }] as const;
  });
  console.table(Object.fromEntries(rows));
  return wrong === 0 && !rows.some(([, { grew }]) => grew);
});
