// An agent can neither dodge a fire, nor fake one, nor have its run thrown out as somebody else's fault.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { createSite, z } from '../../site/index.ts';
import { answering, each, echo, shop } from '../gateway/shop.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { sendRaw } from '../support/raw.ts';
import { newEnv, send, troubles } from '../support/stack.ts';
import { startMcpServer } from '../support/upstreams.ts';

async function notes(triggers = []) {
  const site = createSite({ name: 'shop' });
  site.api.get('/', ({ store }) => store('notes').all());
  site.api.post('/', { name: 'add', tool: true, body: { text: z.string() } }, ({ store, body }) => {
    if (body.text === 'crash') throw new Error('a handler that fails on purpose');
    return store('notes').insert(body);
  });
  const { url, close } = await site.listen({ port: await unusedPort() });
  atExit(close);
  return newEnv({ websites: { shop: { url } }, servers: { tools: { website: 'shop' } }, triggers });
}

const outcome = async (env) => [(await env.settle()).triggers.map(({ fire_count }) => fire_count), await troubles(env)];

describe('dodging a fire', () => {
  const large = () => shop({}, { triggers: [each('large', { method: 'POST', where: { qty: { gt: 100 } } })] });
  const part = 'Content-Disposition: form-data; name="qty"\r\nContent-Type: application/octet-stream';
  const cases = {
    'an unreadable body behind a harmless query': [
      '?qty=1',
      { body: Buffer.from('{"qty":500}', 'utf16le'), headers: { 'content-type': 'application/json' } },
      [[0], ['body_unread agent']],
    ],
    'a field labelled as bytes': [
      '',
      {
        body: `--b\r\n${part}\r\n\r\n500\r\n--b--\r\n`,
        headers: { 'content-type': 'multipart/form-data; boundary=b' },
      },
      [[1], []],
    ],
    'a form with no label': ['', { body: 'qty=500' }, [[1], ['body_ambiguous agent']]],
  };
  for (const [name, [query, request, expected]] of Object.entries(cases))
    it(`fails with ${name}`, async () => {
      const { env } = await large();
      await sendRaw(env, `/website/shop/orders${query}`, request);
      assert.deepEqual(await outcome(env), expected);
    });

  it('fails with another spelling of the path, unless the site turns that away', async () => {
    const routes = { 'POST /ORDERS': answering(404), 'POST /orders/': answering(308) };
    const { env } = await shop(routes, {
      triggers: [each('ordered', { method: 'POST', path: { equals: '/orders' } })],
    });
    for (const path of ['/ORDERS', '/orders/']) await env.visit(`/shop${path}`, { method: 'POST', redirect: 'manual' });
    await env.visit('/shop/Orders');
    assert.deepEqual(await outcome(env), [[0], []]);
    await env.visit('/shop/Orders/', { method: 'POST' });
    assert.deepEqual(await outcome(env), [[0], ['path_ambiguous agent']]);
  });
});

describe('faking a fire', () => {
  it('fails with a repeated idempotency key, or a method in a header, on an SDK site', async () => {
    const env = await notes([each('posted', { method: 'POST' }), each('deleted', { method: 'DELETE' })]);
    const headers = { 'idempotency-key': 'k', 'x-http-method-override': 'DELETE' };
    for (const _ of [1, 2]) await env.visit('/shop/', { body: { text: 'a' }, headers });
    assert.deepEqual(await outcome(env), [[1, 0], []]);
  });

  it('marks the run with a method in a header, on another site', async () => {
    const { env } = await shop({}, { triggers: [each('deleted', { method: 'DELETE' })] });
    await env.visit('/shop/', { method: 'POST', headers: { 'x-http-method-override': 'DELETE' } });
    assert.deepEqual(await outcome(env), [[1], ['body_ambiguous agent']]);
  });
});

