// One script, run against the reference server directly and through the gateway.
import assert from 'node:assert/strict';
import { newEnv, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { EVERYTHING, startBridged } from './stdio.ts';
import { ANSWERS, alternating, closeClients, connect, NEW, startEverything } from './support.ts';

const answers = { ...ANSWERS, 'roots/list': () => ({ roots: [{ uri: 'file:///project', name: 'project' }] }) };
const DOCUMENT = 'demo://resource/static/document/features.md';
const PROMPT = { type: 'ref/prompt', name: 'completable-prompt' };
const TEMPLATE = { type: 'ref/resource', uri: 'demo://resource/dynamic/text/{resourceId}' };

const CALLS = {
  echo: { message: 'Zoë' },
  'get-sum': { a: 'not a number' },
  'get-annotated-message': { messageType: 'error', includeImage: true },
  'get-resource-links': { count: 2 },
  'get-resource-reference': {},
  'get-structured-content': { location: 'Chicago' },
  'trigger-sampling-request': { prompt: 'hi' },
  'trigger-elicitation-request': {},
  'get-roots-list': {},
};

/** Times of day differ between two runs. */
const steady = (value) => JSON.parse(JSON.stringify(value).replace(/\d+:\d\d:\d\d(\s[AP]M)?/g, 'now'));

async function requests(client) {
  const seen: any = { name: client.getServerVersion(), instructions: client.getInstructions() };
  const note = async (name, request) => {
    seen[name] = await request.catch(({ code, message, data }) => ({ code, message, data }));
  };
  seen.tools = (await client.listTools()).tools;
  for (const [name, args] of Object.entries(CALLS)) await note(name, client.callTool({ name, arguments: args }));
  const progress = [];
  const slow = { name: 'trigger-long-running-operation', arguments: { duration: 0.3, steps: 3 } };
  await note('slow', client.callTool(slow, { onprogress: (step) => progress.push(step) }));
  // The client drops progress that arrives together with the answer.
  seen.progress = progress.slice(0, 1);
  await note('resources', client.listResources());
  await note('templates', client.listResourceTemplates());
  for (const uri of [DOCUMENT, 'demo://resource/dynamic/text/7', 'demo://nothing'])
    await note(uri, client.readResource({ uri }));
  await note('prompts', client.listPrompts());
  await note('prompt', client.getPrompt({ name: 'args-prompt', arguments: { city: 'Oslo' } }));
  await note('no prompt', client.getPrompt({ name: 'nothing' }));
  await note('complete prompt', client.complete({ ref: PROMPT, argument: { name: 'department', value: 'S' } }));
  await note('complete template', client.complete({ ref: TEMPLATE, argument: { name: 'resourceId', value: '3' } }));
  return steady(seen);
}

async function script(client) {
  const seen = await requests(client);
  // Tasks are not passed on.
  const { tasks: _, ...capabilities } = client.getServerCapabilities();
  const quiet = [await client.ping(), await client.setLoggingLevel('debug')];
  const subscribed = await client.subscribeResource({ uri: DOCUMENT });
  await client.callTool({ name: 'toggle-subscriber-updates' });
  await eventually(() => assert.deepEqual(client.heard('resources/updated')[0], { uri: DOCUMENT }));
  await eventually(() => assert.ok(client.heard('message').some(({ data }) => /Received Subscribe/.test(data))));
  await client.callTool({ name: 'toggle-subscriber-updates' });
  return { ...seen, capabilities, quiet, subscribed, left: await client.unsubscribeResource({ uri: DOCUMENT }) };
}

async function rolloutOn({ url }) {
  const env = await newEnv({ servers: { everything: { url: (await startEverything()).url } } });
  return env.rollout({ servers: { everything: url } });
}

describe('server-everything', () => {
  let direct;
  before(async () => {
    direct = await script(await connect((await startEverything()).url, { answers }));
    assert.match(direct['trigger-sampling-request'].content[0].text, /x{9000}/);
    assert.match(direct['trigger-elicitation-request'].content[1].text, /Ada/);
    assert.match(direct['get-roots-list'].content[0].text, /file:\/\/\/project/);
    assert.deepEqual(direct.progress, [{ progress: 1, total: 3 }]);
  });
  afterEach(closeClients);

  const starts = { HTTP: startEverything, stdio: () => startBridged([EVERYTHING], { roots: true }) };
  for (const [transport, start] of Object.entries(starts)) {
    it(`over ${transport} looks the same through two gateways that take turns`, async () => {
      const fetch = await alternating();
      const env = await rolloutOn(await start());
      assert.deepEqual(await script(await connect(`${env.url}/mcp`, { answers, fetch })), direct);
      assert.deepEqual(await troubles(env), []);
    });

    it(`over ${transport} gives the same answers to a client of ${NEW}, which it does not speak`, async () => {
      const fetch = await alternating();
      const env = await rolloutOn(await start());
      const seen = await requests(await connect(`${env.url}/mcp`, { answers, fetch, revision: NEW }));
      for (const [name, { _meta, ttlMs, cacheScope, ...answer }] of Object.entries<any>(seen)) {
        if (name === 'tools')
          assert.deepEqual(
            seen.tools,
            direct.tools.map(({ execution, ...tool }) => tool),
          );
        else assert.deepEqual(answer, { ...direct[name] }, name);
      }
      assert.deepEqual(await troubles(env), []);
    });
  }
});
