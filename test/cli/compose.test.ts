import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import which from 'which';
import { parse } from 'yaml';
import { findTemporal, TEMPORAL_SETTINGS } from '../../cli/embedded/temporal.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, MAIN, run, whenReady } from '../support/processes.ts';
import { fromCondaForge } from '../support/programs.ts';
import { freshAddresses, scratchDir } from '../support/services.ts';
import { send } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { control, ROOT, statuses, succeededRun } from './support.ts';

const read = (path) => parse(readFileSync(join(ROOT, path), 'utf8'), { merge: true });
const { services } = read('docker-compose.yml');

async function findCompose() {
  if (which.sync('docker', { nothrow: true }) && (await run(['docker', 'compose', 'version'])).code === 0)
    return ['docker', 'compose'];
  const binDir = await fromCondaForge('docker-compose', 'docker-compose');
  return binDir && [join(binDir, 'docker-compose')];
}
const compose = await findCompose();

describe('docker-compose.yml', function () {
  this.timeout(120_000);

  it('is valid, publishes only on loopback, and checks the health of what keeps running', async function () {
    if (!compose && !process.env.CI) this.skip();
    const env = { ...process.env, STAGECUE_PUBLIC_URL: 'https://stagecue.example.com' };
    const { code, stdout, stderr } = await run([...compose, 'config', '--format', 'json'], { cwd: ROOT, env });
    assert.deepEqual([code, stderr], [0, '']);
    assert.equal(JSON.parse(stdout).services.worker.environment.STAGECUE_PUBLIC_URL, env.STAGECUE_PUBLIC_URL);
    const resolved = Object.entries(JSON.parse(stdout).services);
    const published = resolved.flatMap(([name, { ports = [] }]) => ports.map((port) => `${name} ${port.host_ip}`));
    assert.deepEqual([...new Set(published)], ['gateway 127.0.0.1', 'temporal-ui 127.0.0.1']);
    for (const [name, { restart, healthcheck, environment = {} }] of resolved) {
      assert.equal(Boolean(restart), Boolean(healthcheck), name);
      assert.doesNotMatch(Object.keys(environment).join('\n'), /(PASSWORD|PWD|TOKEN|KEY|SECRET|DATABASE_URL)$/m, name);
    }
  });

  it("has the embedded server's settings and the demo's triggers", () => {
    const settings = Object.entries(read('deploy/temporal.yaml')).map(([key, [{ value }]]) => [key, value]);
    assert.deepEqual(Object.fromEntries(settings), TEMPORAL_SETTINGS);
    assert.deepEqual(read('deploy/stagecue.yaml').triggers, read('examples/booking/stagecue.yaml').triggers);
  });

  // Containers become processes: folders move under a scratch folder, and every address becomes a free loopback port.
  describe('with its commands and variables run as processes', () => {
    const ports = {};
    const running = [];
    let root;
    let addresses;
    let gateway;

    const localised = (text) =>
      String(text)
        .replaceAll('$$', '$')
        .replace(/\$\{\w+:-(.*?)\}/g, '$1')
        .replace(/(^|=)(\/app|\/secrets|\/site-data)/, `$1${root}$2`)
        .replace('temporal:7233', addresses.temporal)
        .replace(/\/\/(gateway|booking):|0\.0\.0\.0/, (found) => (found === '0.0.0.0' ? '127.0.0.1' : '//127.0.0.1:'))
        .replace(/(?<=^|:)(740\d|8000)\b/, (port) => ports[port]);

    function inContainer(name, words, extra = {}) {
      const variables = Object.entries(services[name].environment ?? {}).map(([key, value]) => [key, localised(value)]);
      const [program, ...args] = words.map(localised);
      const command = program === 'stagecue' ? [process.execPath, MAIN, ...args] : [program, ...args];
      return [command, { cwd: join(root, 'app'), env: { ...Object.fromEntries(variables), ...extra } }];
    }

    function startService(name, extra?) {
      const { entrypoint = [], command } = services[name];
      running.push(launch(...inContainer(name, [...entrypoint, ...command], extra)));
      return running.at(-1);
    }

    async function exec(name, words) {
      const { code, stdout, stderr } = await run(...inContainer(name, words));
      assert.equal(code, 0, stderr);
      return stdout;
    }

    const healthy = (name) => eventually(() => exec(name, services[name].healthcheck.test.slice(1)), 60_000);

    async function composeUp() {
      const own = { TEMPORAL_NAMESPACE: 'composed' };
      const PATH = `${dirname(await findTemporal(console.log))}:${process.env.PATH}`;
      for (const job of [startService('secrets'), startService('temporal-namespace', { ...own, PATH })])
        assert.equal(await job.exited, 0, job.stderr);
      const urlFile = localised(services.gateway.environment.DATABASE_URL_FILE);
      const password = readFileSync(localised(services.postgres.environment.POSTGRES_PASSWORD_FILE), 'utf8');
      const { POSTGRES_USER, POSTGRES_DB } = services.postgres.environment;
      assert.equal(
        readFileSync(urlFile, 'utf8'),
        `postgres://${POSTGRES_USER}:${password}@postgres:5432/${POSTGRES_DB}`,
      );
      writeFileSync(urlFile, addresses.database.url);

      startService('booking');
      await healthy('booking');
      [gateway] = await Promise.all(['gateway', 'worker'].map((name) => whenReady(startService(name, own))));
      await Promise.all([healthy('gateway'), healthy('worker')]);
    }

    const composeDown = () => Promise.all(running.splice(0).map((service) => service.stop('SIGTERM')));

    before(async () => {
      [root, addresses] = [scratchDir(), await freshAddresses()];
      for (const port of [7400, 7401, 7402, 7403, 8000]) ports[port] = await unusedPort();
      mkdirSync(join(root, 'site-data'));
      cpSync(join(ROOT, 'deploy'), join(root, 'app/deploy'), { recursive: true });
      symlinkSync(join(ROOT, 'dist'), join(root, 'app/dist'));
      await composeUp();
    });
    after(composeDown);

    const stay = async () => (await send(`${gateway.printed['Site booking']}api/stays/1`)).body.status;
    let secret;
    const callWebhook = async () => {
      const { automations } = await control(gateway, '/api/automations');
      const url = `${gateway.printed.Webhooks}/api/automations/${automations[0].id}/webhook`;
      return (await send(url, { body: 'Hello', headers: { authorization: `Bearer ${secret}` } })).status;
    };

    it('fires the trigger on a site that trusts only the gateway', async () => {
      const direct = `http://127.0.0.1:${ports[8000]}/api/stays/1/cancel`;
      assert.equal((await send(direct, { body: {}, headers: { 'agentenv-role': 'host' } })).status, 403);
      await send(gateway.printed['Site booking']);
      assert.equal(await stay(), 'cancelled');
    });

    it('runs an automation through the webhook port', async () => {
      const rotated = await exec('gateway', ['stagecue', 'automation', 'rotate', 'guest-message', '--json']);
      secret = JSON.parse(rotated).webhookSecret;
      assert.equal(await callWebhook(), 202);
      assert.match((await succeededRun(gateway)).result, /^Scripted agent/);
    });

    it("keeps the worker's metrics behind the token, and secrets out of the output", async () => {
      const worker = { url: `http://127.0.0.1:${ports[7403]}`, cwd: gateway.cwd };
      assert.equal((await send(`${worker.url}/metrics`)).status, 401);
      assert.match(await control(worker, '/metrics'), /^stagecue_runs_finished_total\{outcome="succeeded"\} 1/m);
      const token = readFileSync(join(gateway.cwd, '.stagecue/token'), 'utf8');
      for (const { stdout, stderr } of running)
        assert.ok(![token, secret].some((each) => (stdout + stderr).includes(each)));
    });

    it('starts a second time with its state and secrets', async () => {
      await composeDown();
      assert.equal(await gateway.exited, 0);
      await composeUp();
      assert.deepEqual([await stay(), await statuses(gateway)], ['cancelled', { 'host-cancels': 'fired' }]);
      assert.equal(await callWebhook(), 202);
    });
  });
});