describe('voiding a run', () => {
  it('fails with a call that an SDK site refuses, or whose handler throws', async () => {
    const env = await notes([each('posted', { method: 'POST' })]);
    const deep = await env.call('add', { text: 'a', deep: JSON.parse('['.repeat(150) + ']'.repeat(150)) });
    const { status } = await env.visit('/shop/', { body: { text: 'crash' } });
    assert.deepEqual([deep.status, status, await outcome(env)], [200, 500, [[0], []]]);
  });

  it("is the agent's doing when a call is past our limits", async () => {
    const server = await startMcpServer({ put: () => {} });
    for (const args of [JSON.stringify({ v: Array(21_000).fill(1) }), '{"id":1234567890123456789}']) {
      const env = await newEnv({ servers: { tools: { url: server.url } } });
      await send(`${env.url}/step`, { body: `{"action":"call_tool","tool_name":"put","arguments":${args}}` });
      assert.deepEqual(await troubles(env), ['not_served agent']);
    }
  });

  it("fails with a changed browser tag, while a visit to the parent marks the browser's next rollout", async () => {
    const env = await notes();
    const tagFrom = async (visited) =>
      (await visited.visit('/shop/', { headers: { accept: 'text/html' } })).headers.get('set-cookie').split(';')[0];
    const parents = await tagFrom(env);
    const rollout = await env.rollout();
    await rollout.visit('/shop/', { headers: { cookie: `${await tagFrom(rollout)}.x` } });
    assert.deepEqual(await troubles(rollout), []);
    await rollout.visit('/shop/', { headers: { cookie: parents } });
    assert.deepEqual(await troubles(rollout), ['browser_shared scenario']);
  });

  it("fails with a missing field, if the action's `if` does not hold", async () => {
    const unmet = { http: { app: 'shop', path: '/flag' }, extract: 'on', predicate: { equals: true } };
    const actions = [{ ...echo({ id: '${args.id}' })[0], if: unmet }];
    const { env } = await shop({ 'GET /flag': () => ({ on: false }) }, { triggers: [each('posted', {}, actions)] });
    await env.visit('/shop/orders', { body: {} });
    assert.deepEqual(await outcome(env), [[1], []]);
  });

  it('fails with a batch whose fires together outlast the barrier', async () => {
    const trigger = each('posted', { path: { equals: '/orders' }, where: { qty: { gt: 1 } } }, echo({}));
    const triggers = [{ ...trigger, barrier: { at: 'provoking_call', timeout_seconds: 1 } }];
    const { env } = await shop({ 'POST /echo': () => sleep(100, {}) }, { triggers });
    await env.visit('/shop/orders', { body: Array(12).fill({ qty: 5 }) });
    assert.deepEqual(await outcome(env), [[12], []]);
  });

  it('fails with a page that keeps polling', async () => {
    const { env } = await shop({ 'GET /poll': () => sleep(100, {}) }, {});
    const rollout = await env.rollout();
    const settled = rollout
      .visit('/shop/poll')
      .then(() => sleep(200).then(() => rollout.post('/settle', { timeout_seconds: 8 })));
    let report;
    while (!report) report = await Promise.race([settled, rollout.visit('/shop/poll').then(() => sleep(150))]);
    assert.deepEqual(report.problems, []);
  });
});

describe('tools', () => {
  it('are all listed to a strict client, beside schemas that it would refuse', async () => {
    const server = await startMcpServer({
      bare: { run() {}, inputSchema: {} },
      loose: { run() {}, inputSchema: { type: 'object', properties: { any: true, none: false } } },
      list: { run() {}, inputSchema: { type: 'array' } },
    });
    const env = await newEnv({ servers: { tools: { url: server.url } } });
    const client = new Client({ name: 'agent', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${env.url}/mcp`)));
    const { tools } = await client.listTools().finally(() => client.close());
    assert.deepEqual(Object.fromEntries(tools.map(({ name, inputSchema }) => [name, inputSchema])), {
      bare: { type: 'object' },
      loose: { type: 'object', properties: { any: {}, none: { not: {} } } },
    });
    assert.deepEqual(await troubles(env), ['bad_tool scenario']);
  });

  it('in a batch each get their turn behind an earlier write', async () => {
    const count = { run: () => ({ n: 0 }), annotations: { readOnlyHint: true } };
    const server = await startMcpServer({ build: () => sleep(400), note: () => {}, count });
    const when = { type: 'state', check: { tool: 'count', extract: 'n', predicate: { gte: 1 } } };
    const env = await newEnv({ servers: { tools: { url: server.url } }, triggers: [{ id: 's', when, actions: [] }] });
    const built = env.call('build');
    await sleep(200);
    const body = [1, 2].map((id) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name: 'note' } }));
    const headers = { accept: 'application/json, text/event-stream' };
    const batch = await send(`${env.url}/mcp`, { body, headers, signal: AbortSignal.timeout(15_000) });
    await built;
    assert.deepEqual([batch.body.length, await troubles(env)], [2, []]);
  });
});
