import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { envAt, runGateway, send, sharedStack } from '../support/stack.ts';
import { gate, startMcpServer } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { answering, each, echo, shop } from './shop.ts';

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
    const workflow = gateway.temporal.workflow.getHandle(env.declared.workflow_id);
    // An env settles in Postgres, before the workflow task that settled it is in the history.
    const decoded = await eventually(async () => {
      assert.ok(!(await workflow.describe()).raw.pendingWorkflowTask);
      const text = JSON.stringify(await workflow.fetchHistory(), (key, value) =>
        key === 'data' && typeof value === 'string' ? Buffer.from(value, 'base64').toString() : value,
      );
      assert.match(text, /tool: POST shop \/ → send/);
      return text;
    });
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
