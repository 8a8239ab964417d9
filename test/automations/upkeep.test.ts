import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { pruneRuns } from '../../store/automations/syncs.ts';
import { connect, freshAddresses } from '../support/services.ts';
import { eventually } from '../support/wait.ts';
import { FIXTURES } from '../upgrade/scenario.ts';
import { bearer, httpAgent, installation, post } from '../webhooks/installation.ts';

describe('an automation in daily use', () => {
  let gateway, other, addAgent;
  before(async () => ({ gateway, other, addAgent } = await installation()));
  const listed = async ({ id }) => (await other.api('GET', '?limit=200')).body.automations.find((one) => one.id === id);
  const dismiss = async ({ id }) => (await gateway.api('POST', `/${id}/dismiss-failures`)).body.automation.failure;

  it('lists a failed run until its replay succeeds or it is dismissed, however many succeed after it', async () => {
    let isBroken = true;
    const agent = await httpAgent(({ task }, response) =>
      isBroken && task.includes('bad') ? void response.writeHead(500).end() : 'done',
    );
    const hook = await gateway.create({ agent: addAgent({ http: agent.url }), limits: { concurrency: 1 } });
    assert.equal((await listed(hook)).failure, null);
    for (const body of ['bad', 'good', 'bad', 'good']) await hook.call(body);
    const [first, , third] = await hook.reach('failed', 'succeeded', 'failed', 'succeeded');
    const message = 'Run 3 failed: the agent answered HTTP 500';
    assert.deepEqual((await listed(hook)).failure, {
      at: third.finishedAt,
      message,
      runId: third.id,
      dismissible: true,
    });
    const page = async (query) => (await gateway.api('GET', `/${hook.id}/runs?status=failed&limit=1${query}`)).body;
    assert.deepEqual(
      [await page(''), await page('&cursor=3')],
      [
        { runs: [third], next: '3' },
        { runs: [first], next: null },
      ],
    );

    isBroken = false;
    assert.equal((await gateway.api('POST', `/${hook.id}/runs/${third.id}/replay`)).body.run.replayOfNumber, 3);
    await eventually(async () => assert.equal((await listed(hook)).failure.runId, first.id));
    assert.equal(await dismiss(hook), null);
    await hook.call(Buffer.from([0xff]));
    assert.equal((await listed(hook)).failure.message, 'A call made no run: the body is not valid UTF-8');
  });

  it('counts refused calls across gateways, in one row, and only at an address that exists', async () => {
    const hook = await gateway.create();
    const rows = async () =>
      (await gateway.db.query('select owner_id from refused_calls')).rows.map((row) => row.owner_id);
    const [urls, unknown] = [[hook.url, hook.url.replace(gateway.url, other.url)], randomUUID()];
    await post(hook.url.replace(hook.id, unknown), '');
    await Promise.all(Array.from({ length: 60 }, (_, at) => post(urls[at % 2], '', bearer('old'))));
    await eventually(async () => assert.equal((await hook.view()).refused.count, 60));
    const { refused, failure } = await listed(hook);
    assert.deepEqual(
      [failure.at, failure.message],
      [refused.lastAt, 'A call was refused: its secret was wrong, or an old one'],
    );
    assert.deepEqual(
      (await rows()).filter((id) => [hook.id, unknown].includes(id)),
      [hook.id],
    );
    assert.equal(await dismiss(hook), null);
  });

  it('says why a run waits, and when it is next tried', async () => {
    const down = await httpAgent();
    down.close();
    const hook = await gateway.create({ agent: addAgent({ http: down.url }), limits: { concurrency: 1, perHour: 2 } });
    for (const body of '123') await hook.call(body);
    const waits = async () => (await hook.runs()).map(({ wait }) => wait);
    await eventually(async () => {
      const [retry, behind] = await waits();
      assert.deepEqual([retry.message, behind.reason], ['could not reach the agent (ECONNREFUSED)', 'concurrency']);
      assert.ok(Date.parse(retry.nextTryAt) > Date.now());
      assert.match((await dismiss(hook)).message, /^Run 1 cannot go on: could not reach the agent/);
    });

    await httpAgent(undefined, Number(new URL(down.url).port));
    const [first] = await hook.reach('succeeded', 'succeeded', 'queued');
    const [none, , limited] = await waits();
    assert.deepEqual([none, limited.reason, (await hook.view()).failure], [null, 'hourly-limit', null]);
    assert.ok(Math.abs(Date.parse(limited.nextTryAt) - Date.parse(first.createdAt) - 3_600_000) < 60_000);
    await hook.patch({ paused: true });
    assert.equal((await waits())[2].reason, 'paused');
  });

  it("drops runs and their keys after keepDays, but not an evaluation's or those from before the upgrade", async () => {
    const [hook, longer, evaluation] = [
      await gateway.create(),
      await gateway.create({ keepDays: 365 }),
      await gateway.create(),
    ];
    const call = async (key) => (await hook.call('', { 'idempotency-key': key })).body.queued;
    for (const key of 'abcd') await call(key);
    for (const each of [longer, evaluation]) await each.call().then(() => each.reach('succeeded'));
    await hook.reach(...Array(4).fill('succeeded'));
    const ids = [hook.id, longer.id, evaluation.id];
    const sql = (text, values) => gateway.db.query(text, values);
    await sql("update automations set origin = 'evaluation', name = id where id = $1", [evaluation.id]);
    await sql(
      `update runs set finished_at = now() - interval '1 day' * case number when 4 then 89 else 91 end,
         is_kept = automation_id = $2 and number = 1 where automation_id = any($1)`,
      [ids, hook.id],
    );
    await eventually(async () => {
      await pruneRuns(gateway.db);
      assert.deepEqual(
        (await hook.runs()).map(({ number }) => number),
        [1, 4],
      );
    });
    assert.equal((await sql('select from runs where automation_id = any($1)', [ids])).rowCount, 4);
    const page = async (query) => (await gateway.api('GET', `/${hook.id}/runs?limit=1${query}`)).body;
    assert.deepEqual([(await page('')).next, (await page('&cursor=4')).runs[0].number], ['4', 1]);
    assert.deepEqual([await call('a'), await call('b'), await call('d')], [0, 1, 0]);
    assert.match((await hook.patch({ keepDays: 1 })).body.message, /from 7 to/);
    await sql('delete from automations where id = $1', [evaluation.id]);
  });

  it('prunes none of the runs that the last release stored', async () => {
    const addresses = await freshAddresses();
    const restorer = new pg.Client(addresses.database.url);
    await restorer.connect();
    await restorer.query(readFileSync(join(FIXTURES, 'database.sql'), 'utf8')).finally(() => restorer.end());
    const { db, close } = await connect(addresses);
    const aged = await db.query(
      "update runs set finished_at = now() - interval '5 years' where finished_at is not null",
    );
    await pruneRuns(db);
    const left = await db.query('select from runs where finished_at is not null').finally(close);
    assert.ok(aged.rowCount > 0 && left.rowCount === aged.rowCount);
  });
});
