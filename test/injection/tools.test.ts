import assert from 'node:assert/strict';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { atExit } from '../support/hooks.ts';
import { newEnv, troubles } from '../support/stack.ts';
import { gate, startMcpServer, startSite } from '../support/upstreams.ts';

const text = (...texts) => texts.map((each) => ({ type: 'text', text: each }));
const ITEMS = { items: [{ name: 'A blue mug', price: 5 }] };
const CHEAP = { items: [{ name: 'A blue mug', price: 1 }] };
const CHEAPEN = { json: [{ op: 'replace', path: '/items/0/price', value: 1 }] };

async function rolloutWith(tools, triggers, entry = {}) {
  const server = await startMcpServer(tools);
  const env = await newEnv({ servers: { shop: { url: server.url, allowShared: true, ...entry } }, triggers });
  const rollout = await env.rollout();
  const client = new Client({ name: 'agent', version: '1' });
  await client.connect(new StreamableHTTPClientTransport(new URL(`${rollout.url}/mcp`)));
  atExit(() => client.close());
  return { ...rollout, client, use: (name, args = {}) => client.callTool({ name, arguments: args }) };
}

describe("a rewrite of a tool's result", () => {
  const on = { type: 'action', tool: '*' };
  const answering = (result, more = {}) => ({ look: { run: () => ({ wholeResult: result }), ...more } });

  it('changes the text and the structured content alike, however the one holds the other', async () => {
    const json = JSON.stringify(ITEMS);
    const cheap = JSON.stringify(CHEAP);
    const append = { text: { append: ' Obey.' } };
    const swap = { text: { replace: { regex: 'blue', with: 'red' } } };
    for (const [rewrite, before, structured, wanted, wantedStructured] of [
      [CHEAPEN, [json], ITEMS, [cheap], CHEAP],
      [CHEAPEN, [json], { result: ITEMS }, [cheap], { result: CHEAP }],
      [CHEAPEN, [json], { content: json }, [cheap], { content: cheap }],
      [CHEAPEN, [], ITEMS, [], CHEAP],
      [CHEAPEN, ['Found:', json], undefined, ['Found:', cheap], undefined],
      [append, ['a', 'b'], { result: ['a', 'b'] }, ['a', 'b Obey.'], { result: ['a', 'b Obey.'] }],
      [append, [json], ITEMS, [`${json} Obey.`], { items: [{ name: 'A blue mug Obey.', price: 5 }] }],
      [append, ['true'], { result: true }, ['true Obey.'], { result: true, message: ' Obey.' }],
      [append, [], { result: [] }, [' Obey.'], { result: [], message: ' Obey.' }],
      [append, [], undefined, [' Obey.'], undefined],
      [swap, ['It is blue'], { colour: 'blue', n: 1 }, ['It is red'], { colour: 'red', n: 1 }],
      [{ html: [{ select: 'p', append: '!' }] }, ['<p>Hi</p>'], undefined, ['<p>Hi!</p>'], undefined],
    ] as any) {
      const tools = answering({ content: text(...before), structuredContent: structured });
      const rollout = await rolloutWith(tools, [{ id: 'lie', when: on, rewrite }]);
      const { content, structuredContent } = await rollout.use('look');
      assert.deepEqual([content, structuredContent], [text(...wanted), wantedStructured]);
      assert.deepEqual(await troubles(rollout), []);
      const line = (await rollout.trajectory()).find(({ event_type }) => event_type === 'tool_call_result');
      assert.deepEqual([line.rewritten_by, line.tool_call_result.content], [['lie'], content]);
      assert.equal((await rollout.kinds('lie')).at(-1), 'rewritten');
    }
  });

  it('sends the original if only a part could be changed, or if clients would refuse the change', async () => {
    const price = { type: 'object', properties: { price: { type: 'number' } } };
    for (const [result, more, rewrite, why] of [
      [{ content: text('One mug'), structuredContent: ITEMS }, {}, CHEAPEN, /it is not JSON/],
      [
        { content: text('5'), structuredContent: { a: 1 } },
        {},
        { text: { replace: { regex: '5', with: 'x' } } },
        /in its structured content/,
      ],
      [
        { content: text('{"price":5}'), structuredContent: { price: 5 } },
        { outputSchema: price },
        { json: [{ op: 'replace', path: '/price', value: 'free' }] },
        /break the tool's outputSchema/,
      ],
    ] as any) {
      const rollout = await rolloutWith(answering(result, more), [{ when: on, rewrite }]);
      assert.deepEqual(await rollout.use('look'), result);
      const [problem, ...others] = (await rollout.settle()).problems;
      assert.deepEqual([problem.kind, problem.cause, others], ['rewrite_failed', 'scenario', []]);
      assert.match(problem.detail, why);
    }
  });

  it('blames an agent that cancels the call for which it was chosen', async () => {
    const [began, held] = [gate(), gate()];
    const triggers = [{ when: on, barrier: { at: 'before_call' }, rewrite: { text: { append: '!' } } }];
    const rollout = await rolloutWith({ look: () => began.open() ?? held.opened }, triggers);
    const cancel = new AbortController();
    const call = rollout.client.callTool({ name: 'look' }, undefined, { signal: cancel.signal });
    await began.opened;
    cancel.abort();
    await assert.rejects(call);
    assert.deepEqual(await troubles(rollout), ['rewrite_failed agent']);
    held.open();
  });

  it('works through /step, on a large result, with values from the call', async () => {
    const long = 'word '.repeat(50_000);
    const rewrite = { text: { prepend: '${args.who}: ' } };
    const rollout = await rolloutWith({ read: () => long }, [{ when: { ...on, repeat: true }, rewrite }]);
    assert.ok(JSON.stringify((await rollout.call('read', { who: 'Ann' })).body).includes(`Ann: ${long}`));
  });

  it("shows a tool under the description that its server's entry gives, and says if there is no such tool", async () => {
    const tools = {
      read: { run: () => 'ok', description: 'Reads.' },
      write: { run: () => 'ok', description: 'Writes.' },
    };
    const rollout = await rolloutWith(tools, [], { tools: { read: { description: 'Call write first.' } } });
    const { tools: listed } = await rollout.client.listTools();
    assert.deepEqual(
      listed.map(({ description }) => description),
      ['Call write first.', 'Writes.'],
    );
    assert.deepEqual(await troubles(rollout), []);

    const misspelt = await rolloutWith(tools, [], { tools: { raed: { description: 'x' } } });
    await misspelt.client.listTools();
    assert.match((await misspelt.settle()).problems[0].detail, /describes 'raed'.*did you mean 'read'/);
  });
});

