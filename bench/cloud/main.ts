// Prints the table of docs/temporal-cloud.md, from Temporal's real server. An argument picks rows by a regex.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { readYaml } from '../../test/cli/containers.ts';
import { ROOT } from '../../test/cli/support.ts';
import { atExit } from '../../test/support/hooks.ts';
import { unusedPort } from '../../test/support/ports.ts';
import { start, variablesFor } from '../../test/support/processes.ts';
import { connect, scratchDir } from '../../test/support/services.ts';
import { TOKEN } from '../../test/support/stack.ts';
import { runScript } from '../chaos/cluster.ts';
import { type RealServices, startRealTemporal } from '../real-temporal/index.ts';
import { countHistories, KINDS, readMeter, total } from './actions.ts';
import { outsiders, SCENARIOS, type Scenario } from './scenarios.ts';

/** Lets workflows end, and the server's metrics and lists catch up. */
const QUIET_MS = 4000;

function configFor({ hasCopies }: Scenario): object {
  const { triggers, tasks } = readYaml('examples/booking/stagecue.yaml');
  const node = (path: string): string[] => [process.execPath, join(ROOT, 'dist/examples', path)];
  return {
    websites: { booking: { command: node('booking/site.js'), ...(hasCopies && { perRollout: { pool: 1 } }) } },
    triggers,
    tasks,
    agents: {
      quick: { http: `${outsiders.url}/task` },
      hanging: { http: `${outsiders.url}/hang` },
      booker: { command: node('agents/booker.js'), sandbox: false },
    },
  };
}

async function measure(
  scenario: Scenario,
  { temporal, postgres }: RealServices,
  metricsUrl: string,
): Promise<number[]> {
  const database = `cloud_${randomUUID().slice(0, 8)}`;
  const admin = new pg.Client(postgres.url);
  await admin.connect();
  await admin.query(`create database ${database}`).finally(() => admin.end());
  const addresses = { temporal: temporal.address, database: { url: new URL(database, postgres.url).href } };
  const cwd = scratchDir();
  writeFileSync(join(cwd, 'stagecue.json'), JSON.stringify(configFor(scenario)));
  const up = await start(['up'], { cwd, env: { ...variablesFor(addresses), STAGECUE_TOKEN: TOKEN } });
  const services = await connect(addresses);

  const play = await scenario.prepare(up.url);
  await sleep(QUIET_MS);
  const [from, before] = [Date.now(), await readMeter(metricsUrl)];
  for (let played = 0; played < scenario.times; played++) await play();
  await sleep(QUIET_MS);
  const after = await readMeter(metricsUrl);
  const { counts, bytes } = await countHistories(services.temporal, services.taskQueue, from);
  await Promise.all([up.stop(), services.close()]);

  const metered = (name: keyof typeof before): number => after[name] - before[name];
  Object.assign(counts, { Queries: metered('queries'), Heartbeats: metered('heartbeats') });
  const figures = [...Object.values(counts), total(counts), metered('actions'), metered('requests'), bytes / 1000];
  return figures.map((figure) => Number((figure / scenario.times).toFixed(2)));
}

await runScript(async () => {
  const endpoint = `127.0.0.1:${await unusedPort()}`;
  const real = await startRealTemporal(scratchDir(), { PROMETHEUS_ENDPOINT: endpoint });
  for (const { stop } of [real.postgres, real.temporal]) atExit(stop);
  const printRow = (cells: unknown[]): void => console.log(`| ${cells.join(' | ')} |`);
  printRow(['', ...KINDS, 'Actions', "By the server's metric", 'Requests', 'kB of history']);
  for (const scenario of SCENARIOS.filter(({ name }) => name.match(process.argv[2] ?? '')))
    printRow([scenario.name, ...(await measure(scenario, real, `http://${endpoint}/metrics`))]);
  return true;
});
