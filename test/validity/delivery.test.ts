// What became of a call: it landed, it was not sent, or nobody knows.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createSite, SiteError } from '../../site/index.ts';
import { answering, each, shop } from '../gateway/shop.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { halfSent } from '../support/raw.ts';
import { newEnv, troubles } from '../support/stack.ts';
import { sendJson, serve, startMcpServer } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const POST = { method: 'POST' };
const onOrder = each('order', { method: 'POST', path: { equals: '/orders' } });
const ordered = {
  id: 'ordered',
  when: { type: 'state', check: { http: { app: 'shop', path: '/count' }, extract: 'count', predicate: { gte: 1 } } },
  actions: [],
};

describe("an agent's call that may have landed", () => {
  const endings = {
    'cuts the connection': (_, res) => res.destroy(),
    'answers 500': answering(500),
  };
  for (const [how, end] of Object.entries(endings)) {
    it(`marks the env and has its state checked, when the site stores it and ${how}`, async () => {
      const { site, env, counts } = await shop(
        { 'POST /orders': end, 'GET /count': () => ({ count: site.at('/orders').length }) },
        { triggers: [onOrder, ordered] },
      );
      await env.visit('/shop/orders', POST);
      assert.deepEqual(
        [await counts(), await troubles(env)],
        [{ order: 0, ordered: 1 }, ['answer_lost infrastructure']],
      );
    });
  }

  it("is the agent's doing when it hangs up on a site that reads no body", async () => {
    let count = 0;
    const site = await serve((req, res) => {
      if (req.url === '/orders') count++;
      else sendJson(res, { count }, req.url === '/count' ? 200 : 404);
    });
    const env = await newEnv({ websites: { shop: { url: site.url } }, triggers: [onOrder, ordered] });
    // A smaller body would be read whole before it is forwarded.
    const call = await halfSent(env, '/website/shop/orders', '{} ', 10_000_000);
    await eventually(() => assert.equal(count, 1));
    call.hangUp();
    assert.deepEqual([await troubles(env), (await env.trigger('ordered')).fire_count], [['answer_lost agent'], 1]);
  });

  it('cannot hold up a settle by never ending', async () => {
    const { site, env } = await shop({}, { triggers: [onOrder] });
    const reached = once(site.server, 'request');
    await halfSent(env, '/website/shop/orders');
    await reached;
    assert.deepEqual(await troubles(env), ['answer_lost agent']);
  });

  it('marks nothing if no trigger could have matched it, or if the site plainly refused it', async () => {
    const { env } = await shop(
      { 'POST /orders': ({ query }, res) => res.writeHead(Number(query.status)).end(), 'GET /orders': answering(500) },
      { triggers: [each('large', { where: { n: { gt: 9 } } })] },
    );
    for (const query of ['status=500&n=1', 'status=409&n=10', 'status=429&n=10'])
      await env.visit(`/shop/orders?${query}`, POST);
    await env.visit('/shop/orders?n=10');
    assert.deepEqual(await troubles(env), []);
  });

  it('is judged alike when it is a tool call', async () => {
    const failing = (code) => () => Promise.reject(Object.assign(new Error('failed'), { code }));
    const server = await startMcpServer({ crash: failing(-32603), refuse: failing(-32602) });
    const on = (tool) => ({ when: { type: 'action', tool }, actions: [] });
    const env = await newEnv({ servers: { main: { url: server.url } }, triggers: [on('crash'), on('refuse')] });
    await env.call('refuse');
    assert.deepEqual(await troubles(env), []);
    await env.call('crash');
    assert.deepEqual(await troubles(env), ['answer_lost infrastructure']);
  });
});

