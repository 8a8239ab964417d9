import assert from 'node:assert/strict';
import { newEnv } from '../support/stack.ts';
import { gate, startExecutor, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const onGo = (actions, more = {}) => ({
  id: 't',
  when: { type: 'action', tool: 'go', ...more },
  barrier: { at: 'provoking_call' },
  actions,
});
const post = (path, more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...more });
const tool = (name, args?, more = {}) => ({ type: 'tool', tool: name, args, ...more });
const landed = { http: { app: 'shop', path: '/landed' }, extract: 'landed', predicate: { equals: true } };

async function world({ routes = {}, tools = {}, ...document }: any) {
  const [site, server] = await Promise.all([startSite(routes), startMcpServer({ go: (args) => args, ...tools })]);
  const env = await newEnv({
    websites: { shop: { url: site.url } },
    servers: { main: { url: server.url } },
    ...document,
  });
  const problems = async () => (await env.settle()).problems.map(({ kind }) => kind);
  return { site, server, env, problems };
}

describe('actions', () => {
  it('run in order with their templates filled in, each under a key of its own', async () => {
    const { server, env } = await world({
      tools: { note: () => {} },
      triggers: [
        onGo(
          [
            tool('note', { id: '${args.id}', text: 'got ${result.list}', gone: '${args.gone?}' }, { as: 'clerk' }),
            tool('note', {}),
          ],
          { repeat: true },
        ),
      ],
    });
    for (const id of [7, 8]) await env.call('go', { id, list: [1, 'é'] });
    const notes = server.calls.filter(({ name }) => name === 'note');
    assert.deepEqual(
      notes.map(({ args }) => args),
      [{ id: 7, text: 'got [1, "\\u00e9"]' }, {}, { id: 8, text: 'got [1, "\\u00e9"]' }, {}],
    );
    assert.deepEqual(
      notes.map(({ meta }) => meta['agentenv.io/role']),
      ['clerk', undefined, 'clerk', undefined],
    );
    assert.equal(new Set(notes.map(({ meta }) => meta['agentenv.io/idempotencyKey'])).size, 4);
    const { detail } = (await env.events()).find(({ kind }) => kind === 'action_ok');
    assert.deepEqual(detail, {
      tool: 'note',
      args: { id: 7, text: { redacted: { type: 'str', len: 17 } } },
      as: 'clerk',
    });
  });

  it('keep a templated value to one path segment or one query value', async () => {
    const { site, env } = await world({
      triggers: [onGo([post('/items/${args.v}/x', { query: { q: '${args.v}' } })], { repeat: true })],
    });
    for (const v of ['a/../b?c=d&e#f %', '..']) await env.call('go', { v });
    assert.deepEqual(
      site.requests.map(({ path, query }) => [path, query]),
      [['/items/a%2F..%2Fb%3Fc%3Dd%26e%23f%20%25/x', { q: 'a/../b?c=d&e#f %' }]],
    );
    assert.equal((await env.trigger('t')).failure_count, 1);
  });

  it('resume a one-shot at the action that failed', async () => {
    let refusals = 1;
    const { site, env, problems } = await world({
      routes: { 'POST /mail': (_, res) => res.writeHead(refusals-- > 0 ? 409 : 200).end() },
      triggers: [onGo([post('/refund'), post('/mail'), post('/log')])],
    });
    await env.call('go');
    assert.equal((await env.trigger('t')).status, 'armed');
    await env.call('go');
    assert.deepEqual(
      site.requests.map(({ path }) => path),
      ['/refund', '/mail', '/mail', '/log'],
    );
    assert.deepEqual(await env.kinds(), [
      'added',
      'detected',
      'action_ok',
      'action_failed',
      'failed',
      'detected',
      'action_ok',
      'action_ok',
      'fired',
    ]);
    assert.deepEqual(await problems(), ['action_failed']);
  });

  it('do not send again what landed after its verify had failed', async () => {
    let hasLanded = false;
    const { site, env } = await world({
      routes: { 'GET /landed': () => ({ landed: hasLanded }) },
      triggers: [onGo([post('/refund', { verify: landed })])],
    });
    await env.call('go');
    hasLanded = true;
    await env.call('go');
    assert.deepEqual(await env.kinds(), [
      'added',
      'detected',
      'verify_failed',
      'failed',
      'detected',
      'verify_ok',
      'action_ok',
      'fired',
    ]);
    assert.equal(site.at('/refund').length, 1);
  });

  it("take a server's JSON-RPC error as a refusal, whatever its code", async () => {
    const refuse = ({ code }) => Promise.reject(Object.assign(new Error('no'), { code }));
    const { env, problems } = await world({
      tools: { refuse },
      triggers: [onGo([tool('refuse', { code: '${args.code}' })])],
    });
    for (const code of [-32000, -32001, -32602]) await env.call('go', { code });
    assert.deepEqual([await problems(), (await env.trigger('t')).failure_count], [['action_failed'], 3]);
  });

  it('fail on a missing value without calling anything', async () => {
    const { site, env } = await world({ triggers: [onGo([post('/x', { body: '${args.x}' })])] });
    await env.call('go');
    assert.match(
      (await env.events()).find(({ kind }) => kind === 'action_failed').detail,
      /unresolved placeholder \$\{args.x\}/,
    );
    assert.deepEqual(site.requests, []);
  });

  it('verify through a pipeline that binds values', async () => {
    const steps = [
      {
        tool: 'list',
        extract: { path: 'users', match: { name: { equals: '${not a template}' } }, take: 'id' },
        bind: 'user',
      },
      { tool: 'inbox', args: { user: '${user}' }, predicate: { regex: 'refund' } },
    ];
    const { server, env } = await world({
      tools: {
        list: () => ({
          users: [
            { name: 'a', id: 1 },
            { name: '${not a template}', id: 42 },
          ],
        }),
        inbox: () => 'your refund',
      },
      triggers: [onGo([post('/refund', { verify: { steps } })])],
    });
    await env.call('go');
    assert.deepEqual([server.argsOf('inbox'), (await env.trigger('t')).status], [[{ user: '42' }], 'fired']);
  });

  it('queue notifications, which are handed out once', async () => {
    const { env } = await world({
      triggers: [onGo([{ type: 'notify', channel: 'chat', text: 'order ${args.id} shipped' }])],
    });
    await env.call('go', { id: 7 });
    const { items } = await env.post('/notifications/take', { take_id: 'first' });
    assert.deepEqual(
      items.map(({ channel, source_id, parts }) => [channel, source_id, parts]),
      [['chat', 't', [{ kind: 'text', text: 'order 7 shipped' }]]],
    );
    assert.deepEqual((await env.post('/notifications/take', { take_id: 'first' })).items, items);
    assert.deepEqual((await env.post('/notifications/take')).items, []);
  });
});

