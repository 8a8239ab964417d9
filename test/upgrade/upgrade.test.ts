// A failure here means that this version cannot open what an earlier one stored. See docs/reliability.md.
import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from '@temporalio/worker';
import pg from 'pg';
import { dataConverter } from '../../cli/payload-codec.ts';
import { WORKFLOW_BUNDLE } from '../../cli/temporal-worker.ts';
import { cleanUp, inRollout } from '../site/support.ts';
import { start, variablesFor } from '../support/processes.ts';
import { freshAddresses, scratchDir } from '../support/services.ts';
import { asOperator, envAt, send, sharedStack, TOKEN } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { FIXTURES, SIGNING_SECRET, SITE_URL, startShop } from './scenario.ts';

const read = (name) => readFileSync(join(FIXTURES, name), 'utf8');
const known = JSON.parse(read('known.json'));

/** As if the dump had been taken just now, so that its rollout has not expired. */
const CATCH_UP = `do $$ declare found record; begin
  for found in select table_name as t, column_name as c from information_schema.columns
    where table_schema = 'public' and data_type = 'timestamp with time zone' and is_generated = 'NEVER'
  loop
    execute format('update public.%I set %2$I = %2$I + (now() - %3$L::timestamptz)', found.t, found.c, '${known.recordedAt}');
  end loop;
end $$`;

describe('what an earlier version stored', () => {
  it('replays as workflow histories', async () => {
    // Temporal's runtime is set up once a process, by the first of our workers.
    await sharedStack();
    const names = readdirSync(FIXTURES, { recursive: true }).filter((path) => /histories\/.*\.json$/.test(path));
    assert.equal(names.filter((name) => name.endsWith('/envWorkflow-shop-continued_as_new.json')).length, 2);
    const histories = names.map((name) => ({ workflowId: name, history: JSON.parse(read(name)) }));
    const options = { workflowBundle: { codePath: WORKFLOW_BUNDLE }, dataConverter };
    const errors = [];
    for await (const { workflowId, error } of Worker.runReplayHistories(options, histories))
      errors.push(error && `${workflowId}: ${error.message}`);
    assert.deepEqual(errors, Array(names.length).fill(undefined));
  });

  describe('in Postgres, with nothing left of Temporal,', () => {
    let site;
    let gateway;
    let worker;
    const numbersAt = (path) => site.at(path).map(({ query }) => query.n);

    before(async function () {
      this.timeout(120_000);
      site = await startSite();
      const addresses = await freshAddresses();
      const db = new pg.Client(addresses.database.url);
      await db.connect();
      await db.query(read('database.sql').replaceAll(SITE_URL, site.url));
      await db.query(`reset all; ${CATCH_UP}`).finally(() => db.end());
      const file = join(scratchDir(), 'stagecue.json');
      writeFileSync(file, JSON.stringify({ agents: { mock: { http: `${site.url}/task` } } }));
      const env = { ...variablesFor(addresses), STAGECUE_TOKEN: TOKEN, STAGECUE_SECRET_KEY: known.secretKey };
      [gateway, worker] = await Promise.all(['gateway', 'worker'].map((name) => start([name, file], { env })));
    });
    after(() => Promise.all([gateway?.stop(), worker?.stop()]));

    it('carries on as envs from their checkpoints, and sends nothing again', async () => {
      const shop = envAt(gateway.url, 'shop');
      await shop.reaches('cut', { status: 'fired' });
      await shop.control('GET', '/website/shop/each?n=new');
      await shop.put('/clock/advance', { virtual_time: '2030-01-08T12:00:00Z' });
      await shop.reaches('delayed', { fire_count: 3 });
      await shop.reaches('daily', { fire_count: 1 });
      assert.deepEqual([numbersAt('/late'), numbersAt('/got')], [['1', '2', '3'], ['new']]);
      const sent = ['/hang', '/after', '/once', '/daily', '/mark'].map((path) => site.at(path).length);
      assert.deepEqual(sent, [0, 1, 0, 1, 0]);
      assert.equal((await shop.kinds('each')).filter((kind) => kind === 'fired').length, known.fires + 1);
    });

    it('carries on as a rollout with its trajectory', async () => {
      const rollout = envAt(gateway.url, known.rollout);
      await rollout.visit('/shop/each?n=1');
      await rollout.reaches('each', { fire_count: 2 });
      assert.equal((await rollout.trajectory()).filter(({ event_type }) => event_type === 'http_request').length, 2);
    });

    it('carries on as automations with their secrets, keys and waiting runs', async () => {
      const address = (id) => `${gateway.url}/api/automations/${id}`;
      const headers = { authorization: `Bearer ${known.webhookSecret}`, 'idempotency-key': 'finished' };
      const again = await send(`${address(known.bearer)}/webhook`, { body: 'the finished call', headers });
      assert.deepEqual([again.status, again.body], [202, { queued: 0 }]);
      await eventually(async () => {
        const { runs } = (await asOperator(`${address(known.bearer)}/runs`, 'GET')).body;
        assert.equal(runs.map(({ status }) => status).join(), 'succeeded,succeeded');
      });
      assert.deepEqual(
        site.at('/task').flatMap(({ text }) => text.match(/the \w+ call/g)),
        ['the waiting call'],
      );

      const signature = `sha256=${createHmac('sha256', SIGNING_SECRET).update('{}').digest('hex')}`;
      const signed = { body: '{}', headers: { 'x-hub-signature-256': signature } };
      assert.equal((await send(`${address(known.signed)}/webhook`, signed)).status, 202);
    });
  });

  it("opens as a site's data folder", async () => {
    const dataDir = scratchDir();
    cpSync(join(FIXTURES, 'site'), dataDir, { recursive: true });
    const site = await startShop(dataDir);
    const repeated = await site.post('/api/items', {}, { ...inRollout('one'), 'idempotency-key': 'k' });
    assert.deepEqual((await site.exported()).items, [{ id: 5 }, { id: 6 }]);
    assert.deepEqual((await site.exported(inRollout('one'))).items, [{ id: 5 }, { id: repeated.json }]);
    assert.equal((await site.post('/api/items?sid=a')).json, 7);
    await cleanUp();
  });
});
