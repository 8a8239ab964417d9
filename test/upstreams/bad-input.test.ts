// What a client or a server may send that is out of the ordinary.
import assert from 'node:assert/strict';
import { Server } from '@modelcontextprotocol/server';
import { FLUSH_WANTED } from '../../store/envs/topics.ts';
import { asOperator, newEnv, sharedStack, troubles } from '../support/stack.ts';
import { gate, startMcpServer } from '../support/upstreams.ts';
import { closeClients, connect, startSessions, startStatelessDesk, textOf } from './support.ts';

const QUESTION = {
  method: 'elicitation/create',
  params: { message: 'Who?', requestedSchema: { type: 'object', properties: {} } },
};

/** Its tool asks one question, once `before` has resolved. */
const startAsking = (before = async () => {}) =>
  startSessions(() => {
    const server = new Server({ name: 'asking', version: '1' }, { capabilities: { tools: {} } });
    server.setRequestHandler('tools/list', () => ({ tools: [{ name: 'ask', inputSchema: { type: 'object' } }] }));
    server.setRequestHandler('tools/call', async (_, { mcpReq }) => {
      await before();
      await mcpReq.send(QUESTION as any);
      return { content: [] };
    });
    return server;
  });

describe('an MCP client', () => {
  afterEach(closeClients);

  it('cannot have its own bad requests blamed on the infrastructure', async () => {
    const env = await newEnv({ servers: { desk: { url: (await startStatelessDesk('reject')).url } } });
    const [client, long] = [await connect(`${env.url}/mcp`), 'x'.repeat(20_000)];
    await assert.rejects(client.readResource({ uri: `desk://${long}` }), /answered 431/);
    assert.match(await textOf(client, 'count', { room: long }), /answered 431/);
    for (const uri of ['desk://\0', `desk://${long}`])
      await assert.rejects(client.subscribeResource({ uri }), /at most 2000/);
    assert.deepEqual(await troubles(env), []);
  });

  it('does not leave its server waiting with an answer that is too large', async () => {
    const server = await startAsking();
    const [serveRequest] = server.server.listeners('request');
    server.server.removeAllListeners('request').on('request', (req, res) => {
      if (Number(req.headers['content-length']) > 5000) res.writeHead(413).end();
      else serveRequest(req, res);
    });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    const answers = { 'elicitation/create': () => ({ action: 'accept', content: { name: 'x'.repeat(6000) } }) };
    await assert.rejects(textOf(await connect(`${env.url}/mcp`, { answers }), 'ask'), /answer was not accepted/);
  });

  it('cannot hold up a settle with a question that comes after the settle began', async () => {
    const [called, settling] = [gate(), gate()];
    const server = await startAsking(async () => {
      called.open();
      await settling.opened;
    });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    const answers = { 'elicitation/create': () => new Promise(() => {}) };
    const asking = assert.rejects(textOf(await connect(`${env.url}/mcp`, { answers }), 'ask'), /did not answer/);
    await called.opened;
    const stop = (await sharedStack()).gateway.bus.subscribe(FLUSH_WANTED, settling.open);
    assert.deepEqual(await troubles(env).finally(stop), []);
    await asking;
  });

  it("is not told a server's secret by an error, however that spells it", async () => {
    const key = 'a/b+secret';
    const fail = () => {
      throw Object.assign(new Error(`bad ${encodeURIComponent(key)}`), { code: -32000, data: { key } });
    };
    const env = await newEnv({ servers: { main: { url: (await startMcpServer({ fail })).url, headers: { key } } } });
    const { message, data } = await textOf(await connect(`${env.url}/mcp`), 'fail').catch((error) => error);
    assert.deepEqual([message, data], ['bad [secret]', undefined]);
  });

  it('loses its stream when the env is deleted', async () => {
    const env = await newEnv({ servers: { main: { url: (await startMcpServer({})).url } } });
    const stream = await fetch(`${env.url}/mcp`, { headers: { accept: 'text/event-stream' } });
    const ended = assert.rejects(stream.text());
    await asOperator(env.url.replace('/envs/', '/api/envs/'), 'DELETE');
    await ended;
  });
});
