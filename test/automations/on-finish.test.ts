import assert from 'node:assert/strict';
import { receiverOf, receiversSchema } from '../../api/automations/receivers.ts';
import { finishRun } from '../../store/automations/attempts.ts';
import { eventually } from '../support/wait.ts';
import { httpAgent, installation, receivers } from '../webhooks/installation.ts';
import { RECEIVER_SECRET, resultReceiver } from './support.ts';

describe("a run's result", () => {
  let gateway, worker, addAgent;
  before(async () => ({ gateway, worker, addAgent } = await installation()));

  async function posting(answer?, settings = {}, events?) {
    const receiver = await resultReceiver(answer);
    receivers[receiver.url] = { prefix: `${receiver.url}/hooks`, secret: RECEIVER_SECRET };
    const hook = await gateway.create({
      onFinish: { url: `${receiver.url}/hooks/a?key=private-key`, events },
      ...settings,
    });
    const postOf = (status, attempts) =>
      eventually(async () => {
        const [{ onFinish }] = await hook.runs();
        assert.ok(onFinish.status === status && onFinish.attempts.length >= attempts, JSON.stringify(onFinish));
        return onFinish;
      });
    return { ...receiver, hook, postOf };
  }
  const cancel = (hook, run) => gateway.api('POST', `/${hook.id}/runs/${run.id}/cancel`);
  const unposted = async ({ id }) => (await gateway.api('GET', `/${id}/runs?post=failing`)).body.runs;
  const workflowOf = ({ id }) => gateway.temporal.workflow.getHandle(`post-${id}`);

  it('is posted, signed, until it is taken, and the run shows each attempt', async () => {
    const agent = addAgent({ http: (await httpAgent(() => 'private-result')).url });
    const { hook, posts, postOf } = await posting((count) => (count === 1 ? 500 : 204), { agent });
    await hook.call('x');
    const { attempts, nextTryAt } = await postOf('delivered', 2);
    assert.deepEqual(
      [attempts.map(({ status, error }) => [status, error]), nextTryAt],
      [
        [
          [500, 'the receiver answered HTTP 500'],
          [204, null],
        ],
        null,
      ],
    );
    const [{ type, data, path }] = posts;
    assert.deepEqual(posts, [posts[0], posts[0]]);
    assert.deepEqual(
      [type, data.automation, data.run.result, path],
      ['run.succeeded', { id: hook.id, name: 'triage' }, 'private-result', '/hooks/a?key=private-key'],
    );
    assert.deepEqual([(await hook.view()).failure, await unposted(hook)], [null, []]);

    await workflowOf(posts[0]).result();
    const history = JSON.stringify(await workflowOf(posts[0]).fetchHistory(), (_, value) =>
      value?.metadata && value.data ? Buffer.from(value.data.data ?? value.data, 'base64').toString() : value,
    );
    assert.ok(history.includes(posts[0].id));
    assert.doesNotMatch([history, gateway.logLines, worker.logLines].join(), /private-|whsec_/);
  });

  it('is posted however the run ends', async () => {
    const agent = await httpAgent(
      ({ task }, response) => void (task.includes('breaks') && response.writeHead(500).end()),
    );
    const { hook, posts } = await posting(undefined, {
      agent: addAgent({ http: agent.url }),
      limits: { concurrency: 2 },
    });
    for (const body of ['breaks', 'hangs', 'hangs', 'waits']) await hook.call(body);
    const [, running, inTemporal, queued] = await hook.reach('failed', 'running', 'running', 'queued');
    await eventually(() => assert.equal(agent.received.length, 3));
    for (const run of [queued, running]) await cancel(hook, run);
    await gateway.temporal.workflow.getHandle(inTemporal.workflowId).cancel();
    await eventually(() =>
      assert.deepEqual(posts.map(({ type, data }) => `${data.run.number} ${type}`).sort(), [
        '1 run.failed',
        '2 run.cancelled',
        '3 run.cancelled',
        '4 run.cancelled',
      ]),
    );
  });

  it('is posted only for the events that were chosen, and again if a late answer replaces outcome-unknown', async () => {
    const agent = await httpAgent(({ task }, response) => (task.includes('lost') ? void response.destroy() : 'done'));
    const { hook, posts, postOf } = await posting(undefined, { agent: addAgent({ http: agent.url }) }, ['failed']);
    for (const body of ['lost', 'fine']) await hook.call(body);
    const [lost, fine] = await hook.reach('failed', 'succeeded');
    assert.equal(fine.onFinish, null);
    await postOf('delivered', 1);

    const [{ sent_by: holder }] = (await gateway.db.query('select sent_by from runs where id = $1', [lost.id])).rows;
    await finishRun(gateway.db, { runId: lost.id, holder }, { status: 'succeeded', result: 'late' });
    await postOf('delivered', 2);
    assert.deepEqual(
      posts.map(({ type }) => type),
      ['run.failed', 'run.succeeded'],
    );
    assert.notEqual(posts[0].id, posts[1].id);
  });

  it('follows no redirect, outlasts its workflow, and goes to the address once that is mended', async () => {
    const redirect = (_, response) => void response.writeHead(307, { location: '/elsewhere' }).end();
    const { hook, posts, postOf } = await posting(redirect);
    await hook.call();
    const { attempts, nextTryAt } = await postOf('pending', 1);
    assert.match(attempts[0].error, /HTTP 307, and no redirect is followed/);
    assert.ok(nextTryAt > attempts[0].at);
    assert.match((await hook.view()).failure.message, /^The result of run 1 was not delivered: .*307/);

    await workflowOf(posts[0]).terminate();
    const mended = await posting();
    await hook.patch({ onFinish: { url: `${mended.url}/hooks` } });
    await eventually(async () => {
      await gateway.db.query('update result_posts set check_at = now() where automation_id = $1', [hook.id]);
      assert.equal(mended.posts[0].id, posts[0].id);
    });
    assert.ok(posts.every(({ path }) => path.startsWith('/hooks/a')));
  });

  it('is given up at a 410 or the last attempt, and is not sent once its prefix or onFinish is gone', async () => {
    const cut = (_, response) => void response.destroy();
    const [gone, tired, unlisted, dropped] = await Promise.all([
      posting(() => 410),
      posting(cut),
      posting(),
      posting(cut),
    ]);
    delete receivers[unlisted.url];
    for (const { hook } of [gone, tired, unlisted, dropped]) await hook.call();
    assert.equal((await gone.postOf('failed', 1)).attempts.length, 1);
    assert.equal((await unposted(gone.hook)).length, 1);
    assert.match((await tired.postOf('pending', 1)).attempts[0].error, /no answer came from the receiver/);
    await gateway.db.query('update result_posts set tries = 9 where automation_id = $1', [tired.hook.id]);
    await dropped.postOf('pending', 1);
    await dropped.hook.patch({ onFinish: null });
    assert.match((await unlisted.postOf('pending', 1)).attempts[0].error, /under no receiver/);
    assert.deepEqual([unlisted.posts, (await unlisted.hook.view()).warnings.length], [[], 1]);
    await Promise.all([tired.postOf('failed', 2), dropped.postOf('cancelled', 1)]);
    await unlisted.hook.patch({ onFinish: null });
  });

  it('may only be addressed under a listed prefix', async () => {
    const { hook, url } = await posting();
    const { host } = new URL(url);
    const patch = async (address) => (await hook.patch({ onFinish: { url: address } })).status;
    for (const path of ['/hooks', '/hooks/', '/hooks?a=/..', '/x/../hooks/b'])
      assert.equal(await patch(url + path), 200, path);
    const outside = [
      '',
      '/hooksy',
      '/hooks/../admin',
      '/hooks/%2e%2e/admin',
      '/hooks/..%2fadmin',
      '/hooks/..;/admin',
      '/hooks\\..\\admin',
      '/hooks/\0',
    ];
    for (const address of [
      ...outside.map((path) => url + path),
      `https://${host}/hooks`,
      `${url}@other.test/hooks`,
      `http://me:pw@${host}/hooks`,
      'file:///hooks',
      'nonsense',
    ])
      assert.equal(await patch(address), 400, address);
    assert.match(
      (await hook.patch({ onFinish: { url } })).body.message,
      /under a prefix in the config's receivers \(http/,
    );

    const secret = RECEIVER_SECRET;
    const listed = receiversSchema.parse({
      all: { prefix: 'https://A.test:443', secret },
      some: { prefix: 'https://a.test/b/', secret },
    });
    assert.deepEqual(
      ['https://a.test/x', 'https://a.test/b/c', 'https://a.test.other.test/', 'https://a.test:8443/'].map((address) =>
        receiverOf(listed, address),
      ),
      [listed.all, listed.some, undefined, undefined],
    );
    assert.ok(!JSON.stringify((await gateway.api('GET', '')).body).includes(secret));
  });
});
