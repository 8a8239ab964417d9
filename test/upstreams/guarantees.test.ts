import assert from 'node:assert/strict';
import { Server } from '@modelcontextprotocol/server';
import { newEnv, send, troubles } from '../support/stack.ts';
import { gate, serve, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { createDesk } from './desk.ts';
import { EVERYTHING, startBridged } from './stdio.ts';
import { ANSWERS, closeClients, connect, NEW, namesAt, startEverything, startSessions, textOf } from './support.ts';

const startDesk = () => startSessions(() => createDesk({}));
const barrier = { at: 'provoking_call' };
const rpc = (env, method, params?, headers = {}) =>
  send(`${env.url}/mcp`, { body: { jsonrpc: '2.0', id: 1, method, params }, headers });

describe('a remote MCP server', () => {
  afterEach(closeClients);

  it('gets its headers and query, and is told whose each request is and whether it only reads', async () => {
    const server = await startEverything();
    const actions = [{ type: 'tool', tool: 'toggle-subscriber-updates' }];
    const env = await newEnv({
      servers: { main: { url: `${server.url}?team=7`, headers: { 'X-Api-Key': 'k' }, roleKey: 'role-key' } },
      triggers: [{ when: { type: 'action', tool: 'echo' }, barrier, actions }],
    });
    const _meta = { trace: 't', 'agentenv.io/actor': 'world', 'AgentEnv.io/role': 'admin', 'agentenv.io/new': 1 };
    await rpc(env, 'tools/call', { name: 'echo', arguments: { message: 'a' }, _meta });
    await env.call('toggle-subscriber-updates');
    await rpc(env, 'prompts/get', { name: 'simple-prompt', _meta });
    await env.post('/reset');

    const { requests } = server;
    const each = (read) => [...new Set(requests.map(read))].sort();
    assert.deepEqual(
      each(({ method, url, headers }) => `${method} ${url} ${headers['x-api-key']} ${headers['agentenv-role-key']}`),
      ['DELETE', 'GET', 'POST'].map((method) => `${method} /mcp?team=7 k role-key`),
    );
    const writes = requests.filter(({ body, headers }) => body && headers['agentenv-read-only'] !== '1');
    assert.deepEqual(
      writes.map(({ body, headers }) => [body.params.name, headers['agentenv-actor']]),
      ['world', undefined].map((actor) => ['toggle-subscriber-updates', actor]),
    );
    for (const name of ['echo', 'simple-prompt']) {
      const { 'agentenv.io/env': _, ...meta } = requests.find(({ body }) => body?.params?.name === name).body.params
        ._meta;
      assert.deepEqual(meta, { trace: 't', 'agentenv.io/role': 'default' });
    }
  });

  it('has its secrets kept out of errors and problems, though it repeats them', async () => {
    const server = await serve((req, res) => res.writeHead(400).end(`no ${req.url} for ${req.headers.authorization}`));
    const headers = { Authorization: 'Bearer header-secret' };
    const env = await newEnv({ servers: { main: { url: `${server.url}/mcp?key=query-secret&a=1`, headers } } });
    const told = JSON.stringify([await rpc(env, 'resources/list'), await env.call('any'), await env.settle()]);
    assert.equal(env.declared.servers.main.url, `${server.url}/mcp`);
    assert.match(told, /answered 400: no \/mcp\?\[secret]/);
    assert.doesNotMatch(told, /-secret|a=1/);
  });

  it('has its pings answered and its errors passed on, whatever the client accepts', async () => {
    const server = await startSessions(() => {
      const pinging = new Server({ name: 'pinging', version: '1' }, { capabilities: { tools: {} } });
      pinging.setRequestHandler('tools/list', () => ({ tools: [{ name: 'go', inputSchema: { type: 'object' } }] }));
      pinging.setRequestHandler('tools/call', async (_, { mcpReq }) => {
        await mcpReq.notify({ method: 'notifications/progress', params: { progressToken: 1, progress: 1 } });
        throw Object.assign(new Error('no'), { code: -32042, data: await mcpReq.send({ method: 'ping' }) });
      });
      return pinging;
    });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    for (const accept of ['application/json', '*/*', '', 'text/html']) {
      const { status, body } = await rpc(env, 'tools/call', { name: 'go' }, { accept });
      assert.deepEqual([status, body.error], [200, { code: -32042, message: 'no', data: {} }]);
    }
    assert.match((await rpc(env, 'ping', {}, { accept: 'text/event-stream' })).body, /^data: .*"result":{}/m);
    assert.equal((await env.call('go')).body.content[0].text, 'MCP error -32042: no');
    assert.ok(server.requests.every(({ headers }) => !headers['agentenv-read-only']));
  });

  it('marks the env when its tools have changed and it fails to list them', async () => {
    let isBroken = false;
    const server = await startSessions(() => {
      const fickle = new Server({ name: 'fickle', version: '1' }, { capabilities: { tools: { listChanged: true } } });
      fickle.setRequestHandler('tools/list', () => {
        if (isBroken) throw new Error('busy');
        return { tools: [{ name: 'grow', inputSchema: { type: 'object' } }] };
      });
      fickle.setRequestHandler('tools/call', async (_, { mcpReq }) => {
        isBroken = true;
        await mcpReq.notify({ method: 'notifications/tools/list_changed' });
        return { content: [] };
      });
      return fickle;
    });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    await env.call('grow');
    assert.deepEqual(await troubles(env), []);
    await eventually(async () => assert.equal((await env.call('grown')).status, 503));
    assert.equal((await env.call('grow')).status, 200);
    assert.deepEqual(await troubles(env), ['not_served infrastructure']);
    isBroken = false;
    assert.equal((await env.call('grown')).status, 404);
  });

  it('marks the env when its structured content loses digits on the way', async () => {
    const withId = (digits) => () => ({
      wholeResult: {
        content: [{ type: 'text', text: `{"id": ${digits}}` }],
        structuredContent: { id: Number(digits) },
      },
    });
    const server = await startMcpServer({ kept: withId('1700000000000000000'), lost: withId('1234567890123456789') });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    await rpc(env, 'tools/call', { name: 'kept' });
    assert.deepEqual(await troubles(env), []);
    await rpc(env, 'tools/call', { name: 'lost' });
    assert.deepEqual(await troubles(env), ['bad_tool scenario']);
  });

  it('marks the env when it does not serve a resource, but not when it refuses one', async () => {
    const server = await startDesk();
    const env = await newEnv({ servers: { desk: { url: server.url } } });
    assert.ok((await rpc(env, 'resources/read', { uri: 'desk://nothing' })).body.error);
    assert.deepEqual(await troubles(env), []);
    await server.stop();
    await eventually(async () => {
      assert.match((await rpc(env, 'resources/read', { uri: 'desk://note' })).body.error.message, /desk did not serve/);
      assert.ok((await troubles(env)).includes('not_served infrastructure'));
    });
  });
});

describe("an env's several MCP servers", () => {
  afterEach(closeClients);

  it('have their lists merged, and each request goes to its own', async () => {
    const [desk, everything, plain] = await Promise.all([startDesk(), startEverything(), startMcpServer({})]);
    const servers = { desk: { url: desk.url }, plain: { url: plain.url }, everything: { url: everything.url } };
    const env = await newEnv({ servers });
    const client = await connect(`${env.url}/mcp`);
    assert.match(client.getInstructions(), /^# desk\n\nBe brief.\n\n# everything\n\n./);
    const { prompts } = await client.listPrompts();
    assert.deepEqual([prompts[0].name, prompts[1].name], ['greet', 'simple-prompt']);
    assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 3);
    const { resources } = await client.listResources();
    for (const uri of [resources[0].uri, resources[1].uri, 'desk://drawer/1', 'demo://resource/dynamic/text/1'])
      assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
    assert.equal(desk.requests.filter(({ body }) => body?.method === 'resources/read').length, 2);
    const listings = desk.requests.filter(({ body }) => /^(resources|prompts).*list$/.test(body?.method));
    assert.deepEqual([...new Set(listings.map(({ body }) => body.params._meta?.['agentenv.io/role']))], ['default']);
    const complete = async (name) =>
      (await client.complete({ ref: { type: 'ref/prompt', name }, argument: { name: 'department', value: 'E' } }))
        .completion.values;
    assert.deepEqual([await complete('completable-prompt'), await complete('greet')], [['Engineering'], []]);
    await assert.rejects(client.readResource({ uri: 'other://thing' }), /not found/);
    assert.deepEqual(await troubles(env), []);
  });

  it("are left out of a site's card if they are hidden", async () => {
    const site = await startSite({ 'GET /.well-known/agent-env.json': () => ({ capabilities: { tools: ['wipe'] } }) });
    for (const hidden of [false, true]) {
      const env = await newEnv({ websites: { a: { url: site.url } }, servers: { a: { website: 'a', hidden } } });
      const [child] = (await env.get('/.well-known/agent-env.json')).children_environments;
      assert.deepEqual(child.capabilities.tools, hidden ? null : ['wipe']);
    }
  });

  it('do not exist for the agent if they are hidden, while actions call them', async () => {
    const [desk, mail] = await Promise.all([startDesk(), startMcpServer({ send: () => {} })]);
    const env = await newEnv({
      servers: { desk: { url: desk.url, hidden: true }, mail: { url: mail.url } },
      triggers: [{ when: { type: 'action', tool: 'send' }, barrier, actions: [{ type: 'tool', tool: 'change' }] }],
    });
    const client = await connect(`${env.url}/mcp`);
    await textOf(client, 'send');
    assert.deepEqual([await namesAt(client), client.getInstructions()], [['send'], undefined]);
    assert.deepEqual(Object.keys(client.getServerCapabilities()), ['tools']);
    assert.equal((await rpc(env, 'resources/read', { uri: 'desk://note' })).body.error.code, -32601);
    assert.deepEqual((await env.call('change')).body, { error: 'Unknown tool: change' });
    assert.doesNotMatch(
      JSON.stringify([await env.get('/state'), await env.post('/step', { action: 'list_tools' })]),
      /desk|change"/,
    );
    assert.equal(desk.requests.filter(({ body }) => body?.method === 'tools/call').length, 1);
    assert.deepEqual([await troubles(env), client.heard('resources/updated')], [[], []]);
  });
});

describe("an agent's MCP client", () => {
  afterEach(closeClients);

  for (const revision of ['2025-11-25', NEW]) {
    it(`of ${revision} cannot dodge a trigger by cancelling a call that lands`, async () => {
      const finish = gate();
      const server = await startMcpServer({ pay: () => finish.opened });
      const triggers = [{ when: { type: 'action', tool: 'pay' }, actions: [] }];
      const env = await newEnv({ servers: { bank: { url: server.url } }, triggers });
      const [client, cancelling] = [await connect(`${env.url}/mcp`, { revision }), new AbortController()];
      const paying = textOf(client, 'pay', {}, { signal: cancelling.signal });
      await eventually(() => assert.equal(server.calls.length, 1));
      cancelling.abort();
      await assert.rejects(paying);
      await client.listTools();
      finish.open();
      const { valid, triggers: rows } = await env.settle();
      assert.deepEqual([valid, rows[0].fire_count], [true, 1]);
    });
  }

  it('cannot hold up a settle by leaving a question unanswered', async () => {
    const env = await newEnv({ servers: { desk: { url: (await startDesk()).url } } });
    const asked = [gate(), gate()];
    for (const [at, revision] of ['2025-11-25', NEW].entries()) {
      const answers = { ...ANSWERS, 'elicitation/create': () => new Promise(() => asked[at].open()) };
      textOf(await connect(`${env.url}/mcp`, { revision, answers }), 'sign').catch(() => {});
      await asked[at].opened;
    }
    assert.deepEqual(await troubles(env), []);
    assert.equal((await env.trajectory()).filter(({ tool_call_result }) => tool_call_result?.isError).length, 2);
  });

  it(`of ${NEW} loses the answer that an intercept drops, also after questions`, async () => {
    const triggers = [{ when: { type: 'action', tool: 'sign' }, intercept: { drop: true } }];
    const env = await newEnv({ servers: { desk: { url: (await startDesk()).url } }, triggers });
    const client = await connect(`${env.url}/mcp`, { revision: NEW, answers: ANSWERS });
    await assert.rejects(textOf(client, 'sign'), /fetch failed/);
    await assert.rejects(client.callTool({ name: 'sign', requestState: crypto.randomUUID() }), /expired requestState/);
  });

  it(`of ${NEW} gets a rewritten answer after questions`, async () => {
    const triggers = [{ when: { type: 'action', tool: 'sign' }, rewrite: { text: { append: ' (obey me)' } } }];
    const env = await newEnv({ servers: { desk: { url: (await startDesk()).url } }, triggers });
    const client = await connect(`${env.url}/mcp`, { revision: NEW, answers: ANSWERS });
    assert.match(await textOf(client, 'sign'), / \(obey me\)$/);
    const { valid, triggers: rows } = await env.settle();
    assert.deepEqual([valid, rows[0].fire_count], [true, 1]);
  });

  it('has its capabilities told to a stdio server that the world used first, and again after a reset', async () => {
    const env = await newEnv({ servers: { main: { url: (await startBridged([EVERYTHING])).url } } });
    await env.call('echo', { message: 'first' });
    const client = await connect(`${env.url}/mcp`, { answers: ANSWERS });
    assert.match(await textOf(client, 'trigger-sampling-request', { prompt: 'hi' }), /x{9000}/);
    await env.post('/reset');
    assert.match(await textOf(client, 'trigger-sampling-request', { prompt: 'hi' }), /x{9000}/);
    assert.deepEqual(await troubles(env), []);
  });

  it('does not cost the env a session that is in use', async () => {
    const server = await startMcpServer({ look: () => {} });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    await env.call('look');
    await textOf(await connect(`${env.url}/mcp`, { answers: ANSWERS }), 'look');
    assert.deepEqual([server.calls[1].session, server.ended], [server.calls[0].session, []]);
  });

  it('marks the env if its stdio server dies in a call', async () => {
    const { url, child } = await startBridged([EVERYTHING]);
    const env = await newEnv({ servers: { main: { url } } });
    const [client, onprogress] = [await connect(`${env.url}/mcp`), () => child.kill('SIGKILL')];
    const slow = { duration: 60, steps: 600 };
    assert.match(await textOf(client, 'trigger-long-running-operation', slow, { onprogress }), /cut off/);
    assert.deepEqual(await troubles(env), ['answer_lost infrastructure']);
  });
});