describe("an answer of ours in place of an upstream's marks the env", () => {
  it('when the site is down, even if no trigger watches it and nothing is recorded', async () => {
    const { site, env } = await shop({});
    await site.stop();
    assert.equal((await env.control('GET', '/svc/shop/')).status, 502);
    assert.deepEqual(await troubles(env), []);
    assert.equal((await env.visit('/shop/')).status, 502);
    assert.deepEqual(await troubles(env), ['not_served infrastructure']);
  });

  it('when the site breaks off its page, and not when the agent leaves it', async () => {
    let page;
    const { env } = await shop({
      'GET /': (_, res) => {
        page = res;
        res.write('<h1>');
      },
    });
    const visit = () => fetch(`${env.url}/website/shop/`);
    await (await visit()).body.cancel();
    await once(page, 'close');
    assert.deepEqual(await troubles(env), []);
    const response = await visit();
    page.destroy();
    await assert.rejects(response.text());
    assert.deepEqual(await troubles(env), ['answer_lost infrastructure']);
  });

  it('when an SDK site says that it failed for a reason of its own, such as a key that it was not given', async () => {
    const site = createSite({ name: 'shop' });
    site.api.get('/', { name: 'look', tool: true }, () =>
      Promise.reject(new SiteError('full', { code: 'not_stored' })),
    );
    const { url, close } = await site.listen({ port: await unusedPort(), roleKey: 'key', controlToken: 'token' });
    atExit(close);
    const keyless = await newEnv({ websites: { shop: { url, controlToken: 'token' } } });
    const keyed = await newEnv({
      websites: { shop: { url, controlToken: 'token', roleKey: 'key' } },
      servers: { shop: { website: 'shop' } },
    });
    assert.deepEqual([(await keyless.visit('/shop/')).status, (await keyed.call('look')).body.isError], [403, true]);
    for (const env of [keyless, keyed]) assert.deepEqual(await troubles(env), ['not_served infrastructure']);
  });

  it('when an MCP server is down, which costs no other server its tools', async () => {
    const [up, down] = await Promise.all([startMcpServer({ read: () => {} }), startMcpServer({})]);
    await down.stop();
    const env = await newEnv({ servers: { down: { url: down.url }, up: { url: up.url } } });
    assert.deepEqual(
      (await env.post('/step', { action: 'list_tools' })).tools.map(({ name }) => name),
      ['read'],
    );
    assert.equal((await env.call('read')).status, 200);
    const [{ kind, cause, detail }] = (await env.settle()).problems;
    assert.deepEqual([kind, cause], ['not_served', 'infrastructure']);
    assert.match(detail, /MCP server down .*ECONNREFUSED/);
  });

  it('when a tool cannot be offered, while odd schemas keep their meaning', async () => {
    const inputSchema = { type: 'object', properties: { value: true } };
    const server = await startMcpServer({ odd: { run: () => {}, inputSchema }, bad: { inputSchema: 'none' } });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    assert.deepEqual((await env.post('/step', { action: 'list_tools' })).tools, [
      { name: 'odd', description: '', parameters: { type: 'object', properties: { value: {} } } },
    ]);
    assert.deepEqual([(await env.call('odd')).status, await troubles(env)], [200, ['bad_tool scenario']]);
  });
});

