// Writes what this version stores into a new folder of test/fixtures, for later versions to open.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { runScript, SECRET_KEY, startCluster } from '../../bench/chaos/cluster.ts';
import { inRollout } from '../site/support.ts';
import { asOperator, envAt, send } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { FIXTURES, SIGNING_SECRET, SITE_URL, startShop } from './scenario.ts';

const [folder = ''] = process.argv.slice(2);
const TARGET = join(FIXTURES, folder);
assert.ok(!existsSync(TARGET), 'Name a new folder: what a release stored is never recorded again.');

function write(name, text) {
  mkdirSync(join(TARGET, name, '..'), { recursive: true });
  writeFileSync(join(TARGET, name), text);
}

const post = (path, rest = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...rest });
const numbered = { query: { n: '${args.n}' } };
const on = (path, repeat = true) => ({ type: 'website', app: 'shop', path: { equals: path }, repeat });
const barrier = { at: 'provoking_call' };
const verify = { http: { app: 'shop', path: '/landed' }, extract: 'ok', predicate: { equals: true } };
const triggers = [
  { id: 'each', when: on('/each'), barrier, actions: [post('/got', numbered)] },
  { id: 'once', when: on('/each', false), barrier, actions: [post('/once')] },
  { id: 'slow', when: on('/slow'), barrier, actions: [post('/slowly')] },
  { id: 'delayed', when: on('/delay'), actions: [post('/late', { ...numbered, delay: 'PT1H' })] },
  { id: 'cut', when: on('/cut', false), actions: [post('/hang', { verify }), post('/after')] },
  { id: 'daily', when: { type: 'time', every: 'P1D' }, actions: [post('/daily')] },
];

async function recordEnvs(cluster, site) {
  const { url } = cluster.gateways[0];
  const clock = (rate) => ({ virtual_time: '2030-01-07T09:00:00Z', virtual_seconds_per_real_second: rate });
  const websites = { shop: { url: site.url } };
  const [shop, timed] = [envAt(url, 'shop'), envAt(url, 'timed')];
  await shop.declare({ websites, clock: clock(0), triggers, open: true });
  const mark = { id: 'mark', when: { type: 'time', every: 'PT1S', count: 2 }, actions: [post('/mark')] };
  await timed.declare({ websites, clock: clock(1), triggers: [mark] });
  const rollout = await shop.rollout();
  await rollout.visit('/shop/each?n=0');

  await shop.visit('/shop/slow');
  await shop.visit('/shop/delay?n=1');
  let fires = 0;
  const hasCheckpoint = async () => (await cluster.sql("select from checkpoints where env like 'shop.%'")).length > 0;
  while (!(await hasCheckpoint())) await shop.visit(`/shop/each?n=${++fires}`);
  await shop.visit('/shop/delay?n=2');
  await timed.reaches('mark', { fire_count: 2 });
  await shop.visit('/shop/cut');
  await eventually(() => assert.equal(site.at('/hang').length, 1));
  return { shop, known: { fires, rollout: rollout.id } };
}

async function recordAutomations(gatewayUrl) {
  const api = async (method, path, body?) =>
    (await asOperator(`${gatewayUrl}/api/automations${path}`, method, body)).body;
  const create = (name, trigger, agent = 'mock') => api('POST', '', { name, prompt: 'Look into it.', agent, trigger });
  const { automation, webhookSecret } = await create('bearer', { type: 'webhook' });
  const signed = await create('signed', { type: 'webhook', sender: 'github', signingSecret: SIGNING_SECRET });
  const failing = (await create('failing', { type: 'schedule', cron: '* * * * * *' }, 'failing')).automation;
  const call = (key) =>
    send(automation.webhookUrl, {
      body: `the ${key} call`,
      headers: { authorization: `Bearer ${webhookSecret}`, 'idempotency-key': key },
    });
  await call('finished');
  const oldest = async ({ id }) => (await api('GET', `/${id}/runs`)).runs.at(-1).status;
  await eventually(async () =>
    assert.deepEqual([await oldest(automation), await oldest(failing)], ['succeeded', 'failed']),
  );
  await api('PATCH', `/${failing.id}`, { paused: true });
  return { call, known: { bearer: automation.id, webhookSecret, signed: signed.automation.id } };
}

async function recordHistories(address) {
  const { workflow } = new Client({ connection: await Connection.connect({ address }) });
  const continued = 'WorkflowId STARTS_WITH "env:shop." AND ExecutionStatus = "ContinuedAsNew"';
  await eventually(async () => assert.ok((await workflow.count(continued)).count > 0));
  const seen = new Set();
  for await (const { type, workflowId, runId, status } of workflow.list()) {
    const env = /^env:(shop|timed)\./.exec(workflowId)?.[1];
    const name = [type, env, status.name.toLowerCase()].filter(Boolean).join('-');
    if (type.startsWith('temporal') || seen.has(name) || !(env || status.name !== 'RUNNING')) continue;
    if (status.name === 'TERMINATED') continue;
    seen.add(name);
    const history = JSON.parse(historyToJSON(await workflow.getHandle(workflowId, runId).fetchHistory()));
    // Workers are named after their machine, and stack traces hold its paths.
    const scrub = (key, value) =>
      key === 'stackTrace' ? '' : typeof value === 'string' ? value.replace(/\d+@[\w.-]+/, 'worker') : value;
    write(`histories/${name}.json`, `${JSON.stringify(history, scrub)}\n`);
  }
}

async function recordSite() {
  const site = await startShop(join(TARGET, 'site'));
  await site.add({ items: [{ id: 5 }] });
  await site.post('/api/items');
  await site.post('/api/items?sid=a');
  await site.post('/api/items', {}, { ...inRollout('one'), 'idempotency-key': 'k' });
  await site.close();
}

await runScript(async () => {
  const site = await startSite({
    'POST /slowly': () => new Promise((resolve) => setTimeout(resolve, 500, {})),
    'POST /hang': () => new Promise(() => {}),
    'POST /fail': (_, res) => res.writeHead(400).end(),
  });
  const agents = { mock: { http: `${site.url}/task` }, failing: { http: `${site.url}/fail` } };
  const cluster = await startCluster({ gateways: 1, workers: 1, config: { agents } });
  const automations = await recordAutomations(cluster.gateways[0].url);
  const envs = await recordEnvs(cluster, site);
  await recordHistories(cluster.temporalAddress);

  // An action is in flight, and a detection and a run have been stored that no worker has seen.
  await cluster.workers[0].running.stop('SIGKILL');
  await envs.shop.visit('/shop/delay?n=3');
  await automations.call('waiting');
  await cluster.gateways[0].running.stop();
  const dump = execFileSync('pg_dump', ['--inserts', '--no-owner', cluster.databaseUrl], { encoding: 'utf8' });
  // Comments name the server's build, and backslash commands are for psql.
  write(
    'database.sql',
    dump
      .replaceAll(site.url, SITE_URL)
      .replace(/^(--|\\).*\n/gm, '')
      .replace(/\n{2,}/g, '\n'),
  );
  const known = { recordedAt: new Date(), secretKey: SECRET_KEY, ...envs.known, ...automations.known };
  write('known.json', `${JSON.stringify(known, null, 2)}\n`);
  await recordSite();
  return true;
});
