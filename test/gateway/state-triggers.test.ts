import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { halfSent } from '../support/raw.ts';
import { envAt, runGateway, sharedStack, troubles } from '../support/stack.ts';
import { gate, startMcpServer } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { answering, each, shop } from './shop.ts';

describe('state triggers', () => {
  const isFull = {
    id: 'full',
    when: { type: 'state', check: { http: { app: 'shop', path: '/cart' }, extract: 'items', predicate: { gte: 2 } } },
    actions: [],
  };
  const somewhere = each('somewhere', { path: { equals: '/somewhere' } });

  it('are checked after each write to the site that their check reads, even one that it refuses', async () => {
    const { site, env, counts } = await shop(
      { 'GET /cart': () => ({ items: 2 }), 'POST /bad': answering(400) },
      { triggers: [isFull] },
    );
    for (const method of ['GET', 'OPTIONS']) await env.visit('/shop/add', { method });
    await env.control('POST', '/svc/shop/add');
    assert.deepEqual([await counts(), site.at('/cart').length], [{ full: 0 }, 0]);
    await env.visit('/shop/bad', { method: 'POST' });
    assert.deepEqual([await counts(), site.at('/cart').length], [{ full: 1 }, 1]);
  });

  it('whose check is by tool see website writes only if a website trigger is registered', async () => {
    const byTool = { ...isFull, when: { type: 'state', check: { tool: 'cart', predicate: { equals: 'full' } } } };
    const server = await startMcpServer({ cart: () => 'full' });
    const { env, counts } = await shop({}, { servers: { main: { url: server.url } }, triggers: [byTool] });
    await env.visit('/shop/add', { method: 'POST' });
    assert.deepEqual(await counts(), { full: 0 });
    await env.register(somewhere);
    await env.visit('/shop/add', { method: 'DELETE' });
    assert.deepEqual(await counts(), { full: 1, somewhere: 0 });
  });

  function cart() {
    let items = 0;
    return {
      'POST /add': () => ({ items: ++items }),
      'POST /empty': () => {
        items = 0;
        return {};
      },
      'GET /cart': () => sleep(20).then(() => ({ items })),
    };
  }

  it('see a state that the next write undoes, through whichever gateway that comes', async () => {
    const other = await runGateway((await sharedStack()).addresses);
    for (const gateway of [undefined, other]) {
      const { env, counts } = await shop(cart(), { triggers: [isFull] });
      for (let n = 0; n < 2; n++) await env.visit('/shop/add', { method: 'POST' });
      await (gateway ? envAt(gateway.url, env.id) : env).visit('/shop/empty', { method: 'POST' });
      assert.deepEqual([await counts(), await troubles(env)], [{ full: 1 }, []]);
    }
    await other.stop();
  });

  it('see the state after each of several writes that are sent at once', async () => {
    const isThree = { ...isFull, when: { ...isFull.when, check: { ...isFull.when.check, predicate: { equals: 3 } } } };
    const { env, counts } = await shop(cart(), { triggers: [isThree] });
    await Promise.all(Array.from({ length: 6 }, () => env.visit('/shop/add', { method: 'POST' })));
    assert.deepEqual([await counts(), await troubles(env)], [{ full: 1 }, []]);
  });

  it('let a write wait as long as the tool call before it takes', async () => {
    // Each check must end within this time too.
    const gateway = await runGateway((await sharedStack()).addresses, { writeWaitMs: 3000 });
    const server = await startMcpServer({ build: () => sleep(3400), note: () => {} });
    const document = { servers: { tools: { url: server.url } }, triggers: [isFull] };
    const env = envAt(gateway.url, (await shop({ 'GET /cart': () => ({}) }, document)).env.id);
    const built = env.call('build');
    await eventually(() => assert.equal(server.calls.length, 1));
    await Promise.all([env.call('note'), built]);
    assert.deepEqual(await troubles(env), []);
    await gateway.stop();
  });

  it('mark the env when a write cannot wait for the one before it, and say whose doing that is', async () => {
    const gateway = await runGateway((await sharedStack()).addresses, { writeWaitMs: 300 });
    const answered = gate();
    const { site, env: declared } = await shop(
      { 'POST /slow': () => answered.opened.then(() => ({})), 'GET /cart': () => ({}) },
      { triggers: [isFull] },
    );
    const env = envAt(gateway.url, declared.id);
    const slow = env.visit('/shop/slow', { method: 'POST' });
    await eventually(() => assert.equal(site.at('/slow').length, 1));
    assert.equal((await env.visit('/shop/add', { method: 'POST' })).status, 200);
    answered.open();
    await slow;
    assert.deepEqual(await troubles(env), ['check_skipped infrastructure']);

    await env.post('/reset');
    const reached = once(site.server, 'request');
    const stalled = await halfSent(env, '/website/shop/add', '{} ', 10_000_000);
    await reached;
    await env.visit('/shop/add', { method: 'POST' });
    stalled.hangUp();
    assert.ok((await troubles(env)).includes('check_skipped agent'));
    await gateway.stop();
  });
});
