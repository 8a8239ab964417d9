import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { automationsSchema } from '../../api/automations/schema.ts';
import { createAccount } from '../../store/automations/accounts.ts';
import { prunePayloads } from '../../store/automations/syncs.ts';
import { eventually } from '../support/wait.ts';
import { bearer, installation, post, TOKEN } from './installation.ts';

describe('managing automations', () => {
  let gateway, other, echo;
  before(async () => ({ gateway, other, echo } = await installation()));
  const errorOf = ({ status, body }) => [status, body.error];
  const valid = { name: 'a', prompt: 'p', agent: 'echo', trigger: { type: 'webhook' } };

  it('shows an account only its own automations, and no env', async () => {
    const token = await createAccount(gateway.db, 'team');
    const theirs = [await gateway.create({}, token), await gateway.create({}, token), await gateway.create({}, token)];
    const ours = await gateway.create();
    const first = (await gateway.api('GET', '?limit=2', undefined, token)).body;
    const second = (await gateway.api('GET', `?limit=2&cursor=${first.next}`, undefined, token)).body;
    const listed = [...first.automations, ...second.automations].map(({ id }) => id);
    assert.deepEqual([listed, second.next], [theirs.map(({ id }) => id).reverse(), null]);
    for (const route of ['GET ', 'DELETE ', 'POST /run', 'POST /webhook-secret', 'GET /runs', 'GET /deliveries']) {
      const [method, path] = route.split(' ');
      assert.deepEqual(errorOf(await gateway.api(method, `/${ours.id}${path}`, undefined, token)), [404, 'not-found']);
    }
    assert.deepEqual(errorOf(await gateway.api('POST', '', { ...valid, env: 'shop' }, token)), [403, 'forbidden']);
    assert.deepEqual(errorOf(await theirs[0].patch({ env: 'none' })), [403, 'forbidden']);
    assert.deepEqual(errorOf(await gateway.api('GET', '', undefined, ours.secret)), [401, 'invalid-token']);
  });

  it('lets only the operator make accounts and replace their bearers', async () => {
    const accounts = (path, token, name?) =>
      post(`${gateway.url}/api/automations/accounts${path}`, JSON.stringify({ name }), bearer(token));
    const { token } = (await accounts('', TOKEN, 'ci')).body;
    assert.deepEqual(errorOf(await accounts('', TOKEN, 'ci')), [409, 'name-taken']);
    assert.deepEqual(errorOf(await accounts('', token, 'more')), [403, 'forbidden']);
    for (const name of ['operator', '%00']) assert.equal((await accounts(`/${name}/token`, TOKEN)).status, 404);
    const fresh = (await accounts('/ci/token', TOKEN)).body.token;
    const list = async (bearer) => (await other.api('GET', '', undefined, bearer)).status;
    assert.deepEqual([await list(token), await list(fresh)], [401, 200]);
    assert.ok(!JSON.stringify((await gateway.db.query('select a::text from accounts a')).rows).includes(fresh));
  });

  it('lists the names of the agents, and nothing else about them', async () => {
    const { agents } = await installation();
    assert.deepEqual((await gateway.api('GET', '')).body.agents, Object.keys(agents));
  });

  it('names the cause of a refusal', async () => {
    for (const [change, message] of [
      [{ agent: 'ecko' }, /did you mean 'echo'/],
      [{ agent: 'constructor' }, /not among the config's agents/],
      [{ env: 'none' }, /not an env/],
      [{ promt: 'p' }, /did you mean 'prompt'/],
      [{ prompt: 'a\0' }, /NUL/],
      [{ limits: { concurrency: 0 } }, /limits.concurrency must be/],
      [{ trigger: { type: 'cron' } }, /'schedule'/],
      [{ trigger: { type: 'webhook', signingSecret: 'long enough' } }, /requires a sender/],
      [{ trigger: { type: 'webhook', filter: { a: 'b' } } }, /trigger.filter.a/],
      [{ trigger: { type: 'schedule', cron: '* *' } }, /five fields/],
      [{ trigger: { type: 'schedule', cron: '0 0 L * *' } }, /must not use/],
      [{ trigger: { type: 'schedule', cron: '0 0 * * 5L' } }, /must not use/],
      [{ trigger: { type: 'schedule', cron: '* * * * *', timezone: 'Mars' } }, /IANA/],
      [{ trigger: { type: 'schedule', cron: '* * * * *', timezone: '+01:00' } }, /IANA/],
      [{ trigger: { type: 'schedule', cron: '* * * * *', timezone: 'SystemV/AST4' } }, /IANA/],
    ] as any) {
      const answer = await gateway.api('POST', '', { ...valid, ...change });
      assert.deepEqual(errorOf(answer), [400, 'invalid-request']);
      assert.match(answer.body.message, message);
    }
    assert.match((await post(`${gateway.url}/api/automations`, '{', bearer(TOKEN))).body.message, /not JSON/);
    assert.deepEqual(errorOf(await gateway.api('GET', '?cursor=x')), [400, 'invalid-request']);
  });

  it('logs a fault of its own as 500, and does not call it an outage', async () => {
    const broken = mock.method((await installation()).envs, 'exists', () => Promise.reject(new Error('a bug')));
    const answer = await gateway.api('POST', '', { ...valid, env: 'shop' }).finally(() => broken.mock.restore());
    assert.deepEqual(errorOf(answer), [500, 'internal-error']);
    assert.match(gateway.logLines.join(), /A request failed/);
  });

  it('changes only what a patch names, and has a secret only for a webhook', async () => {
    const hook = await gateway.create({ limits: { perHour: 7 }, shareResult: true });
    const { automation, webhookSecret } = (await hook.patch({ limits: { concurrency: 2 } })).body;
    assert.deepEqual(automation.limits, { concurrency: 2, perHour: 7, backlog: 10_000 });
    assert.deepEqual([automation.shareResult, webhookSecret, (await hook.call()).status], [true, null, 202]);
    await hook.patch({ trigger: { type: 'schedule', cron: '0 0 1 1 *' } });
    assert.deepEqual(errorOf(await gateway.api('POST', `/${hook.id}/webhook-secret`)), [400, 'invalid-request']);
    const fresh = (await hook.patch({ trigger: { type: 'webhook' } })).body.webhookSecret;
    assert.deepEqual([(await hook.call()).status, (await hook.call('', bearer(fresh))).status], [401, 202]);
  });

  it('runs by hand, pages runs, and replays one until its payload is pruned', async () => {
    const hook = await gateway.create({ limits: { concurrency: 1 } });
    await hook.call('first', { 'idempotency-key': 'k' });
    const byHand = () => gateway.api('POST', `/${hook.id}/run`, undefined, TOKEN, { 'idempotency-key': 'k' });
    assert.deepEqual([(await byHand()).body.queued, (await byHand()).body.queued], [1, 0]);
    const [first] = await hook.runs();
    const replay = () => gateway.api('POST', `/${hook.id}/runs/${first.id}/replay`);
    const { body, headers } = await replay();
    assert.deepEqual(
      [body.run.replayOf, headers.get('location')],
      [first.id, `/api/automations/${hook.id}/runs/${body.run.id}`],
    );
    await hook.reach('succeeded', 'succeeded', 'succeeded');
    const tasks = echo.tasksOf(hook);
    assert.equal(tasks[2], tasks[0]);
    assert.equal(tasks[1], 'Look into it.\n\nThis automation is running because someone started it by hand.');

    const page = async (query) => {
      const { runs, next } = (await gateway.api('GET', `/${hook.id}/runs?limit=2${query}`)).body;
      return [runs.map(({ number }) => number), next];
    };
    assert.deepEqual(
      [await page(''), await page('&cursor=2')],
      [
        [[3, 2], '2'],
        [[1], null],
      ],
    );

    const age = async (days) => {
      await gateway.db.query("update runs set finished_at = now() - $2 * interval '1 day' where id = $1", [
        first.id,
        days,
      ]);
      await prunePayloads(gateway.db);
    };
    await age(6);
    assert.equal((await replay()).status, 202);
    await age(8);
    await eventually(async () => assert.deepEqual(errorOf(await replay()), [410, 'payload-pruned']));
    assert.deepEqual((await hook.call('first', { 'idempotency-key': 'k' })).body, { queued: 0 });
  });

  it('deletes an automation with its runs', async () => {
    const hook = await gateway.create();
    await hook.call('x');
    assert.equal((await other.api('DELETE', `/${hook.id}`)).status, 204);
    assert.equal((await hook.call('x')).status, 401);
    const left = () => gateway.db.query('select from runs where automation_id = $1', [hook.id]);
    await eventually(async () => assert.equal((await left()).rowCount, 0));
  });

  it('rotates no secret that the sender or the file gives', async () => {
    const signingSecret = 'whsec_b3RoZXI=';
    const rotate = async ({ id }) => [
      (await gateway.api('GET', `/${id}`)).body.automation.rotatable,
      (await gateway.api('POST', `/${id}/webhook-secret`)).status,
    ];
    for (const [given, status] of [
      [{ sender: 'stripe' }, 400],
      [{ sender: 'slack', signingSecret }, 400],
      [{ sender: 'standard', signingSecret }, 400],
      [{ sender: 'standard' }, 200],
      [{ sender: 'github', signingSecret }, 200],
    ] as any) {
      const hook = await gateway.create({ trigger: { type: 'webhook', ...given } });
      assert.deepEqual(await rotate(hook), [status === 200, status], given.sender);
    }
    const trigger = { type: 'webhook', sender: 'github', signingSecret };
    const [filed] = await gateway.applyConfig({ filed: { prompt: 'p', agent: 'echo', trigger } });
    assert.deepEqual(await rotate(filed), [false, 409]);
  });

  it("ends the file's pause when the file drops it, and keeps the API's", async () => {
    const { name, ...settings } = valid;
    const apply = async (paused?) => {
      const [{ id }] = await gateway.applyConfig({ pausing: { ...settings, paused } });
      return (await gateway.api('GET', `/${id}`)).body.automation;
    };
    const { id, paused } = await apply(true);
    assert.deepEqual([paused, (await apply()).paused], [true, false]);
    await gateway.api('PATCH', `/${id}`, { paused: true });
    assert.deepEqual(
      [(await apply()).paused, (await apply(false)).paused, (await apply()).paused],
      [true, false, false],
    );
  });

  it('follows the config file, and keeps the runs of an automation that leaves it', async () => {
    const { name, ...settings } = valid;
    const config = automationsSchema.parse({ used: settings, unused: settings });
    const [[used, unused], [again]] = await Promise.all([gateway.applyConfig(config), other.applyConfig(config)]);
    assert.deepEqual([again.id, again.secret], [used.id, used.secret]);
    assert.equal((await post(used.url, '', bearer(used.secret))).status, 202);
    assert.deepEqual(errorOf(await gateway.api('PATCH', `/${used.id}`, { prompt: 'q' })), [409, 'managed-by-config']);

    const { webhookSecret } = (await gateway.api('POST', `/${used.id}/webhook-secret`)).body;
    assert.notEqual(webhookSecret, used.secret);
    assert.equal((await gateway.applyConfig(config))[0].secret, webhookSecret);

    await gateway.applyConfig({});
    assert.equal((await gateway.api('GET', `/${unused.id}`)).status, 404);
    assert.equal((await post(used.url, '', bearer(webhookSecret))).status, 200);
    await gateway.applyConfig(config);
    assert.equal((await post(used.url, '', bearer(webhookSecret))).status, 202);
    await assert.rejects(gateway.applyConfig({ a: { ...settings, agent: 'x' } }), {
      path: ['automations', 'a', 'agent'],
    });
  });
});
