import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { envAt, newEnv, runGateway, send, sharedStack } from '../support/stack.ts';
import { gate, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const each = (id, when, actions = []) => ({
  id,
  when: { type: 'website', app: 'shop', repeat: true, ...when },
  actions,
});
const echo = (body) => [{ type: 'http', app: 'shop', method: 'POST', path: '/echo', body }];
const answering = (status) => (_, res) => res.writeHead(status).end();

async function shop(routes, document) {
  const site = await startSite(routes);
  const env = await newEnv({ websites: { shop: { url: site.url } }, ...document });
  const counts = async () =>
    Object.fromEntries((await env.settle()).triggers.map(({ id, fire_count }) => [id, fire_count]));
  const echoed = async () => (await env.settle()) && site.at('/echo').map(({ text }) => JSON.parse(text));
  return { site, env, counts, echoed };
}

describe('website triggers', () => {
  it('match on method, decoded path, status and role, and only on /website/', async () => {
    const { env, counts } = await shop(
      { 'GET /missing': answering(404) },
      {
        roles: { clerk: { open: true } },
        triggers: [
          each('any', {}),
          each('posts', { method: ' post ' }),
          each('path', { path: { regex: '(?i)^/ORDERS/(?P<n>é\\d+)(?<!0)$' } }),
          each('not-found', { status: { equals: 404 } }),
          each('clerk', { roles: ['clerk'] }),
        ],
      },
    );
    await env.visit('/shop/orders/%C3%A97?x=1');
    await env.visit('/shop/orders/%C3%A910', { method: 'POST' });
    await env.visit('/shop/missing');
    await env.visit('/shop/', { headers: { 'agentenv-role': 'clerk' } });
    await send(`${env.url}/svc/shop/orders/%C3%A97`);
    assert.deepEqual(await counts(), { any: 2, posts: 1, path: 1, 'not-found': 1, clerk: 1 });
  });

  it('read args from the query and from JSON, form and multipart bodies, and the body wins', async () => {
    const { env, echoed } = await shop(
      {},
      { triggers: [each('args', { path: { equals: '/in' } }, echo({ args: '${args}' }))] },
    );
    const form = new FormData();
    form.append('a', 'multipart');
    form.append('file', new Blob(['bytes']), 'file.txt');
    const json = { 'content-type': 'application/vnd.shop+json' };
    const bodies = [
      { body: { a: 1, deep: { b: [true] } } },
      { body: 'a=form&c=&c=2', headers: { 'content-type': 'application/x-www-form-urlencoded' } },
      { body: form },
      { body: gzipSync('{"a":"zipped"}'), headers: { ...json, 'content-encoding': 'gzip' } },
      { body: ' {"a":"curl"}', headers: { 'content-type': 'application/x-www-form-urlencoded' } },
      { body: '{"a":"text"}' },
      { body: Buffer.alloc(9 * 1024 * 1024, 'x') },
      { body: '[1]', headers: json },
      { body: '{broken', headers: json },
    ];
    for (const init of bodies) await env.visit('/shop/in?a=query&q=1', init);
    assert.deepEqual(
      (await echoed()).map(({ args }) => args),
      [
        { a: 1, q: '1', deep: { b: [true] } },
        { a: 'form', q: '1', c: ['', '2'] },
        { a: 'multipart', q: '1' },
        { a: 'zipped', q: '1' },
        { a: 'curl', q: '1' },
        { a: 'text', q: '1' },
        { a: 'query', q: '1' },
        { a: 'query', q: '1' },
        { a: 'query', q: '1' },
      ],
    );
    assert.equal((await env.settle()).valid, true);
  });

  it('pass a body that is too large to read, and say that a fire may have been missed', async () => {
    const { site, env } = await shop({}, { triggers: [each('args', { where: { a: { exists: true } } })] });
    const body = { a: 'x'.repeat(9 * 1024 * 1024) };
    assert.equal((await env.visit('/shop/', { body })).status, 200);
    assert.equal(site.requests[0].bytes.length, JSON.stringify(body).length);
    assert.deepEqual(
      (await env.settle()).problems.map(({ kind, trigger_id }) => [kind, trigger_id]),
      [['body_too_large', 'args']],
    );
  });

  it('say that a fire may have been missed for a form field in an unknown character set', async () => {
    const { env } = await shop({}, { triggers: [each('args', { where: { a: { exists: true } } })] });
    const body =
      '--b\r\nContent-Disposition: form-data; name="a"\r\nContent-Type: text/plain; charset=Shift_JIS\r\n\r\n1\r\n--b--\r\n';
    assert.equal(
      (await env.visit('/shop/', { body, headers: { 'content-type': 'multipart/form-data; boundary=b' } })).status,
      200,
    );
    assert.deepEqual(
      (await env.settle()).problems.map(({ kind }) => kind),
      ['body_unread'],
    );
  });

  it('fire for a request whose client left before the site answered', async () => {
    const answered = gate();
    const slow = () => answered.opened.then(() => ({}));
    const { site, env, counts } = await shop(
      { 'DELETE /order': slow, 'POST /order': slow },
      { triggers: [each('any', {})] },
    );
    const leave = new AbortController();
    const visits = [{ method: 'DELETE' }, { body: {} }].map((init) =>
      env.visit('/shop/order', { ...init, signal: leave.signal }),
    );
    await eventually(() => assert.equal(site.requests.length, 2));
    leave.abort();
    await Promise.allSettled([...visits, sleep(100)]);
    answered.open();
    assert.deepEqual(await counts(), { any: 2 });
  });

  it('use a captured JSON response, compressed or not', async () => {
    const packed = gzipSync('[{"order-id": 8}]');
    const { site, env, echoed } = await shop(
      {
        'GET /plain': () => [{ 'order-id': 7 }],
        'GET /low': () => [{ 'order-id': 1 }],
        'GET /packed': (_, res) =>
          res.writeHead(200, { 'content-type': 'application/json', 'content-encoding': 'gzip' }).end(packed),
      },
      {
        triggers: [
          each(
            'big',
            { method: 'GET', capture: 'json', where: { 'result[0].order-id': { gte: 5 } } },
            echo({ id: '${result[0].order-id}' }),
          ),
        ],
      },
    );
    for (const path of ['plain', 'low', 'packed']) assert.ok((await env.visit(`/shop/${path}`)).body[0]['order-id']);
    assert.deepEqual(await echoed(), [{ id: 7 }, { id: 8 }]);
    await env.visit('/shop/low', { headers: { 'accept-encoding': 'zstd, br;q=0.9, gzip' } });
    assert.equal(site.requests.at(-1).headers['accept-encoding'], 'br;q=0.9, gzip');
  });

  it("name a request by the route on the site's card", async () => {
    const routes = [{ method: 'GET', path: '/loans/{id:int}', name: 'get_loan' }];
    let card: object = { capabilities: { extensions: [{ uri: 'urn:agentenv:website/v1', params: { routes } }] } };
    const { env, counts } = await shop(
      { 'GET /.well-known/agent-env.json': () => card },
      { triggers: [each('op', { op: 'get_loan' })] },
    );
    for (const path of ['/loans/7', '/loans/x']) await env.visit(`/shop${path}`);
    assert.deepEqual(await counts(), { op: 1 });
    // A card that goes missing is not forgotten.
    card = {};
    assert.match(
      (await env.control('POST', '/triggers/register', { triggers: [each('typo', { op: 'get_lone' })] })).body.error,
      /did you mean 'get_loan'/,
    );
  });

  it('survive a regex that would backtrack for ever', async () => {
    const { env } = await shop(
      {},
      {
        triggers: [
          each('linear', { path: { regex: '^/(a+)+$' } }),
          each('lookaround', { path: { regex: '^/(?=a)(a+)+$' } }),
        ],
      },
    );
    assert.equal((await env.visit(`/shop/${'a'.repeat(200)}!`)).status, 200);
    assert.deepEqual(
      (await env.settle()).problems.map(({ kind, trigger_id }) => [kind, trigger_id]),
      [['eval_error', 'lookaround']],
    );
  });

  it('call neither Temporal nor Postgres for a request that cannot match', async () => {
    const { env } = await shop({}, { triggers: [each('orders', { path: { regex: '^/orders/' } })] });
    await env.settle();
    const gateway = await runGateway((await sharedStack()).addresses);
    const asked = [];
    const { db, temporal } = gateway;
    const [query, signal] = [db.query.bind(db), temporal.workflow.signalWithStart.bind(temporal.workflow)];
    db.query = (...args) => asked.push(JSON.stringify(args)) && query(...args);
    temporal.workflow.signalWithStart = (...args) => asked.push(JSON.stringify(args)) && signal(...args);
    const aboutEnv = () => asked.filter((call) => call.includes(env.id));

    for (const method of ['GET', 'POST']) await envAt(gateway.url, env.id).visit('/shop/cart', { method });
    assert.deepEqual(aboutEnv(), []);
    await envAt(gateway.url, env.id).visit('/shop/orders/1');
    assert.notDeepEqual(aboutEnv(), []);
    await gateway.stop();
  });

  it('are matched by every gateway once register has answered', async () => {
    const { env, counts } = await shop({}, {});
    const second = await runGateway((await sharedStack()).addresses);
    const ids = Array.from({ length: 10 }, (_, n) => `t${n}`);
    for (const id of ids) {
      await env.register(each(id, { path: { equals: `/${id}` } }));
      await envAt(second.url, env.id).visit(`/shop/${id}`);
    }
    assert.deepEqual(await counts(), Object.fromEntries(ids.map((id) => [id, 1])));
    await second.stop();
  });

  it('keep the query and body out of every log, metric and history', async () => {
    const canary = 'canary-5d1c';
    const mail = await startMcpServer({
      send: () => {},
      refuse({ id }) {
        throw new Error(`no such id ${id}`);
      },
    });
    const { site, env } = await shop(
      { [`POST /items/${canary}`]: (_, res) => res.writeHead(409).end(canary) },
      {
        servers: { mail: { url: mail.url } },
        record: true,
        triggers: [
          each('tool', {}, [
            { type: 'tool', tool: 'send', args: { id: '${args.q}', name: 'for ${args.b}', all: '${args}' } },
          ]),
          each('refused', {}, [{ type: 'tool', tool: 'refuse', args: { id: '${args.q}' } }]),
          each('http', {}, [
            { type: 'http', app: 'shop', method: 'POST', path: '/items/${args.q}', query: { id: '${args.b}' } },
          ]),
          each('missed', { where: { q: { equals: 1 } } }),
        ],
      },
    );
    await env.visit(`/shop/?q=${canary}`, { body: { b: canary, [canary]: 1 } });
    const report = await env.settle();
    assert.equal(mail.argsOf('send')[0].id, canary);
    assert.equal(site.requests.at(-1).query.id, canary);

    const { gateway, worker } = await sharedStack();
    const history = await gateway.temporal.workflow.getHandle(env.declared.workflow_id).fetchHistory();
    const decoded = JSON.stringify(history, (key, value) =>
      key === 'data' && typeof value === 'string' ? Buffer.from(value, 'base64').toString() : value,
    );
    assert.match(decoded, /tool: POST shop \/ → send/);
    const { rows: tables } = await gateway.db.query("select tablename from pg_tables where schemaname = 'public'");
    const stored = await Promise.all(
      tables.map(async ({ tablename }) => (await gateway.db.query(`select t::text from ${tablename} t`)).rows),
    );
    const answers = await Promise.all(
      ['/triggers/state', '/trajectory', '/timeline', '/triggers/explain'].map(env.get),
    );
    const metrics = await Promise.all([gateway.metrics.metrics(), worker.metrics.metrics()]);
    for (const kept of [report, decoded, stored, answers, metrics, gateway.logLines, worker.logLines])
      assert.ok(!JSON.stringify(kept).includes(canary));
  });
});

describe('state triggers', () => {
  const isFull = {
    id: 'full',
    when: { type: 'state', check: { http: { app: 'shop', path: '/cart' }, extract: 'items', predicate: { gte: 2 } } },
    actions: [],
  };
  const somewhere = each('somewhere', { path: { equals: '/somewhere' } });

  it('are checked after a successful website write, and only if a website trigger is registered', async () => {
    const { site, env, counts } = await shop(
      { 'GET /cart': () => ({ items: 2 }), 'POST /bad': answering(400) },
      { triggers: [isFull] },
    );
    await env.visit('/shop/add', { method: 'POST' });
    await env.register(somewhere);
    for (const [method, path] of [
      ['GET', 'add'],
      ['OPTIONS', 'add'],
      ['POST', 'bad'],
    ])
      await env.visit(`/shop/${path}`, { method });
    await send(`${env.url}/svc/shop/add`, { method: 'POST' });
    assert.deepEqual([await counts(), site.at('/cart').length], [{ full: 0, somewhere: 0 }, 0]);
    await env.visit('/shop/add', { method: 'DELETE' });
    assert.deepEqual([await counts(), site.at('/cart').length], [{ full: 1, somewhere: 0 }, 1]);
  });

  it('are checked once more for writes made during a check', async () => {
    const answered = gate();
    let items = 0;
    const { site, env, counts } = await shop(
      {
        'POST /add': () => ({ items: ++items }),
        'GET /cart': () => ((read) => answered.opened.then(() => read))({ items }),
      },
      { triggers: [isFull, somewhere] },
    );
    await env.visit('/shop/add', { method: 'POST' });
    await eventually(() => assert.equal(site.at('/cart').length, 1));
    for (let n = 0; n < 3; n++) await env.visit('/shop/add', { method: 'POST' });
    answered.open();
    assert.deepEqual([(await counts()).full, site.at('/cart').length], [1, 2]);
  });
});

describe('intercepts', () => {
  it('answer the chosen calls in place of the site', async () => {
    const intercept = { status: 503, body: { error: 'busy' }, headers: { 'retry-after': '1' } };
    const { site, env } = await shop({}, { triggers: [{ ...each('flaky', { nth: [2, 3] }), intercept }] });
    const answers = [];
    for (let n = 0; n < 4; n++) answers.push(await env.visit('/shop/pay', { body: { n } }));
    assert.deepEqual(
      answers.map(({ status }) => status),
      [200, 503, 503, 200],
    );
    assert.deepEqual([answers[1].body, answers[1].headers.get('retry-after')], [{ error: 'busy' }, '1']);
    assert.deepEqual(
      site.requests.map(({ text }) => text),
      ['{"n":0}', '{"n":3}'],
    );
  });

  it('choose the same calls by probability on every run', async () => {
    const { env } = await shop(
      {},
      { triggers: [{ ...each('flaky', { probability: 0.5, seed: 4 }), intercept: { status: 500 } }] },
    );
    const play = async (target) => {
      const statuses = [];
      for (let n = 0; n < 12; n++) statuses.push((await target.visit('/shop/')).status);
      return statuses;
    };
    const [first, second] = await Promise.all([play(env), play(await env.rollout())]);
    assert.deepEqual(first, second);
    assert.deepEqual([...new Set(first)].sort(), [200, 500]);
  });

  it('add latency, or let the call land and drop its answer', async () => {
    const { site, env } = await shop(
      {},
      {
        triggers: [
          { ...each('slow', { path: { equals: '/slow' } }), intercept: { latency_ms: 150 } },
          { ...each('lost', { path: { equals: '/pay' } }), intercept: { drop: true } },
        ],
      },
    );
    const startedAt = performance.now();
    assert.equal((await env.visit('/shop/slow')).status, 200);
    assert.ok(performance.now() - startedAt >= 149);
    await assert.rejects(env.visit('/shop/pay', { body: { cents: 5 } }), /fetch failed/);
    assert.deepEqual([site.at('/pay').length, (await env.settle()).valid], [1, true]);
  });
});

describe('explaining', () => {
  it('names the clause that a near miss failed, and the usual causes', async () => {
    const { env } = await shop(
      { 'GET /gone': answering(410) },
      {
        triggers: [
          each('role', { path: { equals: '/cart' }, roles: ['solver'] }),
          each('status', { path: { equals: '/gone' } }),
          each('type', { path: { equals: '/cart' }, where: { n: { equals: 1 } } }),
          each('path', { path: { equals: '/carts' } }),
          { id: 'later', when: { type: 'time', after: 'rol', offset: 'PT1M' }, actions: [] },
        ],
      },
    );
    assert.match(env.declared.warnings[0], /when.after names 'rol', which is not registered/);
    for (const path of ['/cart?n=1', '/gone']) await env.visit(`/shop${path}`);
    const [role, status, type, path, later] = (await env.get('/triggers/explain')).triggers;
    const nearest = ({ near_misses: [{ clause, wanted, got }] }) => [clause, wanted, got];
    assert.deepEqual([role, status, type, path].map(nearest), [
      ['role', 'solver', 'default'],
      ['status', 'below 400', '410'],
      ['where.n', '1', 'a string'],
      ['path', '"/carts"', '/cart'],
    ]);
    assert.match(role.near_misses[0].hint, /A browser.*counts as 'default'/);
    assert.match(type.near_misses[0].hint, /"1" does not equal 1/);
    assert.match(later.explanation, /'rol' is not a registered trigger; did you mean 'role'\? The clock is not set/);
  });

  it('says what a described request would fire, with no effect', async () => {
    const state = {
      id: 'state',
      when: { type: 'state', check: { http: { app: 'shop', path: '/' }, predicate: { exists: true } } },
      actions: [],
    };
    const { site, env } = await shop({}, { triggers: [state] });
    assert.match(env.declared.warnings[0], /only once the env has a website trigger/);
    assert.match((await env.get('/triggers/explain')).triggers[0].explanation, /no website trigger/);
    await env.register(each('big', { where: { n: { equals: '5' } } }), each('gets', { method: 'GET' }));
    const { call, triggers } = await env.post('/triggers/test', { app: 'shop', method: 'POST', path: '/cart?n=5' });
    assert.equal(call, 'POST shop /cart → 200 (default)');
    assert.deepEqual(
      triggers.map(({ id, would }) => [id, would]),
      [
        ['state', 'check'],
        ['big', 'fire'],
        ['gets', 'nothing'],
      ],
    );
    assert.equal(triggers[2].reason, 'method wanted GET and got POST');
    assert.deepEqual([site.requests, await env.kinds()], [[], ['added', 'added', 'added']]);
  });
});
