// Triggers read a request as its site does.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { WebSocket, WebSocketServer } from 'ws';
import { createSite, z } from '../../site/index.ts';
import { answering, each, echo, shop } from '../gateway/shop.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { sendRaw } from '../support/raw.ts';
import { newEnv, troubles } from '../support/stack.ts';
import { startMcpServer } from '../support/upstreams.ts';

const FORM = 'application/x-www-form-urlencoded';
const JSON_TYPE = 'application/json';
const UPGRADE = { connection: 'Upgrade', upgrade: 'websocket' };
const typed = (type, body, headers = {}) => ({ body, headers: { 'content-type': type, ...headers } });

describe('a body', () => {
  const large = { qty: { gt: 100 } };
  const zoe = { name: { equals: 'Zoë' } };
  const padding = 'x'.repeat(20_000);
  const cases = [
    ['in Latin-1', zoe, typed(`${FORM}; charset=ISO-8859-1`, 'name=Zo%EB')],
    ['in UTF-16', zoe, typed(`${JSON_TYPE}; charset="utf-16le"`, Buffer.from('{"name":"Zoë"}', 'utf16le'))],
    ['gzipped, with no type', large, { body: gzipSync('{"qty":500}'), headers: { 'content-encoding': 'gzip' } }],
    ['with an exponent', large, typed(FORM, 'qty=5e2')],
    ['with text for a number', { qty: { equals: 500 } }, typed(FORM, 'qty=500.0')],
    ['with a number for text', { qty: { equals: '500' } }, typed(JSON_TYPE, '{"qty":500}')],
    ['with a repeated field', large, typed(FORM, 'qty=1&qty=500')],
    ['that is a list', large, typed(JSON_TYPE, '[{"qty":1},{"qty":500}]')],
    ['that is large', large, typed(FORM, `pad=${padding}&qty=1&qty=5e2`)],
    ['that matches by the first of a repeated field', large, typed(FORM, 'qty=500&qty=1'), 'body_ambiguous agent'],
    ['that hides the query', large, { ...typed(FORM, 'qty=1'), query: '?qty=500' }, 'body_ambiguous agent'],
    ['that is both JSON and a form', large, typed(FORM, '{"a":"&qty=500&"}'), 'body_ambiguous agent'],
    ['that is mislabelled', zoe, typed(`${FORM}; charset=latin1`, 'name=Zo%C3%AB'), 'body_ambiguous agent'],
  ];
  for (const [what, where, { query = '', ...request }, ...problems] of cases as any) {
    it(`${what} meets its intercept${problems.length > 0 ? ', and marks the env' : ''}`, async () => {
      const { site, env } = await shop({}, { triggers: [{ ...each('t', { where }), intercept: { status: 403 } }] });
      const { status } = await sendRaw(env, `/website/shop/${query}`, request);
      assert.deepEqual([status, site.requests, await troubles(env)], [403, [], problems]);
    });
  }

  it('does not match values that only look alike', async () => {
    const triggers = [{ zip: { equals: '007' } }, { n: { equals: 0 } }, { on: { equals: true } }, { s: { lt: 5 } }];
    const { env, counts } = await shop({}, { triggers: triggers.map((where, at) => each(`t${at}`, { where })) });
    await env.visit('/shop/?zip=7&n=&on=maybe&s=%20');
    assert.deepEqual([Object.values(await counts()), await troubles(env)], [[0, 0, 0, 0], []]);
  });

  it('that cannot be judged marks the env, unless the site refuses it or it is only a file', async () => {
    const { env } = await shop({ 'POST /strict': answering(400) }, { triggers: [each('t', { where: large })] });
    const unreadable = [
      typed(JSON_TYPE, '{"qty":500} and more'),
      typed('application/xml', '<qty>500</qty>'),
      { body: Buffer.from('{"qty":500}', 'utf16le') },
      typed('multipart/form-data', 'qty=500'),
    ];
    for (const request of unreadable) await sendRaw(env, '/website/shop/strict', request);
    await sendRaw(env, '/website/shop/', typed('image/png', '\x89PNG'));
    await sendRaw(env, '/website/shop/', typed('text/plain', '[INFO] started'));
    assert.deepEqual(await troubles(env), []);
    unreadable.push(
      typed(JSON_TYPE, 'x', { 'content-encoding': 'compress' }),
      typed(`${FORM}; charset=x-unknown`, 'qty=500'),
      typed(JSON_TYPE, `{"qty":500,"a":${'['.repeat(250)}${']'.repeat(250)}}`),
    );
    for (const request of unreadable) {
      await sendRaw(env, '/website/shop/', request);
      assert.deepEqual(await troubles(env), ['body_unread agent']);
      await env.post('/reset');
    }
  });

  it("that is a form of too many fields is judged by the first of them, and is the agent's doing", async () => {
    const { env, counts } = await shop({}, { triggers: [each('t', { where: large })] });
    const withFields = (count) =>
      typed(FORM, `${Array.from({ length: count - 1 }, (_, n) => `k${n}`).join('&')}&qty=500`);
    await sendRaw(env, '/website/shop/', withFields(100_000));
    assert.deepEqual([await counts(), await troubles(env)], [{ t: 1 }, []]);
    await sendRaw(env, '/website/shop/', withFields(100_001));
    assert.deepEqual([await counts(), await troubles(env)], [{ t: 1 }, ['body_too_large agent']]);
  });

  it('that is a batch fires once for each item that matches, with its values', async () => {
    const triggers = [
      each('item', { where: { op: { equals: 'buy' } } }, echo({ id: '${args.id}' })),
      each('call', { where: { v: { exists: true } } }),
    ];
    const { env, counts, echoed } = await shop({}, { triggers });
    await env.visit('/shop/?v=1', {
      body: [
        { op: 'buy', id: 1 },
        { op: 'look', id: 2 },
        { op: 'buy', id: 3, padding },
      ],
    });
    assert.deepEqual([await counts(), await echoed()], [{ item: 2, call: 1 }, [{ id: 1 }, { id: 3 }]]);
  });
});