describe('an action that is cut off', () => {
  /** The site cuts the first call off, after acting on it if `lands`. */
  async function cutOff(lands, options) {
    const effects = { count: 0 };
    let calls = 0;
    const made = await world({
      routes: {
        'POST /refund': (_, res) => {
          if (lands || calls > 0) effects.count++;
          return calls++ > 0 ? {} : void res.destroy();
        },
        'GET /landed': () => ({ landed: effects.count > 0 }),
      },
      triggers: [onGo([post('/refund', options)])],
    });
    await made.env.call('go');
    await made.env.call('go');
    return { ...made, effects, status: (await made.env.trigger('t')).status, sent: made.site.at('/refund') };
  }

  it('is settled by a verify that shows it landed', async () => {
    const { sent, status, problems } = await cutOff(true, { verify: landed });
    assert.deepEqual([sent.length, status, await problems()], [1, 'fired', []]);
  });

  it('is sent again when its verify shows that it did not land', async () => {
    const { sent, status, effects } = await cutOff(false, { verify: landed });
    assert.deepEqual([sent.length, status, effects.count], [2, 'fired', 1]);
  });

  it('is sent again under the same key when it is declared idempotent', async () => {
    const { sent, status } = await cutOff(true, { idempotent: true });
    assert.deepEqual([sent.length, status], [2, 'fired']);
    assert.ok(sent[0].headers['idempotency-key']);
    assert.equal(sent[1].headers['idempotency-key'], sent[0].headers['idempotency-key']);
  });

  it('otherwise fails as "outcome unknown", and its one-shot stays failed', async () => {
    const { env, sent, status, problems } = await cutOff(true, {});
    assert.deepEqual([sent.length, status, await problems()], [1, 'failed', ['outcome_unknown']]);
    assert.match((await env.events()).find(({ kind }) => kind === 'action_failed').detail, /^outcome unknown/);
  });
});

