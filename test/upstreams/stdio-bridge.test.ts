import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { CreateMessageRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import fc from 'fast-check';
import { bridgeStdio } from '../../upstreams/stdio-bridge.ts';
import { send } from '../support/stack.ts';
import { serve } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { EVERYTHING, startBridged } from './stdio.ts';

const clients = [];

async function connect(url, capabilities = {}) {
  const client = new Client({ name: 'agent', version: '1' }, { capabilities });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  clients.push(client);
  return client;
}

const namesAt = async (client) => (await client.listTools()).tools.map(({ name }) => name);
const slowCall = (client, steps, options, duration = 0.2) =>
  client.callTool({ name: 'trigger-long-running-operation', arguments: { duration, steps } }, undefined, options);

/** A bridge to a process that the test plays itself. */
async function startPlayed() {
  const [toServer, fromServer, heard] = [new PassThrough(), new PassThrough(), []];
  toServer.on('data', (line) => heard.push(JSON.parse(line)));
  const { url } = await serve(bridgeStdio(toServer, fromServer).listener);
  const say = (message) => fromServer.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  async function call(name, _meta = {}) {
    const answer = send(url, { body: { jsonrpc: '2.0', id: name, method: 'tools/call', params: { name, _meta } } });
    const find = () => heard.find(({ params }) => params?.name === name);
    await eventually(() => assert.ok(find()));
    return { ...find(), answer };
  }
  return { heard, say, call };
}

describe('the stdio bridge', () => {
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));

  it('keeps apart the answers and progress of clients that use the same ids, despite stray output', async () => {
    const noise = `console.log('starting'); console.log('{"a":1}'); process.stdout.write('wait...')`;
    const { url } = await startBridged(['--import', `data:text/javascript,${noise}`, EVERYTHING]);
    const run = async (steps) => {
      const totals = [];
      const { content } = await slowCall(await connect(url), steps, { onprogress: ({ total }) => totals.push(total) });
      assert.match(content[0].text, new RegExp(`Steps: ${steps}`));
      assert.deepEqual([...new Set(totals)], [steps]);
    };
    await Promise.all([2, 3, 4].map(run));
  });

  it("tells the process of a later client's capabilities, but not of roots, and carries its questions", async () => {
    const { url } = await startBridged([EVERYTHING]);
    assert.ok(!(await namesAt(await connect(url))).includes('trigger-sampling-request'));
    const client = await connect(url, { sampling: {}, roots: {} });
    const content = { type: 'text', text: 'a sample' };
    client.setRequestHandler(CreateMessageRequestSchema, () => ({ model: 'm', role: 'assistant', content }));
    const sampled = await client.callTool({ name: 'trigger-sampling-request', arguments: { prompt: 'hi' } });
    assert.match(sampled.content[0].text, /a sample/);
    assert.ok(!(await namesAt(client)).includes('get-roots-list'));
  });

  it('gives no roots to a process that asks for them anyway, in any revision', async () => {
    const { heard, say, call } = await startPlayed();
    const key = 'io.modelcontextprotocol/clientCapabilities';
    const { id, params, answer } = await call('look', { [key]: { roots: {}, sampling: {} } });
    assert.deepEqual(params._meta[key], { sampling: {} });
    say({ id: 'question', method: 'roots/list' });
    say({ id, result: { resultType: 'input_required', inputRequests: { a: { method: 'roots/list' } } } });
    assert.match((await answer).body.error.message, /not given the client's roots/);
    assert.match(heard.find((message) => message.id === 'question').error.message, /not given the client's roots/);
  });

  it("puts a question to the agent, though an action's call is newer", async () => {
    const { say, call } = await startPlayed();
    const calls = [await call('agent'), await call('action', { 'agentenv.io/actor': 'world' })];
    say({ id: 'question', method: 'elicitation/create' });
    for (const { id } of calls) say({ id, result: {} });
    assert.match((await calls[0].answer).body, /elicitation/);
  });

  it('cuts off the calls of a process that dies, and refuses later ones', async () => {
    const { url, child } = await startBridged([EVERYTHING]);
    const client = await connect(url);
    await new Promise((resolve) => {
      client.onerror = resolve;
      slowCall(client, 600, { onprogress: () => child.kill('SIGKILL') }, 60).catch(() => {});
    });
    await assert.rejects(client.listTools(), { code: 503 });
  });

  it('finds every answer, however the output is cut into chunks and whatever lies between', async () => {
    const [toServer, fromServer] = [new PassThrough(), new PassThrough()];
    const { url } = await serve(bridgeStdio(toServer, fromServer).listener);
    toServer.on('data', (line) => {
      const { id, params = { noise: '', size: 99 } } = JSON.parse(line);
      const output = Buffer.from(`${params.noise}\n${JSON.stringify({ jsonrpc: '2.0', id, result: params })}\r\n`);
      for (let at = 0; at < output.length; at += params.size) fromServer.write(output.subarray(at, at + params.size));
    });
    const noise = fc.oneof(fc.json(), fc.string({ unit: 'grapheme' }), fc.constant('a\u2028b'));
    const requests = fc.record({ noise, size: fc.integer({ min: 1, max: 40 }) }, { noNullPrototype: true });
    await fc.assert(
      fc.asyncProperty(requests, async (params) => {
        const { body } = await send(url, { body: { jsonrpc: '2.0', id: 'a', method: 'echo', params } });
        assert.deepEqual(body, { jsonrpc: '2.0', id: 'a', result: params });
      }),
      { seed: 13, numRuns: 60 },
    );
  });

  it('is never ready if the process ends without an answer', () =>
    assert.rejects(startBridged(['-e', 'console.log("usage: ...")']), /ended before it answered/));
});