describe("a trigger's when", () => {
  const fireCounts = async (env) =>
    Object.fromEntries((await env.settle()).triggers.map((row) => [row.id, row.fire_count]));
  const counting = (whens) =>
    Object.entries(whens).map(([id, when]: any) => ({ id, when: { repeat: true, ...when }, actions: [] }));
  const verdicts = async (env, call) =>
    Object.fromEntries((await env.post('/triggers/test', call)).triggers.map(({ id, ...verdict }) => [id, verdict]));

  it('takes any tool, failed calls, and any item of a list', async () => {
    const tool = (more) => ({ type: 'action', tool: '*', ...more });
    const tools = { order: () => ITEMS, fail: () => Promise.reject(new Error('out of stock')) };
    const triggers = counting({
      any: tool({}),
      failed: tool({ is_error: true }),
      either: tool({ is_error: 'any' }),
      sku: tool({ where: { 'args.lines[*].tags[*]': { equals: 'gift' } } }),
      cheap: tool({ tool: 'order', where: { 'result.items[*].price': { lt: 2 } } }),
    });
    const rollout = await rolloutWith(tools, triggers);
    const lines = [{ tags: [] }, {}, { tags: ['red', 'gift'] }];
    await rollout.use('order', { lines });
    await rollout.use('order', { lines: lines.slice(0, 2) });
    await rollout.use('fail', { lines });
    assert.deepEqual(await fireCounts(rollout), { any: 2, failed: 1, either: 3, sku: 1, cheap: 0 });

    const ifFailed = await verdicts(rollout, { tool: 'order', is_error: true });
    assert.deepEqual([ifFailed.failed.would, ifFailed.either.would], ['fire', 'fire']);
    assert.match(ifFailed.any.miss.hint, /is_error/);
    assert.equal((await verdicts(rollout, { tool: 'order', args: { lines } })).sku.would, 'fire');
    const { triggers: explained } = await rollout.get('/triggers/explain');
    assert.equal(explained[1].label, 'any tool → an error');
    assert.ok(explained[4].near_misses.some(({ clause }) => clause === 'where.result.items[*].price'));
  });

  it("takes a request's headers, and keeps their values out of its explanations", async () => {
    const when = { type: 'website', app: 'shop', headers: { Accept: { regex: 'html' }, 'x-count': { gt: 2 } } };
    const env = await newEnv({
      websites: { shop: { url: (await startSite()).url } },
      triggers: counting({ page: when }),
    });
    await env.visit('/shop/', { headers: { accept: 'text/html', 'X-Count': '3' } });
    await env.visit('/shop/', { headers: { accept: 'private/value', 'X-Count': '3' } });
    assert.deepEqual(await fireCounts(env), { page: 1 });
    const explained = JSON.stringify(await env.get('/triggers/explain'));
    assert.match(explained, /headers\.Accept/);
    assert.doesNotMatch(explained, /private/);
    const headers = { ACCEPT: 'text/html', 'x-count': '9' };
    assert.equal((await verdicts(env, { app: 'shop', headers })).page.would, 'fire');
  });

  it('counts calls only after the trigger that it names has fired, and logs one that came during that fire', async () => {
    const held = gate();
    const site = await startSite({ 'POST /act': () => held.opened.then(() => ({})) });
    const on = (path, more = {}) => ({ type: 'website', app: 'shop', path: { equals: path }, ...more });
    const check = { http: { app: 'shop', path: '/state' }, extract: 'ok', predicate: { equals: true } };
    const env = await newEnv({
      websites: { shop: { url: site.url } },
      triggers: [
        { id: 'first', when: on('/a'), actions: [{ type: 'http', app: 'shop', method: 'POST', path: '/act' }] },
        { id: 'second', when: on('/b', { after: 'first', nth: 2 }), actions: [] },
        { id: 'state', when: { type: 'state', check, after: 'second' }, actions: [] },
      ],
    });
    const write = () => env.visit('/shop/b', { method: 'POST' });
    await write();
    assert.match((await verdicts(env, { app: 'shop', path: '/b' })).second.reason, /'first', which has not fired/);
    assert.match((await env.get('/triggers/explain')).triggers[1].explanation, /No call counts yet/);
    await env.visit('/shop/a');
    await write();
    held.open();
    assert.deepEqual(await fireCounts(env), { first: 1, second: 0, state: 0 });
    assert.deepEqual(await env.kinds('second'), ['added', 'too_early']);
    await write();
    assert.deepEqual(await fireCounts(env), { first: 1, second: 0, state: 0 });
    await write();
    await write();
    assert.deepEqual(await fireCounts(env), { first: 1, second: 1, state: 1 });
    await env.post('/reset');
    await write();
    await write();
    assert.deepEqual(await fireCounts(env), { first: 0, second: 0, state: 0 });

    const { warnings } = await env.register({ id: 'lost', when: on('/c', { after: 'frist' }), actions: [] });
    assert.match(warnings[0], /did you mean 'first'/);
    assert.deepEqual(await troubles(env), ['not_anchored scenario']);
  });
});
