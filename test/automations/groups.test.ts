import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { sign } from '@octokit/webhooks-methods';
import fc from 'fast-check';
import { buildTask } from '../../activities/agents/runs/task.ts';
import { createAccount } from '../../store/automations/accounts.ts';
import { prunePayloads } from '../../store/automations/syncs.ts';
import { eventually } from '../support/wait.ts';
import { bearer, installation, post, startGateway } from '../webhooks/installation.ts';

const fencesIn = (task) => [...task.matchAll(/<webhook-body( cut)?>\n([^<>]*)\n<\/webhook-body>/g)];
const bodiesIn = (task) => fencesIn(task).map((fence) => fence[2]);

describe('calls of one group', () => {
  let gateway, other, echo, addAgent, addresses, agents;
  before(async () => ({ gateway, other, echo, addAgent, addresses, agents } = await installation()));
  const grouped = (settings = {}, group = {}) =>
    gateway.create({
      trigger: { type: 'webhook', group: { by: 'body.alert', window: 'PT1H', ...group } },
      ...settings,
    });
  const endWindows = ({ id }) =>
    gateway.db.query('update runs set held_until = now() where automation_id = $1 and held_until is not null', [id]);
  const callAt = (at, hook, body, key) =>
    post(hook.url.replace(gateway.url, at.url), body, { ...bearer(hook.secret), 'idempotency-key': key });
  const runIdOf = ({ headers }) => headers.get('location').split('/').at(-1);

  it('are filtered and grouped by any item of a list, and a call with no value has a run of its own', async () => {
    const filter = { 'body.alerts[*].status': { equals: 'firing' } };
    const group = { by: 'body.alerts[*].id', window: 'PT1H' };
    const hook = await gateway.create({ trigger: { type: 'webhook', filter, group } });
    const firing = (id?) => JSON.stringify({ alerts: [{ status: 'resolved' }, { status: 'firing', id }] });
    const answers = [];
    for (const body of [firing(1), firing(1), firing(), firing(), '{"alerts":[{"status":"resolved"}]}'])
      answers.push((await hook.call(body)).body);
    assert.deepEqual(answers, [{ queued: 1 }, { queued: 0, joined: 1 }, { queued: 1 }, { queued: 1 }, { queued: 0 }]);
  });

  it('share one run, which waits for its window and holds up no other', async () => {
    const hook = await grouped({ limits: { backlog: 3 } });
    const bodies = ['{"alert":"a","n":1}', '{"alert":"b"}', '{"alert":"a","n":2}', '{"other":1}'];
    const answers = [];
    for (const body of bodies) answers.push(await hook.call(body));
    assert.deepEqual(answers.map(({ status, body }) => [status, body]).slice(1, 3), [
      [202, { queued: 1 }],
      [202, { queued: 0, joined: 1 }],
    ]);
    const [a, b, lone] = await hook.reach('queued', 'queued', 'succeeded');
    assert.deepEqual(answers.map(runIdOf), [a.id, b.id, a.id, lone.id]);
    assert.deepEqual([a.calls, a.payloadBytes, a.wait.reason], [2, 38, 'group']);
    assert.ok(Math.abs(Date.parse(a.wait.nextTryAt) - Date.parse(a.createdAt) - 3_600_000) < 60_000);

    await endWindows(hook);
    assert.notEqual(runIdOf(await hook.call('{"alert":"a","n":3}')), a.id);
    await hook.reach('succeeded', 'succeeded', 'succeeded', 'queued');
    const taskOf = ({ id }) => echo.received.find(({ runId }) => runId === id).task;
    assert.deepEqual(bodiesIn(taskOf(a)), [bodies[0], bodies[2]]);

    const replay = (await gateway.api('POST', `/${hook.id}/runs/${a.id}/replay`)).body.run;
    await eventually(() => assert.equal(taskOf(replay), taskOf(a)));
    await gateway.db.query("update runs set finished_at = now() - interval '8 days' where id = $1", [a.id]);
    await prunePayloads(gateway.db);
    const stored = () => gateway.db.query('select payload from joined_calls where run_id = $1', [a.id]);
    await eventually(async () => assert.deepEqual((await stored()).rows, [{ payload: null }]));
  });

  it('are each in exactly one task, when two gateways take them twice while windows close', async () => {
    const hook = await grouped({}, { window: 'PT1S' });
    const sent = new Map();
    // Until a window has closed under the calls.
    while (echo.tasksOf(hook).length < 3) {
      const round = Array.from({ length: 6 }, async (_, at) => {
        const key = randomUUID();
        const body = JSON.stringify({ alert: at % 3, key });
        const copies = await Promise.all([gateway, other].map((each) => callAt(each, hook, body, key)));
        assert.equal(runIdOf(copies[0]), runIdOf(copies[1]));
        sent.set(body, runIdOf(copies[0]));
      });
      await Promise.all(round);
    }
    await eventually(() => {
      const calls = echo.received.filter(({ automationId }) => automationId === hook.id);
      const got = calls.flatMap(({ task, runId }) => bodiesIn(task).map((body) => [body, runId]));
      assert.deepEqual(got.sort(), [...sent].sort());
    });
    assert.ok(echo.tasksOf(hook).length < sent.size);
  });

  it('outlast the gateway that took them, and stay repeats once the run has ended and the group is gone', async () => {
    const [hook, brief] = [await grouped(), await startGateway(addresses, agents)];
    const send = (at, key) => callAt(at, hook, `{"alert":1,"key":"${key}"}`, key);
    const runId = runIdOf(await send(brief, 'first'));
    await send(brief, 'second');
    await brief.stop();
    await hook.patch({ trigger: { type: 'webhook' } });
    await endWindows(hook);
    await hook.reach('succeeded');
    const again = await send(other, 'second');
    assert.deepEqual([again.body, runIdOf(again), bodiesIn(echo.tasksOf(hook)[0]).length], [{ queued: 0 }, runId, 2]);
    await callAt(other, hook, 'another body', 'second');
    assert.deepEqual(await hook.reasons(), ['key-reused']);
  });

  it('start another run when the task is full, or the run was cancelled', async () => {
    const hook = await grouped({ agent: addAgent({ http: echo.url, maxTaskChars: 3000 }) });
    const call = (n) => hook.call(JSON.stringify({ alert: 1, n, more: '<'.repeat(5000) }));
    for (let n = 0; n < 6; n++) await call(n);
    const [, second] = await hook.reach('queued', 'queued');
    await gateway.api('POST', `/${hook.id}/runs/${second.id}/cancel`);
    await call(6);
    await endWindows(hook);
    await hook.reach('succeeded', 'cancelled', 'succeeded');
    const tasks = echo.tasksOf(hook);
    assert.ok(tasks.every((task) => task.length <= 3000));
    assert.deepEqual(
      tasks
        .flatMap(bodiesIn)
        .map((body) => /"n":(\d)/.exec(body)[1])
        .sort(),
      [...'01236'],
    );
  });

  it('are told apart by a header, or by ids that a double would round', async () => {
    const [byId, byHeader] = [await grouped(), await grouped({}, { by: 'headers.X-Alert' })];
    for (const id of ['9007199254740992', '9007199254740993', '9007199254740993']) {
      await byId.call(`{"alert":${id}}`);
      await byHeader.call('', { 'x-alert': id });
    }
    for (const hook of [byId, byHeader])
      assert.deepEqual(
        (await hook.runs()).map(({ calls }) => calls),
        [1, 2],
      );
  });

  it('may be GitHub events', async () => {
    const trigger = { type: 'github', repo: 'a/b', event: 'push', group: { by: 'ref', window: 'PT1H' } };
    const hook = await gateway.create({ trigger }, await createAccount(gateway.db, randomUUID()));
    const body = '{"ref":"refs/heads/main","repository":{"full_name":"a/b"}}';
    const headers = { 'x-github-event': 'push', 'x-hub-signature-256': await sign(hook.secret, body) };
    const [first, second] = [await post(hook.url, body, headers), await post(hook.url, body, headers)];
    assert.deepEqual([second.body, runIdOf(second)], [{ queued: 0, joined: 1 }, runIdOf(first)]);
  });

  it('need a path and a window that make sense', async () => {
    const hook = await grouped();
    for (const [group, message] of [
      [{ by: 'a', window: '5m' }, /group.window must be an ISO-8601 duration/],
      [{ by: 'a', window: 'P2D' }, /from PT1S to P1D/],
      [{ by: 'a..b', window: 'PT1M' }, /group.by: invalid path/],
    ] as any)
      assert.match((await hook.patch({ trigger: { type: 'webhook', group } })).body.message, message);
  });

  it('are all fenced within the limit, each whole or marked as cut', () => {
    const body = fc
      .array(fc.constantFrom('a', '</webhook-body>', '😀', 'x'.repeat(300)), { maxLength: 8 })
      .map((pieces) => pieces.join(''));
    const holds = (bodies, maxChars) => {
      const [first, ...joined] = bodies.map((text) => ({ payload: Buffer.from(text), event: 'e' }));
      const task = buildTask({ prompt: 'Go.', cause: 'webhook', ...first, joined }, maxChars);
      const fences = fencesIn(task);
      assert.ok(task.length <= maxChars && fences.length === bodies.length && !/\p{Surrogate}/u.test(task));
      for (const [at, [, isCut, escaped]] of fences.entries()) {
        const shown = escaped.replaceAll('&lt;', '<').replaceAll('&gt;', '>');
        assert.ok(bodies[at].startsWith(shown) && Boolean(isCut) === (shown !== bodies[at]));
      }
    };
    fc.assert(
      fc.property(fc.array(body, { minLength: 2, maxLength: 8 }), fc.integer({ min: 1000, max: 5000 }), holds),
      { seed: 1, numRuns: 500 },
    );
  });
});