describe('a request', () => {
  it('matches GET as HEAD, with its result, and the method that a POST asks for in a header', async () => {
    const triggers = [
      each('get', { method: 'GET', capture: 'json', where: { 'result.ok': { equals: true } } }),
      each('delete', { method: 'DELETE' }),
    ];
    const { env, counts } = await shop({}, { triggers });
    assert.equal((await sendRaw(env, '/website/shop/', { method: 'HEAD' })).text, '');
    await env.visit('/shop/', { method: 'POST', headers: { 'x-http-method-override': 'delete' } });
    assert.deepEqual(await counts(), { get: 1, delete: 1 });
  });

  it('that offers a WebSocket is recorded, and matches unless the site takes the offer', async () => {
    const { site, env, counts } = await shop({}, { record: true, triggers: [each('t', {})] });
    assert.equal((await sendRaw(env, '/website/shop/mail', { headers: UPGRADE })).text, '{"ok":true}');
    new WebSocketServer({ server: site.server });
    const socket = new WebSocket(`${env.url.replace('http', 'ws')}/website/shop/live`);
    await once(socket, 'open');
    assert.deepEqual([await counts(), await troubles(env)], [{ t: 1 }, []]);
    const requests = (await env.trajectory()).filter(({ event_type }) => event_type === 'http_request');
    assert.deepEqual(
      requests.map(({ path, status }) => [path, status]),
      [
        ['/mail', 200],
        ['/live', 101],
      ],
    );
    const closed = once(socket, 'close');
    await env.post('/reset');
    await closed;
  });
});

it("a tool's arguments are read by its schema", async () => {
  const inputSchema = { type: 'object', properties: { qty: { type: 'integer' }, code: { type: 'string' } } };
  const server = await startMcpServer({ buy: { run: () => {}, inputSchema } });
  const on = (id, value) => ({
    id,
    when: { type: 'action', tool: 'buy', where: { [id]: { equals: value } } },
    actions: [],
  });
  const env = await newEnv({ servers: { main: { url: server.url } }, triggers: [on('qty', 500), on('code', 7)] });
  await env.call('buy', { qty: '500', code: '7', padding: 'x'.repeat(20_000) });
  assert.deepEqual(
    (await env.settle()).triggers.map(({ fire_count }) => fire_count),
    [1, 0],
  );
});

