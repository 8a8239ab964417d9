import assert from 'node:assert/strict';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { TEMPORAL_SETTINGS } from '../../cli/embedded/temporal.ts';
import { run } from '../support/processes.ts';
import { fromCondaForge } from '../support/programs.ts';
import { freshAddresses, scratchDir } from '../support/services.ts';
import { send } from '../support/stack.ts';
import { containersIn, readYaml, services } from './containers.ts';
import { control, ROOT, statuses, succeededRun } from './support.ts';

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

  it("has one version of Temporal's server and tools", () => {
    const versions = ['temporal', 'temporal-schema', 'temporal-namespace'].map(
      (name) => services[name].image.split(':')[1],
    );
    assert.equal(new Set(versions).size, 1);
  });

  it("has the embedded server's settings and the demo's triggers", () => {
    const settings = Object.entries(readYaml('deploy/temporal.yaml')).map(([key, [{ value }]]) => [key, value]);
    assert.deepEqual(Object.fromEntries(settings), TEMPORAL_SETTINGS);
    assert.deepEqual(readYaml('deploy/stagecue.yaml').triggers, readYaml('examples/booking/stagecue.yaml').triggers);
  });

  describe('with its commands and variables run as processes', () => {
    let containers;
    let addresses;
    let gateway;

    async function composeUp() {
      const own = { TEMPORAL_NAMESPACE: 'composed' };
      await Promise.all([containers.complete('secrets'), containers.complete('temporal-namespace', own)]);
      const { POSTGRES_USER, POSTGRES_DB } = services.postgres.environment;
      assert.equal(
        readFileSync(containers.databaseUrlFile, 'utf8'),
        `postgres://${POSTGRES_USER}:${readFileSync(containers.passwordFile, 'utf8')}@postgres:5432/${POSTGRES_DB}`,
      );
      writeFileSync(containers.databaseUrlFile, addresses.database.url);
      ({ gateway } = await containers.startStagecue(own));
    }

    before(async () => {
      addresses = await freshAddresses();
      containers = await containersIn(scratchDir(), { 7233: addresses.temporal.split(':')[1] });
      symlinkSync(join(ROOT, 'dist'), containers.local('/app/dist'));
      await composeUp();
    });
    after(() => containers.stop());

    const stay = async () => (await send(`${gateway.printed['Site booking']}api/stays/1`)).body.status;
    let secret;
    const callWebhook = async () => {
      const { automations } = await control(gateway, '/api/automations');
      const url = `${gateway.printed.Webhooks}/api/automations/${automations[0].id}/webhook`;
      return (await send(url, { body: 'Hello', headers: { authorization: `Bearer ${secret}` } })).status;
    };

    it('fires the trigger on a site that trusts only the gateway', async () => {
      const direct = `http://127.0.0.1:${containers.ports[8000]}/api/stays/1/cancel`;
      assert.equal((await send(direct, { body: {}, headers: { 'agentenv-role': 'host' } })).status, 403);
      await send(gateway.printed['Site booking']);
      assert.equal(await stay(), 'cancelled');
    });

    it('runs an automation through the webhook port', async () => {
      const rotated = await containers.exec('gateway', ['stagecue', 'automation', 'rotate', 'guest-message', '--json']);
      secret = JSON.parse(rotated).webhookSecret;
      assert.equal(await callWebhook(), 202);
      assert.match((await succeededRun(gateway)).result, /^Scripted agent/);
    });

    it("keeps the worker's metrics behind the token, and secrets out of the output", async () => {
      const worker = { url: `http://127.0.0.1:${containers.ports[7403]}`, cwd: gateway.cwd };
      assert.equal((await send(`${worker.url}/metrics`)).status, 401);
      assert.match(await control(worker, '/metrics'), /^stagecue_runs_finished_total\{outcome="succeeded"\} 1/m);
      const token = readFileSync(join(gateway.cwd, '.stagecue/token'), 'utf8');
      for (const { stdout, stderr } of containers.running)
        assert.ok(![token, secret].some((each) => (stdout + stderr).includes(each)));
    });

    it('starts a second time with its state and secrets', async () => {
      await containers.stop();
      assert.equal(await gateway.exited, 0);
      await composeUp();
      assert.deepEqual([await stay(), await statuses(gateway)], ['cancelled', { 'host-cancels': 'fired' }]);
      assert.equal(await callWebhook(), 202);
    });
  });
});
