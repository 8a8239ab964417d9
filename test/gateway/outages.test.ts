import assert from 'node:assert/strict';
import { startRelay } from '../support/relay.ts';
import { freshAddresses } from '../support/services.ts';
import { envAt, newEnv, runGateway, runWorker, send, sharedStack } from '../support/stack.ts';
import { startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const trigger = (barrier) => ({
  id: 'each',
  when: { type: 'website', app: 'shop', path: { equals: '/' }, repeat: true },
  barrier,
  actions: [{ type: 'http', app: 'shop', method: 'POST', path: '/got', query: { n: '${args.n}' } }],
});

async function shop(gateway, barrier) {
  const site = await startSite();
  const env = await newEnv({ websites: { shop: { url: site.url } }, triggers: [trigger(barrier)] }, gateway.url);
  const visit = async (...numbers) => {
    for (const n of numbers) assert.deepEqual((await env.visit(`/shop/?n=${n}`)).body, { ok: true });
  };
  const report = () =>
    eventually(async () => {
      const { problems } = await env.settle();
      // Until it has reported again, a gateway counts as missing, and a settle does not wait for what it holds.
      assert.ok(!problems.some(({ kind }) => kind === 'gateway_missing'));
      return {
        got: site.at('/got').map(({ query }) => Number(query.n)),
        problems: new Set(problems.map(({ kind }) => kind)),
      };
    });
  return { env, visit, report };
}

/** A gateway of the shared installation whose lines to Postgres and Temporal can be cut. */
async function gatewayBehindRelays(options = {}) {
  const { addresses } = await sharedStack();
  const url = new URL(addresses.database.url);
  const [postgres, temporal] = await Promise.all([
    startRelay(Number(url.port)),
    startRelay(Number(addresses.temporal.split(':')[1])),
  ]);
  url.port = String(postgres.port);
  return {
    postgres,
    temporal,
    gateway: await runGateway({ database: { url: url.href }, temporal: `127.0.0.1:${temporal.port}` }, options),
  };
}

describe('in an outage, requests are answered and their fires come later, in order', () => {
  const barrier = { at: 'provoking_call' };

  it('with Postgres down', async () => {
    const { gateway, postgres } = await gatewayBehindRelays();
    const { env, visit, report } = await shop(gateway, barrier);
    await visit(1);
    postgres.cut();
    await visit(2, 3, 4);
    assert.equal((await env.control('GET', '/triggers/state')).status, 503);
    await eventually(async () => assert.equal((await send(`${gateway.url}/healthz`)).body.postgres, false));
    const elsewhere = await envAt((await sharedStack()).gateway.url, env.id).settle();
    assert.equal(elsewhere.problems.at(-1).kind, 'gateway_missing');
    postgres.mend();
    const { got, problems } = await report();
    assert.deepEqual([got, problems.has('outage')], [[1, 2, 3, 4], true]);
    assert.match(gateway.logLines.join(), /Postgres is unreachable/);
    await gateway.stop();
  });

  it('and an MCP session that no worker can join marks the env', async () => {
    const { gateway, postgres } = await gatewayBehindRelays();
    const server = await startMcpServer({ look: () => 'seen' });
    const env = await newEnv({ servers: { main: { url: server.url } } }, gateway.url);
    // This ends the session that the declaration opened.
    await env.post('/reset');
    postgres.cut();
    assert.equal((await env.call('look')).body.content[0].text, 'seen');
    postgres.mend();
    await eventually(async () => assert.match(JSON.stringify((await env.settle()).problems), /another session/));
    await gateway.stop();
  });

  it('but for those that overflow the buffer, which are logged as lost', async () => {
    const { gateway, postgres } = await gatewayBehindRelays({ bufferLimits: { items: 2, characters: 1e6 } });
    const { visit, report } = await shop(gateway, null);
    postgres.cut();
    await visit(1, 2, 3, 4);
    postgres.mend();
    const { got, problems } = await report();
    assert.deepEqual([got, problems.has('detections_lost')], [[1, 2], true]);
    assert.match(gateway.logLines.join(), /detections are being lost/);
    await gateway.stop();
  });

  it('also through two gateways, when one loses Postgres for a moment, or the env is marked', async () => {
    const { gateway, postgres } = await gatewayBehindRelays();
    const { env, visit, report } = await shop(gateway, null);
    postgres.cut();
    setTimeout(postgres.mend, 900);
    await visit(1);
    await envAt((await sharedStack()).gateway.url, env.id).visit('/shop/?n=2');
    const { got, problems } = await report();
    assert.deepEqual(problems.has('outage') ? got.toSorted() : got, [1, 2]);
    await gateway.stop();
  });

  it('but for those of a rollout that the gateway has not heard of, which is marked', async () => {
    const { gateway, postgres } = await gatewayBehindRelays();
    const { env } = await shop((await sharedStack()).gateway, barrier);
    postgres.cut();
    const [refused, later] = await Promise.all([env.rollout(), env.rollout()]);
    assert.equal((await envAt(gateway.url, refused.id).visit('/shop/other')).status, 503);
    postgres.mend();
    assert.equal((await envAt(gateway.url, later.id).visit('/shop/other')).status, 200);
    const kindsOf = async (rollout) => (await rollout.settle()).problems.map(({ kind }) => kind);
    assert.ok((await kindsOf(refused)).includes('not_served'));
    assert.ok(!(await kindsOf(later)).includes('not_served'));
    await gateway.stop();
  });

  it('with Temporal down', async () => {
    const { gateway, temporal } = await gatewayBehindRelays();
    const { visit, report } = await shop(gateway, barrier);
    await visit(1);
    temporal.cut();
    await visit(2, 3, 4);
    assert.equal((await send(`${gateway.url}/healthz`)).body.temporal, false);
    temporal.mend();
    assert.deepEqual(await report(), { got: [1, 2, 3, 4], problems: new Set(['outage']) });
    await gateway.stop();
  });

  it('with no worker, and after the gateway that saw them has gone', async () => {
    const addresses = await freshAddresses();
    const first = await runGateway(addresses);
    const { env, visit, report } = await shop(first, { ...barrier, timeout_seconds: 0.5 });
    await visit(1, 2, 3);
    assert.equal((await send(`${first.url}/healthz`)).status, 503);
    assert.equal((await env.post('/settle', { timeout_seconds: 0.1 })).valid, false);
    await first.stop();
    const stack = await Promise.all([
      runGateway(addresses, { port: Number(new URL(first.url).port) }),
      runWorker(addresses),
    ]);
    const { got, problems } = await report();
    assert.deepEqual([got, problems.has('barrier_timeout')], [[1, 2, 3], true]);
    await Promise.all(stack.map(({ stop }) => stop()));
  });
});

describe('a workflow whose tasks keep timing out', () => {
  it('is started again with more time, and fires everything once', async () => {
    const addresses = await freshAddresses();
    const gateway = await runGateway(addresses);
    const { db, temporal, taskQueue } = gateway;
    const { env, visit, report } = await shop(gateway, null);
    await visit(1, 2);
    // A worker that is too slow takes the task and gives no answer in time.
    const { workflowExecution } = await temporal.withDeadline(Date.now() + 20_000, () =>
      temporal.workflowService.pollWorkflowTaskQueue({ namespace: 'default', taskQueue: { name: taskQueue } }),
    );
    await db.query("update env_heads set due_at = now() - interval '10 s', nudged_at = now() - interval '1 s'");
    const handle = temporal.workflow.getHandle(workflowExecution.workflowId);
    await eventually(async () => {
      const { raw, runId } = await handle.describe();
      assert.notEqual(runId, workflowExecution.runId);
      assert.equal(Number(raw.executionConfig.defaultWorkflowTaskTimeout.seconds), 20);
    });
    const worker = await runWorker(addresses);
    await visit(3);
    assert.deepEqual((await report()).got, [1, 2, 3]);
    assert.equal((await env.trigger('each')).fire_count, 3);
    await Promise.all([gateway.stop(), worker.stop()]);
  });
});