it("a tool's arguments are read through its schema's references and alternatives, and keep their digits", async () => {
  // As Pydantic writes nested models and optional fields.
  const optional = (schema) => ({ anyOf: [schema, { type: 'null' }] });
  const line = { $ref: '#/$defs/Line' };
  const inputSchema = {
    type: 'object',
    $defs: {
      Line: { type: 'object', properties: { qty: { type: 'integer' }, next: optional(line) } },
      Loop: { anyOf: [{ $ref: '#/$defs/Loop' }, { type: 'boolean' }] },
    },
    properties: {
      line,
      described: { allOf: [line] },
      sizes: optional({ type: 'array', items: { type: 'number' } }),
      pair: { type: 'array', prefixItems: [{ type: 'string' }, { type: 'integer' }] },
      stock: { type: 'object', additionalProperties: { type: 'integer' } },
      gift: { $ref: '#/$defs/Loop' },
      id: { type: 'integer' },
      code: { anyOf: [{ type: 'integer' }, { type: 'string' }] },
      unknown: { $ref: '#/$defs/Missing' },
    },
  };
  const wanted = {
    'line.qty': { equals: 1 },
    'line.next.qty': { equals: 2 },
    'described.qty': { equals: 3 },
    sizes: { equals: [4] },
    pair: { equals: ['5', 5] },
    'stock.mugs': { equals: 6 },
    gift: { equals: true },
    id: { regex: '^9007199254740993$' },
    code: { equals: '7' },
    unknown: { equals: '8' },
  };
  const triggers = Object.entries(wanted).map(([path, predicate]) => ({
    id: path.replaceAll('.', '-'),
    when: { type: 'action', tool: 'buy', where: { [`args.${path}`]: predicate } },
    actions: [],
  }));
  const server = await startMcpServer({ buy: { run: () => {}, inputSchema } });
  const env = await newEnv({ servers: { main: { url: server.url } }, triggers });
  await env.call('buy', {
    line: { qty: '1', next: { qty: '2' } },
    described: { qty: '3' },
    sizes: ['4'],
    pair: ['5', '5'],
    stock: { mugs: '6' },
    gift: 'true',
    id: '9007199254740993',
    code: '7',
    unknown: '8',
  });
  const missed = (await env.settle()).triggers.filter(({ fire_count }) => fire_count === 0).map(({ id }) => id);
  assert.deepEqual(missed, []);
});

