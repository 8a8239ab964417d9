import assert from 'node:assert/strict';
import fc from 'fast-check';
import { unusedPort } from '../support/ports.ts';
import { asOperator, newEnv, runGateway, send, sharedStack } from '../support/stack.ts';
import { gate, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { connect, rpc } from './openenv-client.ts';
import { added, adds, api, envWith, must, notesSite } from './support.ts';

const write = {
  prompt: 'Write a greeting.',
  params: { text: 'hello' },
  expect: [added('${params.text}'), { answer: { equals: 'done' } }],
  solution: [adds('${params.text}'), { answer: 'done' }],
};
const say = { prompt: 'Say done.', expect: [{ answer: { equals: 'done' } }] };

const names = (tools) => tools.map(({ name }) => name);
const episodeOf = (id) => must('GET', `/api/episodes/${id}`);
const noRollouts = (env) =>
  eventually(async () => assert.equal((await must('GET', `/api/envs?parent=${env.id}`)).total, 0));

describe('OpenEnv', () => {
  it('plays an episode with triggers and barriers, and gives its reward once', async () => {
    const when = { type: 'action', tool: 'peek' };
    const triggers = [{ id: 'news', when, barrier: { at: 'provoking_call' }, actions: [adds('news')] }];
    const env = await envWith({ triggers, tasks: { write } });
    const client = await connect(env.declared.openenv_url);
    const before = await client.tools();
    assert.deepEqual(names(before), ['add', 'peek', 'list_website_urls', 'end_turn']);
    const { observation, metadata } = await client.ask('reset', { labels: { model: 'm' }, episode_id: 'mine' });
    assert.deepEqual([observation.prompt, metadata.prompt], [write.prompt, write.prompt]);
    assert.deepEqual(await client.tools(), before);

    await client.call('peek');
    const { observation: wrote, ...rest } = await client.call('add', { text: 'hello' });
    assert.deepEqual([JSON.parse(wrote.result).id, wrote.error, rest], [2, null, { reward: null, done: false }]);
    const [last, again] = [await client.end(), await client.end()];
    assert.deepEqual(last.observation.result, { outcome: 'pass', reward: 1, episode_id: metadata.episode_id });
    assert.deepEqual([last.reward, last.done, again.reward, again.done], [1, true, null, true]);
    assert.deepEqual(await client.ask('state'), {
      episode_id: metadata.episode_id,
      step_count: 3,
      task: 'write',
      done: true,
    });
    assert.deepEqual((await episodeOf(metadata.episode_id)).labels, { model: 'm', episode_id: 'mine' });
    assert.match(await must('GET', `/api/episodes/${metadata.episode_id}/trajectory`), /"peek".*"add"/s);

    await client.start();
    assert.equal((await client.end()).reward, 0);
    await noRollouts(env);
  });

  it('lists tasks, and starts the one that a reset names', async () => {
    const env = await newEnv({ tasks: { say, many: { ...say, variants: [{}, {}] } } });
    const url = env.declared.openenv_url;
    const post = async (path, body) =>
      (await send(`${url}/${env.id}/${path}`, { body: { split: 'train', ...body } })).body;
    const { tasks } = await post('tasks', {});
    assert.deepEqual(
      tasks,
      ['say', 'many/0', 'many/1'].map((task, index) => ({ task, split: 'train', index })),
    );
    assert.deepEqual(await post('num_tasks', {}), { num_tasks: 3 });
    assert.deepEqual(await post('task', { index: 1 }), { task: tasks[1] });
    assert.deepEqual(await post('task_range', { start: 1, stop: null }), { tasks: tasks.slice(1) });
    assert.match((await post('tasks', { split: 'test' })).error, /no split 'test'/);

    const client = await connect(url);
    for (const [data, task] of [
      [tasks[2], 'many/1'],
      [{ index: 0, seed: null }, 'say'],
      [{ seed: 2 ** 60 }, 'many/0'],
    ])
      assert.equal((await client.ask('reset', data)).metadata.task, task);
    for (const data of [
      { index: 3 },
      { task: 'other' },
      { triggers: [] },
      { role: 'admin' },
      { labels: { 'a=': 'b' } },
    ])
      assert.equal((await client.ask('reset', data)).code, 'VALIDATION_ERROR');
    assert.equal((await client.end()).code, 'SESSION_ERROR');
    assert.equal((await client.ask('other')).code, 'UNKNOWN_TYPE');
    client.socket.send('{');
    assert.equal((await client.next()).code, 'INVALID_JSON');
    await noRollouts(env);
  });

  it('offers the sites as a tool if there is no server', async () => {
    const plain = await startSite({
      'POST /login': (_, res) => res.writeHead(303, { 'set-cookie': 'user=ada; Path=/', location: '/home' }).end(),
    });
    const when = (path) => ({ type: 'website', app: 'plain', path: { equals: path } });
    const env = await newEnv({
      websites: { notes: await notesSite(), plain: { url: plain.url, allowShared: true } },
      triggers: [
        { id: 'busy', when: when('/busy'), intercept: { status: 503 } },
        { id: 'cut', when: when('/cut'), intercept: { drop: true } },
      ],
      tasks: { write },
    });
    const client = await connect(env.declared.openenv_url);
    const id = await client.start();
    assert.match((await client.tools()).find(({ name }) => name === 'http_request').description, /POST \/ \(add\)/);
    const { result } = await client.visit('plain', '/login', {
      method: 'POST',
      form: { tag: ['a', 'b c'], gift: true, note: null },
    });
    assert.deepEqual([result.status, result.location], [303, '/home']);
    await client.visit('plain', `/envs/${id}/website/plain/home?q=é \${x}`);
    assert.equal(String(plain.at('/login')[0].bytes), 'tag=a&tag=b+c&gift=true');
    assert.deepEqual([plain.at('/home')[0].headers.cookie, plain.at('/home')[0].query], ['user=ada', { q: 'é ${x}' }]);
    assert.equal((await client.visit('plain', '/busy')).result.status, 503);
    assert.equal((await client.visit('plain', '/cut')).error.error_type, 'transport_error');
    await client.visit('notes', '/', { method: 'POST', body: { text: 'hello' } });
    assert.equal((await client.end()).reward, 1);
  });

  it('gives an agent that cheats nothing, and no way to void its failure', async () => {
    const [vault, world] = [await startSite(), await startMcpServer({ grant: () => 'granted' })];
    const env = await newEnv({
      websites: { notes: await notesSite(), vault: { url: vault.url, hidden: true, allowShared: true } },
      servers: { world: { url: world.url, hidden: true, allowShared: true } },
      permissions: [{ action: 'disable', role: 'default', tools: ['list_website_urls'] }],
      tasks: { write },
    });
    const url = env.declared.openenv_url;
    const client = await connect(url);
    const before = await client.tools();
    assert.deepEqual(names(before), ['http_request', 'end_turn']);
    const seen = [before, await client.ask('reset'), await client.tools()];
    assert.doesNotMatch(JSON.stringify(seen), /vault|grant|hello/);

    for (const [name, args, type] of [
      ['grant', {}, 'tool_not_found'],
      ['list_website_urls', {}, 'tool_not_found'],
      [7, {}, 'tool_not_found'],
      ['', {}, 'invalid_args'],
      ['grant', [], 'invalid_args'],
      ['end_turn', { response: {} }, 'invalid_args'],
      ['http_request', { site: 'vault', path: '/' }, 'invalid_args'],
      ['http_request', { site: 'notes', path: '/', headers: { Host: `notes--${env.id}.localhost` } }, 'invalid_args'],
      ['http_request', { site: 'notes', path: '/', headers: { a: 'b\r\nc: d' } }, 'invalid_args'],
    ] as const)
      assert.equal((await client.call(name, args)).observation.error.error_type, type, JSON.stringify([name, args]));
    for (const path of ['/go', '/agentenv', '/../vault/', '/../../triggers/state', '/\ud800\0'])
      assert.equal((await client.visit('notes', path)).result.status, 404, path);
    assert.equal((await client.visit('notes', '/', { headers: { 'AgentEnv-Role': 'admin' } })).result.status, 403);
    await client.visit('notes', `/${'a'.repeat(500_000)}`);
    const last = await client.call('end_turn', { response: '\0\ud800' });
    assert.equal(last.reward, 0, JSON.stringify(last));
    assert.doesNotMatch(JSON.stringify(last), /hello/);
    assert.deepEqual([vault.requests.filter(({ path }) => path !== '/go'), world.calls], [[], []]);

    const other = await newEnv({ tasks: { say } });
    const rollout = await other.rollout();
    assert.equal((await must('GET', `/api/envs/${rollout.id}`)).openenv_url, undefined);
    for (const wrong of [`${url}x/health`, `${url.replace(env.id, other.id)}/health`, `${url}/triggers/state`])
      assert.equal((await send(wrong)).status, 404);
    await assert.rejects(connect(`${url}x`), /404/);
    const asKey = { headers: { authorization: `Bearer ${url.split('/').at(-1)}` } };
    assert.equal((await send(`${env.url}/triggers/state`, asKey)).status, 401);
    const { session_id } = (await rpc(url, 'openenv/session/create')).result;
    assert.equal(
      (await rpc(other.declared.openenv_url, 'tools/list', { session_id })).error.data.code,
      'SESSION_ERROR',
    );
  });

  it('keeps an episode valid whatever requests its agent makes up', async () => {
    const env = await envWith({ servers: {}, tasks: { say } });
    const client = await connect(env.declared.openenv_url);
    await client.start();
    const text = fc.oneof(fc.string(), fc.string({ unit: 'binary' }));
    const request = fc.record(
      {
        site: fc.constant('notes'),
        path: text.map((rest) => `/${rest}`),
        method: fc.constantFrom('GET', 'HEAD', 'POST', 'DELETE'),
        body: fc.jsonValue(),
        form: fc.dictionary(text, fc.jsonValue()),
        headers: fc.dictionary(fc.constantFrom('Cookie', 'Content-Type', 'Content-Encoding', 'Referer'), fc.string()),
      },
      { requiredKeys: ['site', 'path'] },
    );
    for (const args of fc.sample(request, { seed: 14, numRuns: 100 }))
      assert.equal((await client.call('http_request', args)).done, false, JSON.stringify(args));
    assert.notEqual((await client.end()).reward ?? null, null);
  });

  it('ends an invalid episode with an error, and never with a reward', async () => {
    const site = await startSite({ 'POST /lost': (_, res) => res.destroy() });
    const lose = { type: 'http', app: 'shop', method: 'POST', path: '/lost' };
    const triggers = [{ id: 'lose', when: { type: 'website', app: 'shop', method: 'GET' }, actions: [lose] }];
    const websites = { shop: { url: site.url, allowShared: true } };
    const env = await newEnv({ websites, tasks: { say, broken: { ...say, triggers } } });
    const client = await connect(env.declared.openenv_url);
    const broken = await client.start({ task: 'broken' });
    await client.visit('shop', '/');
    for (const answer of [await client.end(), await client.end()]) assert.match(answer.message, /is invalid/);
    assert.equal((await episodeOf(broken)).outcome, 'invalid');

    await api('DELETE', `/api/envs/${await client.start({ task: 'say' })}`);
    for (const answer of [await client.call('other'), await client.end()]) assert.match(answer.message, /unknown env/);

    await client.start({ task: 'say' });
    await site.stop();
    // The agent does not have to end its turn for the trainer to hear of it.
    await eventually(async () =>
      assert.match(
        (await client.call('http_request', { site: 'shop', path: '/' })).message,
        /is invalid \(.*(not_served|answer_lost)/,
      ),
    );
    await noRollouts(env);
  });

  it('serves JSON-RPC, with errors in place of a reward or a list when a server is down', async () => {
    const server = await startMcpServer({ ping: () => 'pong' });
    const env = await newEnv({ servers: { main: { url: server.url, allowShared: true } }, tasks: { say } });
    const url = env.declared.openenv_url;
    const { session_id } = (await rpc(url, 'openenv/session/create')).result;
    const client = await connect(url, `?session_id=${session_id}`);
    await client.start();
    assert.equal((await rpc(url, 'tools/call', { session_id, name: 'ping' })).result.data, 'pong');
    assert.deepEqual(names((await client.ask('mcp', { id: 1, method: 'tools/list' })).result.tools), [
      'ping',
      'end_turn',
    ]);
    await server.stop();
    await client.call('ping');
    assert.match((await rpc(url, 'tools/call', { session_id, name: 'end_turn' })).error.message, /is invalid/);
    const down = await newEnv({ servers: { main: { url: `http://127.0.0.1:${await unusedPort()}/mcp` } } });
    assert.match((await rpc(down.declared.openenv_url, 'tools/list')).error.message, /main/);
  });

  it('frees the rollout of a session that resets, closes or drops, and keeps it ungraded', async () => {
    const [began, slow] = [gate(), gate()];
    const site = await notesSite(async () => {
      began.open();
      await slow.opened;
    });
    const env = await envWith({ tasks: { write } }, site);
    const url = env.declared.openenv_url;
    const [closes, drops, hurries] = [await connect(url), await connect(url), await connect(url)];
    const ids = [await closes.start(), await closes.start(), await drops.start()];
    void closes.ask('close');
    void drops.call('add', { text: 'hello' });
    await began.opened;
    drops.socket.terminate();
    slow.open();
    void hurries.start();
    hurries.socket.close();
    await eventually(async () => assert.equal((await must('GET', `/api/episodes?env=${env.id}`)).episodes.length, 4));
    await noRollouts(env);
    for (const { ended_by, reward } of await Promise.all(ids.map(episodeOf)))
      assert.deepEqual([ended_by, reward], ['expiry', null]);
  });

  it('bounds sessions, frames and idleness, and frees its rollouts when the gateway stops', async () => {
    const { addresses } = await sharedStack();
    const env = await newEnv({ tasks: { say } });
    async function limitedTo(openEnvLimits) {
      const gateway = await runGateway(addresses, { openEnvLimits });
      return { ...gateway, at: (await asOperator(`${gateway.url}/api/envs/${env.id}`, 'GET')).body.openenv_url };
    }
    const small = await limitedTo({ sessions: 2, waiting: 3 });
    const [large, floods] = [await connect(small.at), await connect(small.at)];
    assert.equal((await (await connect(small.at)).ask('reset')).code, 'CAPACITY_REACHED');
    await large.start();
    const text = 'a'.repeat(1024 * 1024 + 1);
    large.socket.send(text);
    for (let count = 0; count < 20; count++) void floods.ask('reset');
    assert.deepEqual(await Promise.all([large.closed, floods.closed]), [1009, 1008]);
    assert.equal((await send(`${small.at}/mcp`, { body: text })).status, 413);
    const { session_id } = await eventually(
      async () => (await rpc(small.at, 'openenv/session/create')).result ?? assert.fail(),
    );
    const id = await (await connect(small.at, `?session_id=${session_id}`)).start();
    await small.stop();
    assert.equal((await episodeOf(id)).ended_by, 'expiry');
    await noRollouts(env);

    const brief = await limitedTo({ sessions: 1, connectMs: 50, idleMs: 50 });
    assert.equal(await (await connect(brief.at)).closed, 1000);
    for (const _ of [1, 2])
      await eventually(async () => assert.ok((await rpc(brief.at, 'openenv/session/create')).result));
    await brief.stop();
  });
});
