// `npm run test:compose`: the Dockerfile's build and Compose's services as processes, on Temporal's real server.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { stringify } from 'yaml';
import { installTemporal, startComposePostgres, startComposeTemporal } from '../../bench/real-temporal/index.ts';
import { cacheDir } from '../../cli/embedded/conda.ts';
import { containersIn, readYaml, services } from '../cli/containers.ts';
import { control, folderWith, ROOT, statuses, succeededRun } from '../cli/support.ts';
import { APP, FIRST_NOTES } from '../copies/support.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, run } from '../support/processes.ts';
import { requireSandbox } from '../support/programs.ts';
import { scratchDir } from '../support/services.ts';
import { send } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { buildImage } from './image.ts';

/** Stands for a real agent's npm package. It tells what it has, and what it can read and reach. */
const PROBE = `#!/usr/bin/env node
const { readFileSync, writeFileSync } = require('node:fs');
const task = readFileSync(0, 'utf8');
const works = (attempt) => Promise.resolve().then(attempt).then(() => true, () => false);
const ask = (port) => new Promise((resolve, reject) => {
  const socket = require('node:net').connect(port, '127.0.0.1', () => socket.write('GET / HTTP/1.0\\r\\n\\r\\n'));
  socket.on('data', () => resolve(socket.destroy())).on('error', reject).on('close', reject);
});
(async () => console.log(JSON.stringify({
  key: process.env.MODEL_KEY,
  page: (await fetch(/^- booking: (\\S+)$/m.exec(task)[1])).status,
  token: await works(() => readFileSync(process.env.APP + '/.stagecue/token')),
  temporal: await works(() => ask(Number(process.env.TEMPORAL))),
  site: await works(() => ask(Number(process.env.SITE))),
  waited: await new Promise((resolve) => setTimeout(resolve, task.includes('Take your time') ? 12000 : 0, true)),
})))();`;

