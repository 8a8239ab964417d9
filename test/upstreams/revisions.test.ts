import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { newEnv, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { createDesk } from './desk.ts';
import { startBridged } from './stdio.ts';
import {
  ANSWERS,
  alternating,
  closeClients,
  connect,
  NEW,
  namesAt,
  startSessions,
  startStatelessDesk,
  textOf,
} from './support.ts';

const SERVERS = {
  'that keeps sessions': () => startSessions(() => createDesk({})),
  [`of only ${NEW}`]: () => startStatelessDesk('reject'),
  'of both revisions': () => startStatelessDesk('stateless'),
  [`of only ${NEW} on stdio`]: () =>
    startBridged(['--import', 'tsx', fileURLToPath(new URL('desk.ts', import.meta.url))]),
};

for (const revision of ['2025-11-25', NEW])
  for (const [kind, start] of Object.entries(SERVERS))
    describe(`a client of ${revision}, two gateways and a server ${kind}`, () => {
      let [env, client] = [];
      before(async () => {
        const fetch = await alternating();
        const when = { type: 'action', tool: 'sign', repeat: true };
        env = await newEnv({ servers: { desk: { url: (await start()).url } }, triggers: [{ when, actions: [] }] });
        client = await connect(`${env.url}/mcp`, { revision, answers: ANSWERS, fetch });
      });
      after(closeClients);

      it('pass instructions, resources, prompts and any output', async () => {
        assert.deepEqual([client.getInstructions(), client.getServerVersion().name], ['Be brief.', 'desk']);
        assert.equal(
          (await client.readResource({ uri: 'desk://drawer/2' })).contents[0].text,
          'all of desk://drawer/2',
        );
        assert.equal((await client.getPrompt({ name: 'greet' })).messages[0].content.text, 'Hello');
        await client.listTools();
        const { structuredContent } = await client.callTool({ name: 'count', arguments: { room: ' Zoë' } });
        assert.deepEqual(structuredContent.result ?? structuredContent, [4]);
      });

      it('pass questions, in what triggers and the trajectory take for one call', async () => {
        assert.equal(await textOf(client, 'sign'), 'Ada 9000 and Ada');
        assert.equal((await env.settle()).triggers[0].fire_count, 1);
        assert.equal((await env.trajectory()).filter(({ tool_call }) => tool_call?.function_name === 'sign').length, 1);
      });

      it('pass log lines of the chosen level, progress and cancellation', async () => {
        const cancelling = new AbortController();
        if (revision !== NEW) await client.setLoggingLevel('warning');
        const _meta = revision === NEW ? { 'io.modelcontextprotocol/logLevel': 'warning' } : undefined;
        const options = { signal: cancelling.signal, onprogress: () => cancelling.abort() };
        await assert.rejects(client.callTool({ name: 'wait', _meta }, options));
        await eventually(async () => assert.equal(await textOf(client, 'was_cancelled'), 'true'));
        assert.deepEqual(client.heard('message').at(-1), { level: 'error', data: 'a fault' });
        if (revision === NEW) assert.equal(client.heard('message').length, 1);
      });

      it('pass changes', async () => {
        if (revision === NEW) await client.listen({ toolsListChanged: true, resourceSubscriptions: ['desk://note'] });
        else await client.subscribeResource({ uri: 'desk://note' });
        await textOf(client, 'change');
        await eventually(() => assert.equal(client.heard('tools/list_changed').length, 1));
        await eventually(() => assert.equal(client.heard('resources/updated')[0].uri, 'desk://note'));
        assert.ok((await namesAt(client)).includes('lamp'));
        assert.deepEqual([client.heard('resources/updated').length, await troubles(env)], [1, []]);
      });
    });
