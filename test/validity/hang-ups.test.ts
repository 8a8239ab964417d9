// A caller that leaves takes nothing with it: not its write, not its fire, and not the next episode's clean start.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { each, shop } from '../gateway/shop.ts';
import { send, troubles } from '../support/stack.ts';
import { gate, startMcpServer } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const counted = {
  id: 'counted',
  when: { type: 'state', check: { http: { app: 'shop', path: '/count' }, extract: 'n', predicate: { gte: 1 } } },
  actions: [],
};

/** Starts a call, and hangs up once `when` has come. */
async function hangUp(call, when) {
  const caller = new AbortController();
  const ended = call(caller.signal).catch(() => {});
  await when();
  caller.abort();
  await ended;
  await sleep(50);
}

describe('a caller that hangs up', () => {
  it('leaves no delayed write for the next episode', async () => {
    const server = await startMcpServer({ put: () => {} });
    const delayed = (id, when) => ({ id, when, intercept: { latency_ms: 1200 }, actions: [] });
    const { env, site } = await shop(
      {},
      {
        servers: { tools: { url: server.url } },
        triggers: [delayed('page', { type: 'website', app: 'shop' }), delayed('tool', { type: 'action', tool: 'put' })],
      },
    );
    const step = { action: 'call_tool', tool_name: 'put', arguments: {} };
    await Promise.all([
      hangUp(
        (signal) => env.visit('/shop/orders', { body: {}, signal }),
        () => env.reaches('page', { fire_count: 1 }),
      ),
      hangUp(
        (signal) => send(`${env.url}/step`, { body: step, signal }),
        () => env.reaches('tool', { fire_count: 1 }),
      ),
    ]);
    await env.post('/reset');
    const landed = () => [site.at('/orders').length, server.calls.length];
    const atReset = landed();
    await sleep(1300);
    assert.deepEqual(landed(), atReset);
    assert.deepEqual(await troubles(env), []);
  });

  it('still fires on a result that comes after its headers', async () => {
    const [arrived, left] = [gate(), gate()];
    async function order(_, res) {
      arrived.open();
      await left.opened;
      res.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
      await sleep(100);
      return res.end('{"ok":true}');
    }
    const when = { method: 'POST', capture: 'json', where: { 'result.ok': { equals: true } } };
    const { env, counts } = await shop({ 'POST /orders': order }, { triggers: [each('ordered', when)] });
    await hangUp(
      (signal) => env.visit('/shop/orders', { body: {}, signal }),
      () => arrived.opened,
    );
    left.open();
    assert.deepEqual([await counts(), await troubles(env)], [{ ordered: 1 }, []]);
  });

  it('still has state checked once a streamed write has ended', async () => {
    let n = 0;
    async function order(_, res) {
      res.writeHead(200).write('working');
      await sleep(300);
      n++;
      return res.end();
    }
    const { env, counts } = await shop({ 'GET /count': () => ({ n }), 'POST /orders': order }, { triggers: [counted] });
    await (await fetch(`${env.url}/website/shop/orders`, { method: 'POST' })).body.cancel();
    assert.deepEqual([await counts(), await troubles(env)], [{ counted: 1 }, []]);
  });

  it('still has its write forwarded, if that was waiting for the one before it', async () => {
    const first = gate();
    const routes = { 'GET /count': () => ({ n: 0 }), 'POST /first': () => first.opened.then(() => ({})) };
    const { env, site } = await shop(routes, { triggers: [counted] });
    const answered = env.visit('/shop/first', { method: 'POST' });
    await eventually(() => assert.equal(site.at('/first').length, 1));
    await hangUp(
      (signal) => env.visit('/shop/save', { body: { a: 1 }, signal }),
      () => sleep(300),
    );
    first.open();
    await answered;
    assert.deepEqual([await troubles(env), site.at('/save').map(({ text }) => text)], [[], ['{"a":1}']]);
  });
});

describe('a write that outlasts a reset', () => {
  it('marks the next episode, until it is reset again', async () => {
    const { env, site } = await shop({ 'POST /orders': () => new Promise(() => {}) }, {});
    void env.visit('/shop/orders', { method: 'POST' }).catch(() => {});
    await eventually(() => assert.equal(site.at('/orders').length, 1));
    await env.post('/reset');
    assert.deepEqual(await troubles(env), ['site_not_restored infrastructure']);
    await env.post('/reset');
    assert.deepEqual(await troubles(env), []);
  });
});
