import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { freshAddresses } from '../support/services.ts';
import { asOperator, envAt, newEnv, runGateway, runWorker, sharedStack } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const barrier = { at: 'provoking_call' };
const onPage = (path, more = {}) => ({ type: 'website', app: 'shop', path: { equals: path }, ...more });
const post = (path, more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...more });

async function shopWith(routes, ...triggers) {
  const site = await startSite(routes);
  return { site, env: await newEnv({ websites: { shop: { url: site.url } }, triggers }) };
}

describe('a barrier', () => {
  it('holds the answer until the action and its verify have landed, and the log shows the fire by then', async () => {
    let status = 'open';
    const { site, env } = await shopWith(
      {
        'POST /cancel': async () => {
          await sleep(100);
          status = 'cancelled';
          return {};
        },
        'GET /order': () => ({ status }),
      },
      {
        id: 'cancel',
        when: onPage('/orders', { method: 'get' }),
        barrier,
        actions: [
          post('/cancel', {
            verify: { http: { app: 'shop', path: '/order' }, extract: 'status', predicate: { equals: 'cancelled' } },
          }),
        ],
      },
    );
    assert.equal((await env.visit('/shop/orders?page=2')).status, 200);
    assert.deepEqual(
      site.requests.map(({ path }) => path),
      ['/orders', '/cancel', '/order'],
    );

    const { events } = await env.get('/timeline');
    assert.deepEqual(
      events.map(({ kind }) => kind),
      ['added', 'detected', 'verify_ok', 'action_ok', 'fired'],
    );
    assert.deepEqual(events[1].provoking, {
      source: 'website',
      app: 'shop',
      method: 'GET',
      path: '/orders',
      status: 200,
      role: 'default',
    });
    assert.ok(events[3].timing.duration_ms >= 99);
    const [fired] = await env.trajectory();
    assert.deepEqual([fired.event_type, fired.provoking_tool], ['trigger_fired', null]);
    assert.deepEqual(fired.provoking_request, { app: 'shop', method: 'GET', path: '/orders', status: 200 });
    assert.equal((await env.settle()).valid, true);
  });

  it('fires a one-shot once for 40 requests racing through two gateways, and holds every one', async () => {
    const landed = gate();
    let hasLanded = false;
    const { site, env } = await shopWith(
      { 'POST /refund': () => landed.opened.then(() => ({})) },
      { id: 'once', when: onPage('/'), barrier, actions: [post('/refund')] },
    );
    const second = await runGateway((await sharedStack()).addresses);
    const visits = Array.from({ length: 40 }, (_, n) =>
      (n % 2 ? env : envAt(second.url, env.id)).visit('/shop/').then(() => hasLanded),
    );
    await eventually(() => assert.deepEqual([site.at('/').length, site.at('/refund').length], [40, 1]));
    await sleep(100);
    hasLanded = true;
    landed.open();
    assert.deepEqual(await Promise.all(visits), Array(40).fill(true));
    assert.equal(site.at('/refund').length, 1);
    assert.equal((await env.trigger('once')).fire_count, 1);
    await second.stop();
  });

  it('lets the answer go at its timeout, marks the run not valid, and lets the fire finish', async () => {
    const landed = gate();
    const { env } = await shopWith(
      { 'POST /slow': () => landed.opened.then(() => ({})) },
      { id: 'slow', when: onPage('/'), barrier: { ...barrier, timeout_seconds: 2 }, actions: [post('/slow')] },
    );
    assert.deepEqual((await env.visit('/shop/')).body, { ok: true });
    landed.open();
    const { valid, problems, triggers } = await env.settle();
    assert.deepEqual(
      [valid, problems.map(({ kind }) => kind), triggers[0].status],
      [false, ['barrier_timeout'], 'fired'],
    );
    const timeout = (await env.trajectory()).find(({ event_type }) => event_type === 'trigger_barrier_timeout');
    assert.deepEqual([timeout.at, timeout.trigger_ids, timeout.timeout_s], ['provoking_call', ['slow'], 2]);
  });

  it("is not held up by another trigger's slow action", async () => {
    const landed = gate();
    const { site, env } = await shopWith(
      { 'POST /slow': () => landed.opened.then(() => ({})) },
      { id: 'slow', when: onPage('/a'), actions: [post('/slow')] },
      { id: 'quick', when: onPage('/b'), barrier, actions: [post('/quick')] },
    );
    await env.visit('/shop/a');
    await env.visit('/shop/b');
    assert.equal(site.at('/quick').length, 1);
    assert.equal((await env.trigger('slow')).status, 'firing');
    landed.open();
    assert.equal((await env.settle()).valid, true);
    assert.equal(site.at('/slow').length, 1);
  });

  it('is released when its trigger is removed', async () => {
    const landed = gate();
    const { site, env } = await shopWith(
      { 'POST /slow': () => landed.opened.then(() => ({})) },
      { id: 'slow', when: onPage('/'), barrier, actions: [post('/slow'), post('/never')] },
    );
    const visit = env.visit('/shop/');
    await eventually(() => assert.equal(site.at('/slow').length, 1));
    assert.deepEqual(await env.post('/triggers/remove', { ids: ['slow', 'unknown'] }), { ok: true, removed: ['slow'] });
    assert.equal((await visit).status, 200);
    landed.open();
    await env.settle();
    assert.deepEqual(await env.kinds(), ['added', 'detected', 'removed']);
    assert.equal(site.at('/never').length, 0);
  });

  it('is released when its env is deleted', async () => {
    const landed = gate();
    const { site, env } = await shopWith(
      { 'POST /slow': () => landed.opened.then(() => ({})) },
      { when: onPage('/'), barrier: { ...barrier, timeout_seconds: 600 }, actions: [post('/slow')] },
    );
    const visit = env.visit('/shop/');
    await eventually(() => assert.equal(site.at('/slow').length, 1));
    const deleted = asOperator(`${(await sharedStack()).gateway.url}/api/envs/${env.id}`, 'DELETE');
    assert.equal((await visit).status, 200);
    landed.open();
    await deleted;
  });

  it('with before_call, changes the world before the request is forwarded', async () => {
    let price = 10;
    const { env } = await shopWith(
      {
        'POST /raise': ({ text }) => {
          price = JSON.parse(text).to;
          return {};
        },
        'POST /quote': ({ text }) => ({ price, text }),
      },
      {
        id: 'raise',
        when: onPage('/quote', { where: { max: { gt: 15 } } }),
        barrier: { at: 'before_call' },
        actions: [post('/raise', { body: { to: '${args.max}' } })],
      },
    );
    assert.equal((await env.visit('/shop/quote', { body: { max: 12 } })).body.price, 10);
    assert.deepEqual((await env.visit('/shop/quote', { body: { max: 20 } })).body, { price: 20, text: '{"max":20}' });
  });

  it('asks Temporal nothing while its entry waits for a worker, and needs no word from that worker', async () => {
    const addresses = await freshAddresses();
    const gateway = await runGateway(addresses);
    const queries = mock.method(gateway.temporal.workflowService, 'queryWorkflow');
    const site = await startSite();
    const triggers = [{ when: onPage('/'), barrier, actions: [post('/got')] }];
    const websites = { shop: { url: site.url, allowShared: true } };
    const env = await newEnv({ websites, triggers }, gateway.url);
    const visit = env.visit('/shop/');
    await sleep(300);
    assert.equal(queries.mock.callCount(), 0);

    // As behind a pooler that does not pass NOTIFY on.
    mock.method(gateway.bus, 'subscribe', () => () => {});
    const deaf = await newEnv({ websites, triggers }, gateway.url);
    const visits = [visit, deaf.visit('/shop/')];
    const worker = await runWorker(addresses);
    await Promise.all(visits);
    assert.equal(site.at('/got').length, 2);
    assert.ok(queries.mock.callCount() >= 2);
    for (const each of [env, deaf]) assert.deepEqual((await each.settle()).problems, []);
    await Promise.all([gateway.stop(), worker.stop()]);
  });

  it('keeps every repeat, once and in order, across continue-as-new under load', async () => {
    const { site, env } = await shopWith(
      {},
      {
        id: 'each',
        when: { type: 'website', app: 'shop', path: { regex: '^/n/' }, repeat: true },
        barrier,
        actions: [post('/got', { query: { n: '${args.n}' } })],
      },
    );
    const workflow = (await sharedStack()).gateway.temporal.workflow.getHandle(env.declared.workflow_id);
    const runs = new Set();
    let sent = 0;
    const caller = async () => {
      while (runs.size < 3) {
        const n = String(sent++);
        await env.visit(`/shop/n/${n}?n=${n}`);
        assert.ok(
          site.requests.findLast(({ path, query }) => path === '/got' && query.n === n),
          `released before fire ${n}`,
        );
        if (sent % 10 === 0) runs.add((await workflow.describe()).runId);
      }
    };
    await Promise.all([caller(), caller(), caller()]);
    const detected = (await env.events())
      .filter(({ kind }) => kind === 'detected')
      .map(({ provoking }) => provoking.path.slice(3));
    assert.equal(new Set(detected).size, sent);
    assert.deepEqual(
      site.at('/got').map(({ query }) => query.n),
      detected,
    );
    assert.equal((await env.settle()).valid, true);
  }).timeout(90_000);
});
