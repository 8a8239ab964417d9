// The two gateways, each in front of a world of its own, and what can be observed of them.
import assert from 'node:assert/strict';
import { atExit } from '../support/hooks.ts';
import { asOperator, newEnv, send } from '../support/stack.ts';
import { sendJson, startExecutor, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { startPythonGateway } from './python-gateway.ts';

const OPEN_ROLES = ['buyer', 'clerk', 'lead', 'visitor'];
const readOnly = (run) => ({ run, annotations: { readOnlyHint: true } });

async function startWorld() {
  const world: any = { items: [] };
  world.server = await startMcpServer({
    add: (item) => ({ count: world.items.push(item) }),
    list: readOnly(() => ({ items: world.items })),
    /** Answers with exactly the text that it is given. */
    say: ({ text }) => text ?? 'said',
    read: readOnly(({ text }) => text ?? 'read'),
    note: () => 'noted',
    slow: () => world.held,
    broken: () => {
      throw new Error('out of order');
    },
    crash: () => {
      throw Object.assign(new Error('internal error'), { code: -32603 });
    },
    buy: { run: () => 'bought', inputSchema: { type: 'object', properties: { qty: { type: 'integer' } } } },
    secret: { run: () => 'found', _meta: { 'agentenv.io/hiddenByDefault': true } },
  });
  world.site = await startSite({
    'POST /items': ({ text }) => ({ count: world.items.push(JSON.parse(text)) }),
    'POST /login': (_, res) => sendJson(res, {}, 401),
  });
  world.executor = await startExecutor((text, message) => world.act?.(text, message));
  return world;
}

const without = (record, ...keys) => Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));

/** A gateway as a scenario drives it. `answers` keeps what the operator and the agent were told. */
function sideAt(name, url, world) {
  const answers = [];
  const kept = async (request, shape = (body) => body) => {
    const { status, body } = await request;
    answers.push({ status, body: shape(body) });
    return { status, body };
  };
  const as = (role) => (role ? { 'agentenv-role': role } : {});
  const control = (method, path, body?) => asOperator(url + path, method, body, { 'content-type': 'application/json' });
  const state = async () => (await control('GET', '/triggers/state')).body;
  const lines = async () => (await control('GET', '/trajectory')).body.split('\n').filter(Boolean).map(JSON.parse);
  const step = (body, role?, headers = {}) =>
    send(`${url}/step`, { body, headers: { 'content-type': 'application/json', ...as(role), ...headers } });
  let earlierLines = 0;

  const side = {
    name,
    url,
    world,
    answers,
    control,
    state,
    step,
    executor: (role, rest = {}) => ({ a2a_url: world.executor.url, role, ...rest }),
    async register(triggers, config = {}) {
      const { status, body } = await kept(control('POST', '/triggers/register', { triggers, ...config }), (answer) =>
        without(answer, 'warnings'),
      );
      assert.equal(status, 200, `${name}: ${body.error}`);
    },
    post: (path, body = {}) => kept(control('POST', path, body)),
    setClock: (virtual_time, rate = 0) =>
      kept(control('PUT', '/clock/set-time', { virtual_time, virtual_seconds_per_real_second: rate }), (answer) =>
        without(answer, 'version', 'virtual_time'),
      ),
    call: (tool_name, args = {}, role?) => kept(step({ action: 'call_tool', tool_name, arguments: args }, role)),
    tools: (role?) => kept(step({ action: 'list_tools' }, role), ({ tools }) => tools.map((tool) => tool.name).sort()),
    visit: (path, { role, headers, ...init }: any = {}) =>
      kept(send(`${url}/website/shop${path}`, { ...init, headers: { ...headers, ...as(role) } })),
    reaches: (id, wanted) =>
      eventually(async () => {
        const row = (await state()).triggers.find((trigger) => trigger.id === id);
        assert.deepEqual(row, { ...row, ...wanted }, `${name}: ${id} is ${JSON.stringify(row)}`);
      }),
    /** Until every fire and check has ended, or waits for a later time. */
    async quiet() {
      if (name === 'stagecue') await control('POST', '/settle', {});
      await eventually(async () => {
        for (const { id, status, waiting, evaluating } of (await state()).triggers)
          assert.ok(!evaluating && (waiting || !['firing', 'queued'].includes(status)), `${name}: ${id} is busy`);
      });
    },
    trajectory: async () => (await lines()).slice(earlierLines),
    async reset() {
      await control('POST', '/triggers/clear', {});
      await control('POST', '/clock/clear', {});
      await control('POST', '/tools/enable', { role: '*', tools: '*' });
      earlierLines = (await lines()).length;
      Object.assign(world, { act: undefined, held: undefined });
      for (const list of [answers, world.items, world.server.calls, world.site.requests, world.executor.messages])
        list.length = 0;
    },
  };
  return side;
}

const upstreamsOf = ({ server, site }) => ({
  servers: { store: { url: server.url } },
  websites: { shop: { url: site.url } },
});

async function startPython(upstreams) {
  const world = await startWorld();
  const { servers, websites } = upstreams(world);
  const gateway = await startPythonGateway({ servers, websites, services: websites });
  atExit(gateway.stop);
  return sideAt('python', gateway.url, world);
}

async function startOurs(upstreams) {
  const world = await startWorld();
  const roles = Object.fromEntries(OPEN_ROLES.map((role) => [role, { open: true }]));
  return sideAt('stagecue', (await newEnv({ ...upstreams(world), roles })).url, world);
}

/** `upstreams` gives the env's servers and websites for a world. */
export const startSides = (upstreams = upstreamsOf) => Promise.all([startPython(upstreams), startOurs(upstreams)]);

let started;

/** Plays the same script on both gateways, each freshly cleared, and gives what it returned on each. */
export async function onBoth(script, sides?) {
  if (!sides) started ??= startSides();
  const play = async (side) => {
    await side.reset();
    return script(side);
  };
  const plays = (await (sides ?? started)).map(play);
  await Promise.allSettled(plays);
  const [python, ours] = await Promise.all(plays);
  return { python, ours };
}