describe('on an SDK site', () => {
  const spelt = fc.constantFrom;
  // Mostly the plain spelling, so that enough requests run a handler.
  const mostly = (plain, ...odd) => fc.oneof({ weight: 3, arbitrary: spelt(...plain) }, spelt(...odd));
  const fields = fc.record({
    qty: mostly([500, '500', '5e2', '500.0', '+500', ' 500', '0500'], ['1', '500'], ['500', '1'], '0x1F4', [500]),
    gift: spelt(true, 'true', 'on', 'YES', '1'),
    name: mostly(['Zoë'], ['x', 'Zoë'], 'Zoe'),
    tags: spelt(['a'], 'a'),
  });
  const pairsOf = (given) =>
    Object.entries(given).flatMap(([name, values]) => [values].flat().map((value) => [name, String(value)]));
  const formOf = (given) => new URLSearchParams(pairsOf(given)).toString();
  const BODIES = {
    json: (given) => typed(JSON_TYPE, JSON.stringify(given)),
    'json as text': (given) => typed('text/plain', ` \n${JSON.stringify(given)}`),
    'json as a form': (given) => typed(FORM, JSON.stringify(given)),
    'json with no type': (given) => ({
      body: `\ufeff${JSON.stringify(given).replace('qty', '\\u0071ty')}`,
      headers: {},
    }),
    'json in latin-1': (given) => typed(`${JSON_TYPE};charset=latin1`, Buffer.from(JSON.stringify(given), 'latin1')),
    'json in utf-16': (given) => typed('text/x; charset=utf-16le', Buffer.from(JSON.stringify(given), 'utf16le')),
    'json with a decoy': (given) => typed('Application/JSON', `{"qty":1,${JSON.stringify(given).slice(1)}`),
    form: (given) => typed(FORM, formOf(given)),
    'form in latin-1': (given) => typed(`${FORM}; charset=ISO-8859-1`, formOf(given).replaceAll('%C3%AB', '%EB')),
    'form with encoded names': (given) => typed(FORM.toUpperCase(), formOf(given).replaceAll('qty', '%71ty')),
    multipart: (given) =>
      typed(
        'multipart/form-data; boundary=b',
        `${pairsOf(given)
          .map(([name, value]) => `--b\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${value}\r\n`)
          .join('')}--b--\r\n`,
      ),
    'multipart of another kind': (given) => typed('multipart/mixed; boundary=b', BODIES.multipart(given).body),
  };
  const ENCODINGS = {
    identity: (body) => body,
    gzip: gzipSync,
    GZIP: gzipSync,
    deflate: deflateSync,
    br: brotliCompressSync,
  };
  const requests = fc.record({
    method: mostly(['GET', 'HEAD', 'POST', 'POST', 'POST'], 'PUT', 'OPTIONS'),
    folder: mostly(
      ['/api/mail', '/api/%6dail', '/api/x/../mail', '/api/%2e/mail'],
      '//api/mail',
      '/API/mail',
      '/api\\mail',
      '/api%2Fmail',
    ),
    id: mostly(['1', '%31'], '01', '1.0', '+1', '1e0', '%201', '1/', '1;x', '1%00', '1#x', '%2531'),
    given: fields,
    body: spelt(...Object.keys(BODIES)),
    encoding: mostly(['identity'], ...Object.keys(ENCODINGS)),
    upgrades: fc.boolean(),
    decoy: mostly([false], true),
  });

  it('whatever spelling runs a handler also matches a trigger on its route and values', async () => {
    const values = { qty: 500, gift: true, name: 'Zoë', tags: ['a'] };
    const shape = { qty: z.number(), gift: z.boolean(), name: z.string(), tags: z.array(z.string()) };
    const ran = [];
    const site = createSite({ name: 'shop' });
    site.api.get('/api/mail/{id:int}', { name: 'read', query: shape }, ({ params, query }) =>
      ran.push({ op: 'read', ...params, ...query }),
    );
    site.api.post('/api/mail/:id', { name: 'send', params: { id: z.int() }, body: shape }, ({ params, body }) =>
      ran.push({ op: 'send', ...params, ...body }),
    );
    const { url, close } = await site.listen({ port: await unusedPort() });
    atExit(close);
    const where = Object.fromEntries(Object.entries(values).map(([name, equals]) => [name, { equals }]));
    const triggers = Object.entries({ read: 'GET', send: 'POST' }).flatMap(([op, method]) => [
      each(`${op} by op`, { op, where }),
      each(`${op} by path`, { method, path: { equals: '/api/mail/1' }, where: { ...where, qty: { gt: 100 } } }),
    ]);
    const env = await newEnv({ websites: { shop: { url } }, triggers });

    let [tried, seen] = [0, 0];
    const property = fc.asyncProperty(
      requests,
      async ({ method, folder, id, given, body, encoding, upgrades, decoy }) => {
        const isRead = method === 'GET' || method === 'HEAD';
        const written = BODIES[body](given);
        const request = isRead
          ? { method, ...(decoy ? typed(JSON_TYPE, '{"qty":1}') : { headers: upgrades ? UPGRADE : {} }) }
          : {
              method,
              body: ENCODINGS[encoding](written.body),
              headers: { ...written.headers, 'content-encoding': encoding },
            };
        ran.length = 0;
        await sendRaw(env, `/website/shop${folder}/${id}?${isRead ? formOf(given) : decoy ? 'qty=1' : ''}`, request);
        if (ran.length === 0) return;
        const { events, last_seq } = await env.get(`/triggers/state?since=${seen}`);
        seen = last_seq;
        const { op, ...got } = ran[0];
        if (JSON.stringify(got) !== JSON.stringify({ id: 1, ...values })) return;
        tried++;
        const detected = events.filter(({ kind }) => kind === 'detected').map(({ trigger_id }) => trigger_id);
        assert.deepEqual(detected, [`${op} by op`, `${op} by path`]);
      },
    );
    await fc.assert(property, { seed: Number(process.env.SEED ?? 11), numRuns: Number(process.env.RUNS ?? 250) });
    assert.ok(tried > 40, `only ${tried} requests ran a handler`);
  });
});