describe('nl actions', () => {
  const instruct = (more = {}) => ({ type: 'nl', instruction: 'Reply to the agent.', ...more });
  const executorAt = ({ url }, role = 'persona', more = {}) => ({ a2a_url: url, role, ...more });

  it('instruct an executor, and credit its tool calls to the fire', async () => {
    const executor = await startExecutor(async () => env.call('reply', {}, await env.as('persona')));
    const { server, env } = await world({
      tools: { reply: () => {} },
      executor: executorAt(executor),
      triggers: [onGo([instruct()])],
    });
    await env.call('go');
    const [{ path, role, contextId, parts }] = executor.messages;
    assert.deepEqual([path, role, parts[0]], ['/a2a', 'user', { kind: 'text', text: 'Reply to the agent.' }]);
    assert.ok(contextId.startsWith(`trigger-t.${env.id}`));
    const line = (await env.trajectory()).find(({ role }) => role === 'persona');
    assert.deepEqual([line.caused_by, line.actor], [[{ trigger_id: 't', action_index: 0, fire: 1 }], 'world']);
    assert.equal(server.calls.at(-1).meta['agentenv.io/actor'], 'world');
    assert.equal((await env.trigger('t')).status, 'fired');
  });

  it('are sent once more, with a note, after a failed verify', async () => {
    const executor = await startExecutor();
    const { env } = await world({
      routes: { 'GET /landed': () => ({ landed: executor.messages.length > 1 }) },
      executor: executorAt(executor),
      triggers: [onGo([instruct({ verify: landed })])],
    });
    await env.call('go');
    assert.deepEqual(await env.kinds(), ['added', 'detected', 'verify_failed', 'verify_ok', 'action_ok', 'fired']);
    assert.match(executor.messages[1].parts[0].text, /^Reply to the agent\.\n\n.+/);
  });

  it('fail when the task fails or times out, and cancel a task that timed out', async () => {
    const outcomes = ['rejected', gate().opened];
    const executor = await startExecutor(() => outcomes.shift());
    const { env } = await world({
      executor: executorAt(executor, 'persona', { timeout_seconds: 3 }),
      triggers: [onGo([instruct()])],
    });
    await env.call('go');
    await env.call('go');
    const causes = (await env.events()).filter(({ kind }) => kind === 'action_failed').map(({ detail }) => detail);
    assert.deepEqual(causes, ["the executor's task ended rejected", "the executor's task timed out after 3 s"]);
    assert.deepEqual(executor.cancelled, ['task-2']);
  });

  it('overlap only with concurrent_fires', async () => {
    const finished = gate();
    const executor = await startExecutor(() => finished.opened);
    const { env } = await world({
      executor: executorAt(executor),
      triggers: [{ ...onGo([instruct()], { repeat: true }), barrier: null }],
    });
    for (let n = 0; n < 3; n++) await env.call('go');
    await env.reaches('t', { status: 'queued', running: 1, pending: 2 });
    assert.deepEqual(await env.post('/triggers/config', { concurrent_fires: true }), {
      ok: true,
      concurrent_fires: true,
    });
    await eventually(() => assert.equal(executor.messages.length, 3));
    finished.open();
    assert.equal((await env.settle()).triggers[0].fire_count, 3);
  });

  it('stop a chain of executors that provoke each other, and say so', async () => {
    const speak = (role) => startExecutor(async () => env.call('go', {}, await env.as(role)));
    const [a, b] = await Promise.all([speak('a'), speak('b')]);
    const hears = (executor, roles) => ({
      id: executor,
      when: { type: 'action', tool: 'go', repeat: true, roles },
      actions: [instruct({ executor })],
    });
    const { env } = await world({
      executors: { a: executorAt(a, 'a'), b: executorAt(b, 'b') },
      triggers: [hears('a', ['default', 'b']), hears('b', ['a'])],
    });
    await env.call('go');
    await env.settle();
    assert.equal(a.messages.length + b.messages.length, 11);
    assert.deepEqual(
      (await env.events()).filter(({ kind }) => kind === 'chain_stopped').map(({ limit }) => limit),
      [10],
    );
  });
});
