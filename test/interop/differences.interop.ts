// Differences from docs/compatibility.md that change what the world receives, as each gateway shows them.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { sendRaw } from '../support/raw.ts';
import { send } from '../support/stack.ts';
import { gate, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { registering } from '../triggers/malformed.ts';
import { onBoth, startSides } from './sides.ts';
import { barrier, onCall, tool } from './transcript.ts';

const differs = (title, script, expected) => it(title, async () => assert.deepEqual(await onBoth(script), expected));

const onVisit = (rest) => ({ type: 'website', app: 'shop', ...rest });
const neverFull = {
  id: 'full',
  when: { type: 'state', check: { tool: 'list', predicate: { equals: 'full' } } },
  actions: [],
};
const typed = (type, body) => ({ body, headers: { 'content-type': type } });
const FORM = 'application/x-www-form-urlencoded';

/** Registers a trigger for each pattern, and gives the names of those that `provoke` fires. */
async function firedBy(side, patterns, provoke) {
  await side.register(Object.entries(patterns).map(([id, when]) => ({ id, when, barrier, actions: [] })));
  await provoke();
  await side.quiet();
  return (await side.state()).triggers.filter(({ fire_count }) => fire_count > 0).map(({ id }) => id);
}

describe('the gateways differ on purpose', () => {
  differs(
    'in the actions that a failed one-shot sends again',
    async (side) => {
      await side.register([{ id: 't', when: onCall('say'), barrier, actions: [tool('note'), tool('broken')] }]);
      await side.call('say');
      await side.call('say');
      return side.world.server.calls.map(({ name }) => name).join(' ');
    },
    { python: 'say note broken say note broken', ours: 'say note broken say broken' },
  );

  differs(
    'in checking state after a website write, with no website trigger registered',
    async (side) => {
      const check = { tool: 'list', extract: 'items', predicate: { exists: true } };
      await side.register([{ id: 't', when: { type: 'state', check }, actions: [] }]);
      await side.visit('/items', { body: { sku: 'A1' } });
      if (side.name === 'python') await side.reaches('t', { status: 'fired' });
      await side.quiet();
      return side.world.server.argsOf('list').length;
    },
    { python: 1, ours: 0 },
  );

  differs(
    'in taking a misspelt key, a rounded integer or a regex with scoped flags',
    async (side) => {
      const statuses = [];
      for (const rest of [{ were: {} }, { where: { n: { equals: 2 ** 53 } } }, { where: { n: { regex: '(?i:a)' } } }]) {
        statuses.push((await side.post('/triggers/register', registering({ when: onCall('say', rest) }))).status);
        await side.post('/triggers/clear');
      }
      return statuses;
    },
    { python: [200, 200, 200], ours: [400, 400, 400] },
  );

  differs(
    "in passing on an agent's integer beyond 2^53",
    async (side) => {
      const { status } = await side.step(
        '{"action":"call_tool","tool_name":"note","arguments":{"n":9007199254740993}}',
      );
      return [status, side.world.server.calls.length];
    },
    { python: [200, 1], ours: [400, 0] },
  );

  differs(
    "in letting a caller with no key claim an executor's role that is open",
    async (side) => {
      await side.register([{ id: 't', when: onCall('read'), actions: [] }], { executor: side.executor('clerk') });
      return (await side.call('note', {}, 'clerk')).status;
    },
    { python: 200, ours: 403 },
  );

  differs(
    'in what an executor is told',
    async (side) => {
      const actions = [{ type: 'nl', instruction: 'Go.' }];
      await side.register([{ id: 't', when: onCall('say'), barrier, actions }], { executor: side.executor('clerk') });
      await side.call('say');
      const [{ contextId, parts, metadata }] = side.world.executor.messages;
      return {
        namesEnv: contextId.includes(side.url.split('/').at(-1)),
        hasAddress: parts.map(({ text }) => text.includes(side.url)),
        given: Object.keys(metadata?.['agentenv.io/env'] ?? {}).sort(),
      };
    },
    {
      python: { namesEnv: false, hasAddress: [false], given: [] },
      ours: { namesEnv: true, hasAddress: [false, true], given: ['headers', 'mcp_url', 'sites', 'url'] },
    },
  );

  differs(
    'in checking state after a tool error and a refused request',
    async (side) => {
      await side.register([neverFull, { id: 'unrelated', when: onVisit({ method: 'PUT' }), actions: [] }]);
      await side.call('broken');
      await side.visit('/login', { method: 'POST' });
      await side.quiet();
      return side.world.server.argsOf('list').length;
    },
    { python: 0, ours: 2 },
  );

  differs(
    'in letting a write overtake another while a state trigger watches',
    async (side) => {
      const { server } = side.world;
      const { open, opened } = gate();
      side.world.held = opened;
      await side.register([neverFull]);
      const first = side.call('slow');
      await eventually(() => assert.equal(server.calls.length, 1));
      const second = side.call('note');
      await (side.name === 'python' ? second : sleep(500));
      open();
      await Promise.all([first, second]);
      await side.quiet();
      return server.calls.slice(0, 2).map(({ name }) => name);
    },
    { python: ['slow', 'note'], ours: ['slow', 'list'] },
  );

  differs(
    'in matching HEAD as GET, and a POST as the method that it asks for',
    (side) =>
      firedBy(side, { get: onVisit({ method: 'GET' }), delete: onVisit({ method: 'DELETE' }) }, async () => {
        await side.visit('/items', { method: 'HEAD' });
        await side.visit('/order', { method: 'POST', headers: { 'x-http-method-override': 'DELETE' } });
      }),
    { python: [], ours: ['get', 'delete'] },
  );

  differs(
    "in reading a request's args as a site would",
    (side) => {
      const wanted = { plain: 'a', number: 500, repeated: 'b', batch: 2, latin: 'Zoë' };
      const patterns = Object.entries(wanted).map(([name, equals]) => [
        name,
        onVisit({ where: { [name]: { equals } } }),
      ]);
      return firedBy(side, Object.fromEntries(patterns), async () => {
        await side.visit('/order', typed(FORM, 'plain=a&number=5e2&repeated=a&repeated=b'));
        await side.visit('/order', { body: [{ batch: 1 }, { batch: 2 }] });
        await side.visit('/order', typed(`${FORM}; charset=ISO-8859-1`, 'latin=Zo%EB'));
      });
    },
    { python: ['plain'], ours: ['plain', 'number', 'repeated', 'batch', 'latin'] },
  );

  differs(
    "in reading a tool's arguments by its schema",
    (side) => {
      const buying = (equals) => onCall('buy', { where: { qty: { equals } } });
      return firedBy(side, { text: buying('500'), number: buying(500) }, () => side.call('buy', { qty: '500' }));
    },
    { python: ['text'], ours: ['number'] },
  );

  differs(
    'in a name that nothing binds',
    async (side) => {
      const noting = (id, text) => ({
        triggers: [{ id, when: onCall('say'), barrier, actions: [tool('note', { text })] }],
      });
      await side.post('/triggers/register', noting('bare', '${name}'));
      await side.post('/triggers/register', noting('escaped', '$${name}'));
      await side.call('say');
      return [
        side.answers[0].status,
        ...side.world.server
          .argsOf('note')
          .map(({ text }) => text)
          .sort(),
      ];
    },
    { python: [200, '$${name}', '${name}'], ours: [400, '${name}'] },
  );

  differs(
    'in taking a trigger again with other notes',
    async (side) => {
      const noted = (description) => ({ id: 't', description, when: onCall('say'), actions: [] });
      await side.register([noted('first')]);
      return (await side.post('/triggers/register', { triggers: [noted('second')] })).status;
    },
    { python: 400, ours: 200 },
  );

  differs(
    "in sending an action again after its server's internal error",
    async (side) => {
      await side.register([{ id: 't', when: onCall('say'), barrier, actions: [tool('crash')] }]);
      await side.call('say');
      await side.call('say');
      return [side.world.server.argsOf('crash').length, (await side.state()).triggers[0].status];
    },
    { python: [2, 'armed'], ours: [1, 'failed'] },
  );

  differs(
    'in answering to an unknown host or a foreign origin',
    async (side) => {
      const fromPage = await side.step({ action: 'call_tool', tool_name: 'note' }, undefined, {
        origin: 'http://other.test',
      });
      const misnamed = await sendRaw(side, '/website/shop/', { headers: { host: 'other.test' } });
      return [fromPage.status, misnamed.status];
    },
    { python: [200, 200], ours: [403, 403] },
  );

  differs(
    'in serving a watched request under /svc/ without the token',
    async (side) => {
      await side.register([{ id: 't', when: onVisit({ path: { equals: '/watched' } }), actions: [] }]);
      return Promise.all(['watched', 'other'].map(async (path) => (await send(`${side.url}/svc/shop/${path}`)).status));
    },
    { python: [200, 200], ours: [401, 200] },
  );

  it('in serving tools while one server lists none, though both serve a site whose card path fails', async () => {
    const site = await startSite({ 'GET /.well-known/agent-env.json': (_, res) => res.writeHead(500).end() });
    // Python's gateway would not start at all with a server that opens no session.
    const { url } = await startMcpServer({
      get anyTool() {
        throw new Error('cannot list');
      },
    });
    const sides = startSides(({ server }) => ({
      servers: { store: { url: server.url }, failing: { url } },
      websites: { shop: { url: site.url } },
    }));
    const script = async (side) => ({ tool: (await side.call('say')).status, page: (await side.visit('/')).status });
    assert.deepEqual(await onBoth(script, sides), { python: { tool: 503, page: 200 }, ours: { tool: 200, page: 200 } });
  });
});