describe('an http action', () => {
  const act = (more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path: '/act', ...more });
  const onHome = (...actions) => ({
    id: 't',
    when: { type: 'website', app: 'shop', path: { equals: '/' } },
    barrier: { at: 'provoking_call' },
    actions,
  });
  const isDone = { http: { app: 'shop', path: '/done' }, extract: 'done', predicate: { equals: true } };
  const redirect = (status, location) => (_, res) => res.writeHead(status, { location }).end();
  const event = async (env, wanted) => (await env.events('t')).findLast(({ kind }) => kind === wanted);

  async function fired(routes, action, times = 1) {
    const { site, env } = await shop(routes, { triggers: [onHome(action)] });
    for (let n = 0; n < times; n++) await env.visit('/shop/');
    return { site, env, status: (await env.trigger('t')).status, problems: await troubles(env) };
  }

  it('fails on a redirect, names its target, and is not sent again if it may have landed', async () => {
    const { site, env, status, problems } = await fired({ 'POST /act': redirect(302, '/login?next=/act') }, act(), 2);
    assert.deepEqual([status, problems, site.at('/act').length], ['failed', ['action_failed scenario'], 1]);
    const failure = await event(env, 'action_failed');
    assert.deepEqual([failure.detail, failure.status], ['shop answered HTTP 302, leading to /login', 302]);
    assert.equal((await fired({ 'POST /act': redirect(307, '/act/') }, act())).status, 'armed');
  });

  it('is vouched for by its expect or its verify', async () => {
    const routes = { 'POST /act': redirect(302, 'issues/7'), 'GET /done': () => ({ done: true }) };
    const expecting = (regex) => ({ expect: { status: 302, location: { regex } } });
    const { env, status } = await fired(routes, act(expecting('^/issues/7')));
    assert.deepEqual([status, (await event(env, 'action_ok')).status], ['fired', 302]);
    assert.equal((await fired(routes, act({ verify: isDone }))).status, 'fired');
    assert.deepEqual((await fired(routes, act({ ...expecting('^/cart'), verify: isDone }))).problems, [
      'action_failed scenario',
    ]);
    // A form that is shown again has not been taken.
    assert.deepEqual((await fired({}, act(expecting('^/')))).problems, ['action_failed scenario']);
    assert.equal(
      (await fired({ 'POST /act': answering(404) }, act({ expect: { status: { in: [200, 404] } } }))).status,
      'fired',
    );
  });

  it("succeeds on an SDK handler's own redirect, and not on a stray slash", async () => {
    const site = createSite({ name: 'shop' });
    site.api.get('/', () => ({}));
    site.api.post('/act', ({ redirect }) => redirect('/'));
    const { url, close } = await site.listen({ port: await unusedPort() });
    atExit(close);
    for (const [path, problems] of [
      ['/act', []],
      ['/act/', ['action_failed scenario']],
    ]) {
      const env = await newEnv({ websites: { shop: { url } }, triggers: [onHome(act({ path }))] });
      await env.visit('/shop/');
      assert.deepEqual(await troubles(env), problems);
    }
  });

  it('takes a 5xx as an unknown outcome: it verifies first, and keeps its key', async () => {
    const failing = { 'POST /act': answering(500) };
    const blind = await fired(failing, act(), 2);
    assert.deepEqual(
      [blind.status, blind.problems, blind.site.at('/act').length],
      ['failed', ['outcome_unknown infrastructure'], 1],
    );

    const landed = await fired(
      { 'POST /act': answering(504), 'GET /done': () => ({ done: true }) },
      act({ verify: isDone }),
      2,
    );
    assert.deepEqual([landed.status, landed.problems, landed.site.at('/act').length], ['fired', [], 1]);

    const { site } = await fired(failing, act({ verify: isDone }), 3);
    assert.deepEqual(site.requests.map(({ path }) => path).slice(0, 6), ['/', '/act', '/done', '/', '/done', '/act']);
    assert.deepEqual(
      [site.at('/act').length, new Set(site.at('/act').map(({ headers }) => headers['idempotency-key'])).size],
      [3, 1],
    );
  });

  it("is skipped when its 'if' does not hold, and the fire goes on", async () => {
    const routes = { 'GET /done': answering(404), 'GET /there': () => ({ done: true }) };
    const isThere = { ...isDone, http: { app: 'shop', path: '/there' } };
    const { site, env } = await shop(routes, {
      triggers: [onHome(act({ if: isDone }), act({ if: isThere, path: '/next' }))],
    });
    await env.visit('/shop/');
    assert.deepEqual([site.at('/act').length, site.at('/next').length, await troubles(env)], [0, 1, []]);
    assert.deepEqual(await env.kinds('t'), ['added', 'detected', 'action_skipped', 'action_ok', 'fired']);
  });

  it("is not skipped by an 'if' that could not be run", async () => {
    const down = await fired({ 'GET /done': answering(500) }, act({ if: isDone }));
    const signedOut = await fired({ 'GET /done': redirect(302, '/login') }, act({ if: isDone }));
    assert.deepEqual(
      [down.problems, signedOut.problems],
      [['action_failed infrastructure'], ['action_failed scenario']],
    );
    assert.deepEqual(
      [down, signedOut].map(({ site }) => site.at('/act')),
      [[], []],
    );
  });
});
