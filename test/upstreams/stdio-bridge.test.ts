import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { CreateMessageRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import fc from 'fast-check';
import { bridgeStdio } from '../../upstreams/stdio-bridge.ts';
import { send } from '../support/stack.ts';
import { serve } from '../support/upstreams.ts';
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
    createInterface({ input: toServer }).on('line', (line) => {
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
