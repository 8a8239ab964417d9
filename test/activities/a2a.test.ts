import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, getGlobalDispatcher, setGlobalDispatcher } from 'undici';
import { connectByCard, connectToEndpoint } from '../../activities/agents/a2a.ts';
import { deliveryOfError } from '../../lib/delivery.ts';
import { gate } from '../webhooks/installation.ts';
import { legacyAgent, legacyTask, listen, sdkAgent } from './a2a-agents.ts';

const message = { messageId: 'm1', text: 'hello' };
const { signal } = new AbortController();

describe('the A2A client', () => {
  for (const binding of ['JSONRPC', 'HTTP+JSON']) {
    it(`follows a 1.0 task over ${binding}, and finds it by its message`, async () => {
      const server = await sdkAgent((text) => sleep(50, `got ${text}`), binding);
      const agent = await connectByCard(server.url);
      const { taskId }: any = await agent.send(message, signal);
      assert.deepEqual(await agent.follow(taskId, signal), { state: 'completed', text: 'got hello' });
      assert.equal(await agent.find('m1'), taskId);
      assert.equal(await agent.find('m2'), undefined);
      await assert.rejects(agent.follow('lost', signal), { delivery: 'unknown', message: /could not follow/ });
    });
  }

  it('speaks 0.3, by card or with none, and polls through a cut connection', async () => {
    let polls = 0;
    const server = await legacyAgent(({ method }, response) => {
      if (method === 'message/send') return legacyTask('submitted');
      if (polls++ === 0) return void response.destroy();
      return legacyTask('completed', [{ artifactId: 'a', parts: [{ kind: 'text', text: 'done' }] }]);
    });
    for (const agent of [await connectByCard(server.url), await connectToEndpoint(`${server.url}/a2a`)]) {
      assert.deepEqual(await agent.send(message, signal), { taskId: 't1' });
      assert.deepEqual(server.calls.at(-1).params.message.parts, [{ kind: 'text', text: 'hello' }]);
      assert.deepEqual(await agent.follow('t1', signal), { state: 'completed', text: 'done' });
    }
  });

  it('waits for a direct message for longer than fetch would', async () => {
    const result = { kind: 'message', messageId: 'r', role: 'agent', parts: [{ kind: 'text', text: 'late' }] };
    const patience = gate();
    const { url } = await legacyAgent(() => patience.opened.then(() => ({ result })));
    const usual = getGlobalDispatcher();
    setGlobalDispatcher(new Agent({ headersTimeout: 1 }));
    try {
      const sent = (await connectToEndpoint(url)).send(message, signal);
      await assert.rejects(fetch(url, { method: 'POST', body: '{}' }), /fetch failed/);
      await sleep(100);
      patience.open();
      assert.deepEqual(await sent, { reply: { state: 'completed', text: 'late' } });
    } finally {
      setGlobalDispatcher(usual);
    }
  });

  it('stops following when told to', async () => {
    const agent = await connectToEndpoint((await legacyAgent(() => undefined)).url);
    await assert.rejects(agent.follow('t1', AbortSignal.timeout(50)), { name: 'AbortError' });
  });

  it('says what is known of a message that got no answer', async () => {
    const closed = await listen(() => {});
    closed.close();
    const urlOf = async (answer) => (await legacyAgent(answer)).url;
    for (const [url, delivery] of [
      [closed.url, 'not-sent'],
      [await urlOf((_, response) => void response.writeHead(429).end()), 'not-sent'],
      [await urlOf(() => ({ error: { code: -32602, message: 'no' } })), 'refused'],
      [await urlOf(() => ({ error: { code: -32603, message: 'broke' } })), 'unknown'],
      [await urlOf((_, response) => void response.writeHead(503).end()), 'unknown'],
      [await urlOf((_, response) => void response.destroy()), 'unknown'],
    ]) {
      await assert.rejects((await connectToEndpoint(url)).send(message, signal), { delivery });
    }
  });

  it('takes a request as not sent only when every address refused it', () => {
    const failure = (code) => Object.assign(new Error(code), { code });
    const fetchError = (...codes) => new TypeError('failed', { cause: new AggregateError(codes.map(failure)) });
    assert.equal(deliveryOfError(fetchError('ECONNREFUSED', 'ECONNREFUSED')), 'not-sent');
    assert.equal(deliveryOfError(fetchError('ECONNREFUSED', 'ECONNRESET')), 'unknown');
    assert.equal(deliveryOfError(fetchError()), 'unknown');
  });
});
