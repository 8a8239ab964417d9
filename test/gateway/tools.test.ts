import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { newEnv, send } from '../support/stack.ts';
import { startMcpServer } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const clients = [];

async function connect(env, headers = {}) {
  const client = new Client({ name: 'agent', version: '1' });
  await client.connect(new StreamableHTTPClientTransport(new URL(`${env.url}/mcp`), { requestInit: { headers } }));
  clients.push(client);
  return client;
}

const namesIn = ({ tools }) => tools.map(({ name }) => name);

async function twoServers(document = {}) {
  const [mail, files] = await Promise.all([
    startMcpServer({ send: ({ to }) => ({ sent: to }), fail: () => Promise.reject(new Error('no')) }),
    startMcpServer({
      read: { run: () => 'text', annotations: { readOnlyHint: true } },
      secret: { run: () => {}, _meta: { 'agentenv.io/hiddenByDefault': true } },
    }),
  ]);
  return {
    mail,
    files,
    env: await newEnv({ servers: { mail: { url: mail.url }, files: { url: files.url } }, ...document }),
  };
}

describe("an env's tools", () => {
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));

  it('are merged for the official MCP client, whose role and session reach the servers', async () => {
    const { mail, env } = await twoServers();
    const headers = await env.as('clerk');
    const client = await connect(env, headers);
    // The session keeps the role that it began with.
    headers['agentenv-role'] = 'default';
    assert.deepEqual(namesIn(await client.listTools()), ['send', 'fail', 'read']);
    assert.deepEqual((await client.callTool({ name: 'send', arguments: { to: 'a' } })).content, [
      { type: 'text', text: '{"sent":"a"}' },
    ]);
    await (await connect(env)).callTool({ name: 'send', _meta: { 'agentenv.io/role': 'forged' } });
    assert.deepEqual(
      mail.calls.map(({ meta }) => meta['agentenv.io/role']),
      ['clerk', 'default'],
    );
    assert.equal(new Set(mail.calls.map(({ meta }) => meta['agentenv.io/session'])).size, 2);

    const [call, result] = await env.trajectory();
    assert.deepEqual([call.tool_call, call.role], [{ function_name: 'send', arguments: { to: 'a' } }, 'clerk']);
    assert.deepEqual([result.event_type, result.tool_call_event_id], ['tool_call_result', call.event_id]);
    const forged = await send(`${env.url}/mcp`, { body: {}, headers: { 'mcp-session-id': 'a.YWRtaW4.b' } });
    assert.equal(forged.status, 404);
  });

  it('follow the rules for each role, and listening clients hear of a change', async () => {
    const { mail, env } = await twoServers({ roles: { clerk: { open: true } } });
    const client = await connect(env);
    let changes = 0;
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => void changes++);
    assert.deepEqual(await env.post('/tools/disable', { role: 'default', tools: '*' }), {
      role: 'default',
      disabled: ['*'],
      allowed: [],
    });
    await eventually(async () => {
      await env.post('/tools/disable', { role: 'default', tools: ['secret'] });
      await env.post('/tools/enable', { role: 'default', tools: ['read', 'secret'] });
      assert.ok(changes > 0);
    });
    assert.deepEqual(namesIn(await client.listTools()), ['read', 'secret']);
    assert.deepEqual(await client.callTool({ name: 'send' }), {
      isError: true,
      content: [{ type: 'text', text: "Tool 'send' is disabled for role 'default'" }],
    });
    const refused = await env.call('send');
    assert.deepEqual(
      [refused.status, refused.body, mail.calls],
      [403, { error: "Tool 'send' is disabled for role 'default'" }, []],
    );
    assert.equal((await env.call('send', {}, { 'agentenv-role': 'clerk' })).status, 200);
    assert.equal((await env.call('secret', {}, { 'agentenv-role': 'clerk' })).status, 403);
    assert.deepEqual((await env.get('/state')).roles, { default: { disabled: ['*'], allowed: ['read', 'secret'] } });
  });

  it('answer /step with the status that says what went wrong', async () => {
    const { mail, env } = await twoServers();
    assert.deepEqual((await env.call('read')).body, {
      content: [{ type: 'text', text: 'text' }],
      isError: false,
      changelog_id: null,
    });
    const step = async (body) => (await send(`${env.url}/step`, { body })).status;
    const deep = `{"action":"call_tool","tool_name":"read","arguments":{"a":${'['.repeat(15_000)}${']'.repeat(15_000)}}}`;
    for (const body of [
      '{',
      { action: 'dance' },
      { action: 'call_tool' },
      { action: 'call_tool', tool_name: 'read', arguments: [] },
      deep,
    ])
      assert.equal(await step(body), 400);
    assert.equal((await env.call('nothing')).status, 404);
    await mail.stop();
    assert.equal((await env.call('send')).status, 500);
    assert.equal((await env.trajectory()).at(-1).event_type, 'tool_call_failed');
    const waiting = await newEnv({ servers: { late: { url: `${mail.url}/late` } } });
    assert.equal((await waiting.call('send')).status, 503);
  });

  it('are reached again after their server restarts', async () => {
    const { mail, env } = await twoServers();
    await env.call('send');
    await mail.stop();
    const restarted = await startMcpServer({ send: () => 'again', added: () => 'new' }, mail.port);
    // A call written to a connection that is just closing cannot safely be sent again.
    await sleep(20);
    assert.equal((await env.call('send')).body.content[0].text, 'again');
    assert.equal((await env.call('added')).body.content[0].text, 'new');
    assert.equal(restarted.calls.length, 2);
  });

  it('provoke action triggers by args and result, unless they fail', async () => {
    const on = (id, tool, where?) => ({ id, when: { type: 'action', tool, where, repeat: true }, actions: [] });
    const { env } = await twoServers({
      triggers: [
        on('args', 'send', { to: { in: ['a', 'b'] } }),
        on('result', 'send', { 'result.sent': { not: { equals: 'a' } } }),
        on('failing', 'fail'),
      ],
    });
    for (const to of ['a', 'b', 'c', 'd']) await env.call('send', { to });
    await env.call('fail');
    assert.deepEqual(
      (await env.settle()).triggers.map(({ fire_count }) => fire_count),
      [2, 3, 0],
    );
  });

  it('re-check state triggers unless they are read-only', async () => {
    const { files, env } = await twoServers({
      triggers: [
        { id: 's', when: { type: 'state', check: { tool: 'secret', predicate: { equals: 'done' } } }, actions: [] },
      ],
    });
    await env.call('read');
    assert.deepEqual([(await env.settle()).triggers[0].status, files.argsOf('secret')], ['armed', []]);
    await env.call('send');
    assert.equal((await env.settle()).triggers[0].status, 'fired');
  });

  it('are taken away by a permission action before its barrier releases', async () => {
    const disable = { type: 'permission', action: 'disable', role: 'default', tools: ['send'] };
    const { env } = await twoServers({
      triggers: [{ when: { type: 'action', tool: 'send' }, barrier: { at: 'provoking_call' }, actions: [disable] }],
    });
    assert.deepEqual([(await env.call('send')).status, (await env.call('send')).status], [200, 403]);
  });

  it('can be intercepted with an error, or lose their answer', async () => {
    const nth = (n, intercept) => ({ when: { type: 'action', tool: 'send', nth: n }, intercept });
    const { mail, env } = await twoServers({ triggers: [nth(1, { error: 'quota exceeded' }), nth(2, { drop: true })] });
    const client = await connect(env);
    const call = (to) => client.callTool({ name: 'send', arguments: { to } });
    assert.deepEqual(await call('a'), { isError: true, content: [{ type: 'text', text: 'quota exceeded' }] });
    await assert.rejects(call('b'), /fetch failed/);
    assert.ok(!(await call('c')).isError);
    assert.deepEqual(mail.argsOf('send'), [{ to: 'b' }, { to: 'c' }]);
  });
});
