import assert from 'node:assert/strict';
import fc from 'fast-check';
import { freshAddresses } from '../support/services.ts';
import { asOperator, envAt, newEnv, runGateway, runWorker, sharedStack } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { BARRIER, on, post } from './console-support.ts';

describe('what the API tells an operator', () => {
  let site, websites;
  before(async () => {
    site = await startSite({
      'GET /stay': ({ query, headers }) => ({ status: 'confirmed', guest: query.guest, key: headers['x-key'] }),
      'GET /gone': (_, response) => response.writeHead(404).end(),
    });
    const identities = { bot: { headers: { 'x-key': 'the-key-of-the-bot' } } };
    websites = { shop: { url: site.url, identities } };
  });

  it('says what a verify got, but not what came from a request or is a secret', async () => {
    const stay = { app: 'shop', path: '/stay', query: { guest: '${args.guest}' } };
    const checks = {
      plain: { http: stay, extract: 'status' },
      echo: { http: stay, extract: 'guest' },
      whole: { http: stay },
      absent: { http: stay, extract: 'price' },
      refused: { http: { app: 'shop', path: '/gone' } },
      key: { http: { app: 'shop', path: '/stay', as: 'bot' }, extract: 'key' },
    };
    const triggers = Object.entries(checks).map(([id, check]) => {
      const verify = { ...check, predicate: { equals: 'cancelled' } };
      return { id, when: on('/'), barrier: BARRIER, actions: [post('/cancel', { verify })] };
    });
    const env = await newEnv({ websites, triggers });
    await env.visit('/shop/?guest=hunter2');
    const events = await env.events();
    const failures = events.filter(({ kind }) => kind === 'verify_failed');
    const hidden = 'a value that is hidden, as it may come from the request';
    assert.deepEqual(Object.fromEntries(failures.map(({ trigger_id, got }) => [trigger_id, got])), {
      plain: '"confirmed"',
      echo: hidden,
      whole: hidden,
      absent: 'nothing',
      refused: 'no value, as shop answered HTTP 404',
      key: '"[secret]"',
    });
    assert.doesNotMatch(JSON.stringify(events), /hunter2|the-key-of/);

    assert.ok(failures.every(({ wanted, sent }) => wanted === '"cancelled"' && sent.status === 200));
  });

  it('finds any text in the timeline as it was written, and refuses a filter that it cannot read', async () => {
    const env = await newEnv({ websites, record: true });
    const word = fc.string({ unit: fc.constantFrom(...'aB%_\\"\'(*é'), minLength: 1, maxLength: 4 });
    const paths = [...new Set(fc.sample(word, { seed: 16, numRuns: 25 }))].map((text) => `/~${text}~`);
    for (const path of [...paths, '/%00']) await env.visit(`/shop/${encodeURIComponent(path.slice(1))}`);
    const { lines } = await env.get('/timeline');
    assert.ok(lines.length > 10);
    for (const { path } of lines) {
      const found = await env.get(`/timeline?${new URLSearchParams({ search: `${path} get` })}`);
      const expected = lines.filter((line) => line.path.toLowerCase().includes(path.toLowerCase()));
      assert.deepEqual([found.lines, found.total.lines], [expected, expected.length], path);
    }
    const second = await env.get('/timeline?actor=agent&lines=1&limit=2');
    assert.deepEqual(second.lines, lines.slice(1, 3));
    for (const query of ['until=noon', 'failed=maybe', 'actor=me', 'search=%00'])
      assert.equal((await env.control('GET', `/timeline?${query}`)).status, 400, query);
  });

  it('lists an env as failed until it is reset', async () => {
    const { gateway } = await sharedStack();
    const actions = [{ type: 'http', app: 'shop', method: 'GET', path: '/gone' }];
    const env = await newEnv({ websites, triggers: [{ id: 'lost', when: on('/'), barrier: BARRIER, actions }] });
    const listed = async () => (await asOperator(`${gateway.url}/api/envs?failed=true&search=${env.id}`, 'GET')).body;
    assert.equal((await listed()).total, 0);
    await env.visit('/shop/');
    const { problems } = await env.settle();
    assert.deepEqual((await listed()).envs[0].problems, { count: 1, first: problems[0] });
    await env.post('/reset');
    await env.settle();
    assert.equal((await listed()).total, 0);
  });

  it('keeps the nearest misses through a flood and a restart, until a reset', async () => {
    const addresses = await freshAddresses();
    const [first] = await Promise.all([runGateway(addresses), runWorker(addresses)]);
    const triggers = [{ id: 'cart', when: on('/cart', { method: 'POST' }), actions: [] }];
    const env = await newEnv({ websites, triggers }, first.url);
    for (const path of ['/cart', '/carts?coupon=hunter2']) await env.visit(`/shop${path}`);
    for (let page = 0; page < 10; page++)
      await Promise.all(Array.from({ length: 10 }, (_, sheet) => env.visit(`/shop/${page}${sheet}.css`)));
    await env.visit('/shop/checkout');
    await eventually(async () => {
      const stored = JSON.stringify((await first.db.query('select misses from near_misses')).rows);
      assert.match(stored, /checkout/);
      assert.doesNotMatch(stored, /hunter2/);
    });
    await first.stop();

    const again = envAt((await runGateway(addresses)).url, env.id);
    const misses = async () =>
      (await again.get('/triggers/explain')).triggers[0].near_misses.map(({ clause, got }) => `${clause} ${got}`);
    assert.deepEqual(await misses(), ['method GET', 'path /carts', 'path /checkout']);
    await again.post('/reset');
    assert.deepEqual(await misses(), []);
  });
});