describe("docker-compose.yml, on Temporal's real server", function () {
  this.timeout(1_200_000);
  // Not under /tmp, which a sandboxed agent does not see.
  const root = mkdtempSync(join(cacheDir(), 'compose-'));
  atExit(() => rmSync(root, { recursive: true, force: true }));
  const dataDir = scratchDir();
  let containers;
  let image;
  let postgres;
  let temporal;
  let gateway;
  let worker;
  let readOnlyFiles;

  const stagecue = async (...args) => JSON.parse(await containers.exec('gateway', ['stagecue', ...args, '--json']));
  const stay = async () => (await control(gateway, '/website/booking/api/stays/1')).status;

  /** The containers' user cannot write to these. The test itself edits deploy/. */
  const listReadOnlyFiles = () =>
    ['', '.stagecue'].flatMap((folder) =>
      readdirSync(containers.local(`/app/${folder}`))
        .filter((name) => name !== 'copies')
        .map((name) => (folder ? [name, statSync(containers.local(`/app/${folder}/${name}`)).mtimeMs] : name)),
    );

  async function composeUp() {
    await containers.complete('secrets');
    writeFileSync(join(dataDir, 'postgres-password'), readFileSync(containers.passwordFile));
    const isFirst = !postgres;
    postgres = await startComposePostgres(dataDir, containers.ports[5432]);
    const url = containers.local(readFileSync(containers.databaseUrlFile, 'utf8'));
    writeFileSync(containers.databaseUrlFile, url);
    if (isFirst) {
      const client = new pg.Client(postgres.url);
      await client.connect();
      await client.query(`create database ${services.postgres.environment.POSTGRES_DB}`).finally(() => client.end());
    }
    temporal = await startComposeTemporal(dataDir, containers);
    readOnlyFiles = listReadOnlyFiles();
    ({ gateway, worker } = await containers.startStagecue(image));
  }

  async function composeDown() {
    await containers?.stop();
    await temporal?.stop();
    await postgres?.stop();
  }

  async function runOf(automation, body) {
    const { webhookSecret, automation: made } = await stagecue('automation', 'rotate', automation);
    const { status, headers } = await send(made.webhookUrl, {
      body,
      headers: { authorization: `Bearer ${webhookSecret}` },
    });
    assert.equal(status, 202);
    const id = headers.get('location').split('/').at(-1);
    return (wanted) =>
      eventually(async () => {
        const { run } = await control(gateway, `/api/automations/${made.id}/runs/${id}`);
        assert.equal(run.status, wanted, JSON.stringify(run));
        return run;
      }, 60_000);
  }

  async function configure(additions) {
    const config = readYaml('deploy/stagecue.yaml');
    for (const [key, entries] of Object.entries(additions)) config[key] = Object.assign(config[key] ?? {}, entries);
    const reloads = (service) => service.stderr.split('Reloaded').length;
    const before = [gateway, worker].map(reloads);
    writeFileSync(containers.local('/app/deploy/stagecue.yaml'), stringify(config));
    await eventually(() => {
      for (const [at, service] of [gateway, worker].entries()) assert.ok(reloads(service) > before[at], service.stderr);
    }, 90_000);
  }

  before(async () => {
    await requireSandbox();
    containers = await containersIn(root);
    installTemporal(containers);
    const manifest = JSON.stringify({ name: 'probe-agent', version: '1.0.0', bin: 'probe.cjs' });
    const cwd = folderWith({ 'package.json': manifest, 'probe.cjs': PROBE });
    const packed = (await run(['npm', 'pack', '--silent'], { cwd })).stdout.trim();
    image = await buildImage(containers, { AGENT_PACKAGES: join(cwd, packed) });
    writeFileSync(join(root, 'agents.env'), 'MODEL_KEY=a-key-for-the-model\n');
    await composeUp();
  });
  after(composeDown);

  it('plays the demo', async () => {
    assert.equal(await stay(), 'confirmed');
    await send(gateway.printed['Site booking']);
    assert.equal(await stay(), 'cancelled');
    await runOf('guest-message', 'Hello');
    assert.match((await succeededRun(gateway)).result, /^Scripted agent/);
    assert.equal((await send(gateway.printed.Console)).status, 200);
  });

  it("checks the demo's tasks, grades an agent on them, and keeps the episodes", async () => {
    const { tasks } = readYaml('examples/booking/stagecue.yaml');
    await configure({ tasks, agents: { booker: { command: ['node', '../dist/examples/agents/booker.js'] } } });
    await containers.exec('gateway', ['stagecue', 'task', 'check']);
    const { evaluation, statistics } = await stagecue('eval', 'rebook', '--agent', 'booker', '--attempts', '2');
    assert.deepEqual([statistics.passRate, evaluation.counts.invalid], [1, 0]);
    assert.equal((await stagecue('episode', 'list', '--outcome', 'pass')).length >= 6, true);
  });

  it('gives each rollout a copy of an app in deploy/, on either of two workers', async () => {
    const folder = containers.local('/app/deploy/notes');
    mkdirSync(folder);
    writeFileSync(join(folder, 'app.cjs'), APP);
    writeFileSync(join(folder, 'db.json'), JSON.stringify({ notes: FIRST_NOTES }));
    const notes = { command: ['node', 'app.cjs'], perRollout: { copy: './notes' }, state: { json: 'db.json' } };
    const write = { type: 'http', app: 'notes', method: 'POST', path: '/notes/2', body: { text: 'mine' } };
    const task = { prompt: 'Add a note.', expect: [{ same_as_solution: true }], solution: [write] };
    await configure({ websites: { notes }, tasks: { note: task } });
    const second = containers.start('worker', { ...image, STAGECUE_METRICS_PORT: await unusedPort() });
    await second.says(/The worker is up/, 60_000);
    const rollouts = await Promise.all([1, 2, 3].map(() => stagecue('rollout', 'create', '--task', 'note')));
    await send(`${rollouts[0].sites.notes}notes/2`, { body: write.body });
    // As `docker compose up --scale worker=1` would.
    second.stop('SIGTERM');
    const outcomes = [];
    for (const { id } of rollouts) {
      const headers = { authorization: `Bearer ${readFileSync(containers.local('/app/.stagecue/token'), 'utf8')}` };
      outcomes.push((await send(`${gateway.url}/envs/${id}/finish`, { body: {}, headers })).body.outcome);
    }
    assert.deepEqual([outcomes, await second.exited], [['pass', 'fail', 'fail'], 0]);
  });

  it('runs an agent from AGENT_PACKAGES in its sandbox, with its key and no secret of ours', async () => {
    const { ports, local } = containers;
    const env = { APP: local('/app'), TEMPORAL: String(ports[7233]), SITE: String(ports[8000]) };
    await configure({
      agents: { probe: { command: ['probe-agent'], passEnv: ['MODEL_KEY'], env } },
      automations: { probing: { prompt: 'Look.', agent: 'probe', env: 'default', trigger: { type: 'webhook' } } },
    });
    const { result } = await (await runOf('probing', 'Hello'))('succeeded');
    const told = { key: 'a-key-for-the-model', page: 200, token: false, temporal: false, site: false, waited: true };
    assert.deepEqual([result.valid, JSON.parse(result.agentResult)], [true, told]);
  });

  it("serves a rollout's site by its domain, through the gateway as a proxy", async () => {
    const { proxy } = await stagecue('rollout', 'create');
    const trusted = join(scratchDir(), 'ca.pem');
    writeFileSync(trusted, (await send(`${gateway.url}/proxy-ca.pem`)).body);
    const through = ['--proxy', proxy.server, '--proxy-user', `${proxy.username}:${proxy.password}`, '--noproxy', ''];
    const { stdout, stderr } = await run([
      'curl',
      '-sS',
      '--cacert',
      trusted,
      ...through,
      'https://wayside.test/api/stays/1',
    ]);
    assert.match(stdout, /"status":"confirmed"/, stderr);
    // Or the worker would wait for it when it stops.
    await containers.exec('gateway', ['stagecue', 'rollout', 'delete', proxy.username]);
  });

  it('writes nothing where a container cannot', () => {
    assert.deepEqual(listReadOnlyFiles(), readOnlyFiles);
  });

  it('lets a run end as it stops, and starts again with its state', async () => {
    const reaches = await runOf('probing', 'Take your time');
    await reaches('running');
    await composeDown();
    assert.deepEqual([await worker.exited, await gateway.exited], [0, 0]);
    await composeUp();
    assert.equal((await reaches('succeeded')).result.valid, true);
    assert.deepEqual([await stay(), await statuses(gateway)], ['cancelled', { 'host-cancels': 'fired' }]);
    await (await runOf('guest-message', 'Again'))('succeeded');
  });

  it('keeps its guarantees in the short chaos run', async () => {
    await composeDown();
    const command = [process.execPath, '--import=tsx', 'bench/chaos/main.ts', '--short'];
    const chaos = launch(command, { cwd: ROOT, env: { REAL_TEMPORAL: '1' } });
    for (const stream of [chaos.child.stdout, chaos.child.stderr]) stream.pipe(process.stdout);
    assert.equal(await chaos.exited, 0);
  });
});
