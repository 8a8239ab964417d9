import assert from 'node:assert/strict';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { gzipSync } from 'node:zlib';
import { withAnswerMemory } from '../../gateway/mcp/answer-memory.ts';
import { BodyMemory } from '../../lib/memory.ts';
import { newEnv, send } from '../support/stack.ts';
import { sendJson, serve, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const MIB = 1024 * 1024;
const json = { 'content-type': 'application/json' };
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const nested = (depth) => `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`;
const padded = (bytes, before = '{"a":"', after = '"}') => before.padEnd(bytes - after.length, 'x') + after;
const stepOf = (args) => `{"action":"call_tool","tool_name":"echo","arguments":${args}}`;
const problemsOf = async (env) => (await env.settle()).problems.map(({ kind }) => kind);
const onArgs = (rest = {}) => ({
  id: 'args',
  when: { type: 'website', app: 'shop', method: 'POST', where: { a: { exists: true } }, repeat: true },
  actions: [],
  ...rest,
});

async function shop(trigger = onArgs()) {
  const [site, server] = await Promise.all([startSite(), startMcpServer({ echo: () => 'done' })]);
  const document = { websites: { shop: { url: site.url } }, servers: { tools: { url: server.url } } };
  return { site, env: await newEnv({ ...document, triggers: [trigger] }) };
}

/** The status that a request gets for what it says it will send. */
const statusForLength = (url, bytes, headers = {}) =>
  new Promise((resolve, reject) => {
    const sent = request(url, { method: 'POST', headers: { ...headers, 'content-length': bytes } });
    sent.on('response', ({ statusCode }) => resolve(statusCode)).on('error', reject);
    sent.flushHeaders();
  });

describe('limits', () => {
  describe('of a trigger', () => {
    const when = { type: 'website', app: 'shop' };
    const step = { http: { app: 'shop', path: '/' }, predicate: { exists: true } };
    const notify = { type: 'notify', channel: 'mail', text: 'hello' };
    const cases = {
      'characters in a name': [200, (size) => ({ id: 'x'.repeat(size) })],
      actions: [1000, (size) => ({ actions: many(size, () => notify) })],
      'steps in a check': [50, (size) => ({ when: { type: 'state', check: { steps: many(size, () => step) } } })],
      'numbers in nth': [1000, (size) => ({ when: { ...when, repeat: true, nth: many(size, (at) => at + 1) } })],
      'characters in a regex': [10_000, (size) => ({ when: { ...when, path: { regex: 'a'.repeat(size) } } })],
      'characters in a channel': [60, (size) => ({ actions: [{ ...notify, channel: 'x'.repeat(size) }] })],
      'milliseconds of latency': [600_000, (size) => ({ intercept: { latency_ms: size } })],
    };
    let env;
    before(async () => ({ env } = await shop()));

    for (const [what, [limit, make]] of Object.entries(cases)) {
      it(`allow ${limit} ${what}, and name the limit past it`, async () => {
        const register = (size) =>
          env.control('POST', '/triggers/register', { triggers: [{ when, actions: [], ...make(size) }] });
        assert.equal((await register(limit)).status, 200);
        for (const size of [limit + 1, limit * 3]) {
          const { status, body } = await register(size);
          assert.deepEqual([status, body.error.includes(String(limit))], [400, true], body.error);
        }
      });
    }

    it('refuse a document that nests too deeply, however deeply', async () => {
      for (const depth of [65, 100_000]) {
        const { status, body } = await env.control('POST', '/triggers/register', `{"triggers":[${nested(depth)}]}`);
        assert.deepEqual([status, /64/.test(body.error)], [400, true], body.error);
      }
    });
  });

  it('refuse a tool call that is too large, too deep or one of too many in a batch', async () => {
    const { env } = await shop();
    assert.equal((await send(`${env.url}/step`, { body: stepOf(nested(199)) })).status, 200);
    for (const depth of [200, 100_000])
      assert.match((await send(`${env.url}/step`, { body: stepOf(nested(depth)) })).body.error, /200/);
    for (const path of ['/step', '/mcp']) assert.equal(await statusForLength(env.url + path, 8 * MIB + 1), 413);
    const body = many(101, (id) => ({ jsonrpc: '2.0', id, method: 'ping' }));
    const headers = { accept: 'application/json, text/event-stream' };
    assert.equal((await send(`${env.url}/mcp`, { body, headers })).status, 400);
  });

  it('let a request through whose args are too deep or unpack too large, and mark the env', async () => {
    const { env } = await shop();
    for (const body of [nested(200), padded(8 * MIB)]) await env.visit('/shop/', { body, headers: json });
    assert.deepEqual([await problemsOf(env), (await env.trigger('args')).fire_count], [[], 2]);
    assert.equal((await env.visit('/shop/', { body: nested(100_000), headers: json })).status, 200);
    const packed = { body: gzipSync(padded(9 * MIB)), headers: { ...json, 'content-encoding': 'gzip' } };
    assert.equal((await env.visit('/shop/', packed)).status, 200);
    assert.deepEqual(await problemsOf(env), ['body_unread', 'body_too_large']);
  });

  it('pass an upload on intact that is too large for a trigger to read before the call', async () => {
    const { env, site } = await shop(onArgs({ barrier: { at: 'before_call' } }));
    const form = new FormData();
    form.set('a', '1');
    form.set('file', new Blob([Buffer.alloc(9 * MIB)]));
    const encoded = new Response(form);
    const body = Buffer.from(await encoded.arrayBuffer());
    await env.visit('/shop/', { body, headers: Object.fromEntries(encoded.headers) });
    assert.ok(site.requests[0].bytes.equals(body));
    assert.deepEqual(await problemsOf(env), ['body_unread']);
  });

  it('keep room for small requests when large ones have filled the memory for bodies', async () => {
    const { env, site } = await shop();
    const large = padded(300_000);
    const memory = new BodyMemory('another env');
    try {
      memory.take(getHeapStatistics().heap_size_limit / 32);
      const refused = await send(`${env.url}/step`, { body: stepOf(large) });
      assert.deepEqual([refused.status, refused.headers.get('retry-after')], [503, '1']);
      assert.equal((await env.call('echo')).status, 200);
      for (const body of [large, '{"a":1}']) await env.visit('/shop/', { body, headers: json });
    } finally {
      memory.release();
    }
    assert.equal(site.requests[0].text, large);
    assert.deepEqual(
      [await problemsOf(env), (await env.trigger('args')).fire_count],
      [['not_served', 'body_unread'], 1],
    );
    assert.equal((await send(`${env.url}/step`, { body: stepOf(large) })).status, 200);
  });

  it('have a large answer of a tool wait for room, and not a small one', async () => {
    const server = await startMcpServer({ text: ({ length }) => 'x'.repeat(length) });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    const [call] = await withAnswerMemory(
      async (awaitMemory) => {
        await awaitMemory(2 ** 40);
        const large = env.call('text', { length: MIB });
        await eventually(() => assert.equal(server.calls.length, 1));
        assert.equal((await env.call('text', { length: 10 })).status, 200);
        assert.equal(await Promise.race([large, sleep(300, 'waiting')]), 'waiting');
        return [large];
      },
      async () => {},
    );
    assert.ok(JSON.stringify((await call).body).includes('x'.repeat(MIB)));
  });

  it('mark the env when the answer of a tool that a trigger watches is too large to read', async () => {
    const server = await startMcpServer({ text: () => 'x'.repeat(65 * MIB) });
    const triggers = [{ id: 'on-text', when: { type: 'action', tool: 'text' }, actions: [] }];
    const env = await newEnv({ servers: { main: { url: server.url } }, triggers });
    assert.match((await env.call('text')).body.error, /the answer is over 67108864 bytes/);
    const [{ kind, trigger_id }] = (await env.settle()).problems;
    assert.deepEqual([kind, trigger_id], ['answer_lost', 'on-text']);
  });

  it('read a response of 1 MiB for a trigger, and mark the env past that', async () => {
    const site = await serve((req, res) => {
      const bytes = Number(req.url.slice(1));
      sendJson(res, JSON.parse(padded(bytes || 10)), bytes ? 200 : 404);
    });
    const when = { type: 'website', app: 'shop', capture: 'json', where: { 'result.a': { exists: true } } };
    const env = await newEnv({ websites: { shop: { url: site.url } }, triggers: [{ id: 'big', when, actions: [] }] });
    assert.equal((await env.visit(`/shop/${MIB + 1}`)).body.a.length, MIB - 7);
    assert.deepEqual([await problemsOf(env), (await env.trigger('big')).fire_count], [['body_too_large'], 0]);
    await env.visit(`/shop/${MIB}`);
    await env.reaches('big', { fire_count: 1 });
  });

  it('keep large tool calls whole in the trajectory, and out of the timeline', async () => {
    const { env } = await shop();
    const texts = ['x'.repeat(2 * MIB), 'small, with \0, \ud800 and "],["', 'y'.repeat(MIB)];
    for (const text of texts) await env.call('echo', { text });
    await env.settle();
    const argsIn = (lines) => lines.flatMap(({ tool_call }) => tool_call?.arguments ?? []);
    assert.deepEqual(
      argsIn(await env.trajectory()).map(({ text }, at) => text === texts[at]),
      [true, true, true],
    );
    const shown = argsIn((await env.get('/timeline')).lines);
    assert.deepEqual(shown.map(Object.keys), [['…'], ['text'], ['…']]);
  });

  it('refuse headers over 16 KiB', async () => {
    const { env } = await shop();
    assert.equal((await env.visit(`/shop/${'x'.repeat(15_000)}`)).status, 200);
    assert.equal((await env.visit(`/shop/${'x'.repeat(17_000)}`)).status, 431);
  });
});
