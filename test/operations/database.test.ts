import assert from 'node:assert/strict';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import pg from 'pg';
import which from 'which';
import { transaction } from '../../store/database.ts';
import { folderWith } from '../cli/support.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, stagecue, start } from '../support/processes.ts';
import { connect, freshAddresses, scratchDir, sharedTemporal } from '../support/services.ts';
import { asOperator, newEnv, runGateway, runWorker, TOKEN, troubles } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

async function sql({ database }, text) {
  const client = new pg.Client(database.url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

describe('a database', function () {
  this.timeout(60_000);

  it("works behind PgBouncer's session mode, with its default settings", async function () {
    const program = which.sync('pgbouncer', { nothrow: true, path: `${process.env.PATH}${delimiter}/usr/sbin` });
    if (!program && !process.env.CI) this.skip();
    const direct = await freshAddresses();
    const url = new URL(direct.database.url);
    const port = await unusedPort();
    const cwd = folderWith({
      users: `"${url.username}" "${url.password}"\n`,
      ini: `[databases]\n* = host=127.0.0.1 port=${url.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${port}
unix_socket_dir =\npool_mode = session\nauth_type = scram-sha-256\nauth_file = users\n`,
    });
    chmodSync(cwd, 0o755);
    const bouncer = launch([program, ...(process.getuid() === 0 ? ['--user', 'nobody'] : []), 'ini'], { cwd });
    await bouncer.says(/process up/);
    url.port = String(port);
    const pooled = { ...direct, database: { url: url.href } };
    const [gateway, worker, site] = await Promise.all([runGateway(pooled), runWorker(pooled), startSite()]);

    const actions = [{ type: 'http', app: 'shop', method: 'POST', path: '/cancel' }];
    const trigger = {
      id: 'cancel',
      when: { type: 'website', app: 'shop' },
      barrier: { at: 'provoking_call' },
      actions,
    };
    const env = await newEnv({ websites: { shop: { url: site.url } }, triggers: [trigger] }, gateway.url);
    await env.visit('/shop/');
    assert.deepEqual([site.at('/cancel').length, await troubles(env)], [1, []]);
    const heard = new Promise((resolve) => gateway.bus.subscribe('greeting', resolve));
    worker.bus.publish('greeting', 'hello');
    assert.equal(await heard, 'hello');
    const { rows } = await transaction(worker.db, (tx) => tx.query('show idle_in_transaction_session_timeout'));
    assert.deepEqual(rows, [{ idle_in_transaction_session_timeout: '10s' }]);
    await Promise.all([gateway.stop(), worker.stop()]);
    await bouncer.stop('SIGTERM');
  });

  for (const [shape, columns, row] of [
    ['other columns', 'version bigint, dirty boolean', '7, false'],
    ['the same columns', 'id serial, name text, run_on timestamp', "1, '1700_users', now()"],
  ]) {
    it(`leaves alone another tool's migrations table with ${shape}`, async () => {
      const addresses = await freshAddresses();
      await sql(addresses, `create table migrations (${columns}); insert into migrations values (${row})`);
      const before = await sql(addresses, 'select * from migrations');
      const first = await Promise.all([connect(addresses), connect(addresses)]);
      const all = [...first, await connect(addresses)];
      await Promise.all(all.map(({ close }) => close()));
      assert.equal(new Set(all.map(({ taskQueue }) => taskQueue)).size, 1);
      assert.deepEqual(await sql(addresses, 'select * from migrations'), before);
    });
  }
});

describe("up's data folder", function () {
  this.timeout(120_000);
  const cwd = scratchDir();
  const inData = (name) => join(cwd, '.stagecue', name);
  let env;

  before(async () => {
    env = { TEMPORAL_ADDRESS: (await sharedTemporal()).address, STAGECUE_TOKEN: TOKEN };
  });

  it('has logs of a bounded size and age', async () => {
    const talker = `const { writeSync } = require('node:fs');
      writeSync(1, 'x'.repeat(11 * 2 ** 20) + 'the end');
      require('node:http').createServer((req, res) => { writeSync(1, 'heard ' + req.url); res.end(); }).listen(process.env.PORT, '127.0.0.1');`;
    const config = { websites: { talker: { command: [process.execPath, '-e', talker] } } };
    writeFileSync(join(cwd, 'talks.json'), JSON.stringify(config));
    mkdirSync(inData('logs'), { recursive: true });
    for (const name of ['old.log', 'recent.log']) writeFileSync(inData(`logs/${name}`), 'Bye');
    utimesSync(inData('logs/old.log'), 0, 0);
    const up = await start(['up', 'talks.json'], { cwd, env });
    const log = inData('logs/website-talker.log');
    await eventually(() => assert.ok(existsSync(`${log}.1`) && readFileSync(log).length < 1000));
    await asOperator(`${up.printed['Site talker']}later`, 'GET');
    assert.match(readFileSync(log, 'utf8'), /heard \/later/);
    const kept = readFileSync(`${log}.1`, 'utf8');
    assert.deepEqual([kept.length, kept.includes('the end')], [10 * 2 ** 20, true]);
    assert.deepEqual(
      readdirSync(inData('logs')).filter((name) => !name.startsWith('website')),
      ['postgres.log', 'recent.log'],
    );
    await newEnv({}, up.url);
    await up.stop();
  });

  it('is opened by the Postgres that made it, when a newer one comes first on PATH', async () => {
    const stub = '#!/bin/sh\necho "postgres (PostgreSQL) 99.1"\n';
    const newer = folderWith({ initdb: stub, postgres: stub });
    for (const name of readdirSync(newer)) chmodSync(join(newer, name), 0o755);
    const up = await start(['up'], { cwd, env: { ...env, PATH: newer + delimiter + process.env.PATH } });
    assert.match(JSON.stringify((await asOperator(`${up.url}/api/envs`, 'GET')).body), /"env-\w+"/);
    await up.stop();
  });

  it('says which Postgres it needs, when that one is gone', async () => {
    writeFileSync(inData('postgres/PG_VERSION'), '8\n');
    const { code, stderr } = await stagecue(['up', '--port', '0'], { cwd, env });
    assert.equal(code, 1);
    assert.match(stderr, /needs Postgres 8, .* Install that version, move the data to a newer one with pg_upgrade/);
  });
});
