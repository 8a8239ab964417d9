// Runs do not see each other, or they are marked.

import assert from 'node:assert/strict';
import { createSite, z } from '../../site/index.ts';
import { each, shop } from '../gateway/shop.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { halfSent } from '../support/raw.ts';
import { asOperator, envAt, newEnv, runGateway, send, sharedStack, troubles } from '../support/stack.ts';
import { gate, startExecutor, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const POST = { method: 'POST' };
const remove = async ({ id }) => asOperator(`${(await sharedStack()).gateway.url}/api/envs/${id}`, 'DELETE');

async function notesSite(beforeAdding = async () => {}) {
  const site = createSite({ name: 'notes' });
  site.api.get('/', ({ store }: any) =>
    store('notes')
      .all()
      .map(({ text }) => text),
  );
  site.api.post('/', { body: { text: z.string() } }, async ({ store, body }: any) => {
    await beforeAdding();
    return store('notes').insert(body);
  });
  const { url, close } = await site.listen({ port: await unusedPort(), roleKey: 'key' });
  atExit(close);
  return { url, roleKey: 'key' };
}
const notesIn = async (env) => (await env.visit('/notes/')).body;

describe('on an SDK site', () => {
  it('each env has its own data, and its rollouts start from that', async () => {
    const websites = { notes: await notesSite() };
    const [a, b] = await Promise.all([newEnv({ websites }), newEnv({ websites })]);
    const parts = [{ kind: 'data', data: { notes: [{ id: 1, text: 'loaded' }] } }];
    await a.post('/agentenv', { jsonrpc: '2.0', id: 1, method: 'data/add', params: { parts } });
    await a.visit('/notes/', { body: { text: 'left by an agent' } });
    assert.deepEqual(await notesIn(b), []);
    await b.post('/reset');
    const rollouts = await Promise.all([a.rollout(), b.rollout()]);
    assert.deepEqual(await Promise.all(rollouts.map(notesIn)), [['loaded'], []]);
    assert.deepEqual(await Promise.all([a, b, ...rollouts].map(troubles)), [[], [], [], []]);
  });

  it('the agent and the world have one copy, even with a rolloutParam', async () => {
    const add = { type: 'http', app: 'notes', method: 'POST', path: '/', body: { text: 'world' } };
    const trigger = { when: { type: 'website', app: 'notes' }, barrier: { at: 'before_call' }, actions: [add] };
    const env = await newEnv({
      websites: { notes: { ...(await notesSite()), rolloutParam: 'sid' } },
      triggers: [trigger],
    });
    const rollout = await env.rollout();
    assert.deepEqual(await notesIn(rollout), ['world']);
    assert.equal((await rollout.settle()).sites.notes.state_diff.notes.added.length, 1);
  });

  it('resets that are asked for at once are one, through whichever gateway', async () => {
    const other = await runGateway((await sharedStack()).addresses);
    const env = await newEnv({ websites: { notes: await notesSite() } });
    for (let round = 0; round < 5; round++) {
      await Promise.all([env, env, envAt(other.url, env.id)].map((through) => through.post('/reset')));
      assert.deepEqual(await troubles(env), []);
    }
    await other.stop();
  });

  it('nothing that was begun before a reset lands after it', async () => {
    const [reached, answered] = [gate(), gate()];
    const notes = await notesSite(() => reached.open() ?? answered.opened);
    const server = await startMcpServer({ order: () => {} });
    const onPost = { id: 't', when: { type: 'website', app: 'notes', method: 'POST' }, actions: [] };
    const [plain, watched] = await Promise.all(
      [[], [onPost]].map((triggers) =>
        newEnv({ websites: { notes }, servers: { main: { url: server.url, allowShared: true } }, triggers }),
      ),
    );
    const unfinished = await Promise.all([
      halfSent(plain, '/website/notes/', '{"text":"late"}'),
      halfSent(plain, '/step', '{"action":"call_tool","tool_name":"order"}'),
    ]);
    const slow = watched.visit('/notes/', { body: { text: 'slow' } }).catch(() => 'cut off');
    await reached.opened;
    await Promise.all([plain.post('/reset'), watched.post('/reset')]);
    answered.open();
    assert.deepEqual(await Promise.all([...unfinished.map(({ finish, closed }) => finish() || closed), slow]), [
      '',
      '',
      'cut off',
    ]);
    assert.deepEqual([await notesIn(plain), await notesIn(watched), server.calls], [[], [], []]);
    assert.deepEqual([await troubles(plain), await troubles(watched), await watched.kinds()], [[], [], ['added']]);
  });
});

describe('a site that keeps copies by a query parameter', () => {
  it('starts a new one when a rollout is reset, for the agent, the world and the report', async () => {
    const site = await startSite();
    const triggers = [each('t', {}, [{ type: 'http', app: 'shop', method: 'POST', path: '/act' }])];
    const rollout = await (
      await newEnv({ websites: { shop: { url: site.url, rolloutParam: 'sid' } }, triggers })
    ).rollout();
    for (const sid of [rollout.id, `${rollout.id}-1`, `${rollout.id}-2`]) {
      await rollout.visit('/shop/');
      assert.deepEqual(await troubles(rollout), []);
      assert.deepEqual(
        site.requests.splice(0).map(({ url }) => url),
        ['/', '/act', '/go'].map((path) => `${path}?sid=${sid}`),
      );
      assert.deepEqual((await rollout.post('/reset')).not_restored, []);
      // The reset reads the site's state for the episode that it keeps.
      site.requests.length = 0;
    }
  });
});

describe('a site that keeps no copies', () => {
  it('marks the rollouts that ran while another env wrote there, and no others', async () => {
    const { env } = await shop({});
    const [a, idle] = await Promise.all([env.rollout(), env.rollout()]);
    await idle.visit('/shop/');
    await a.visit('/shop/', POST);
    assert.deepEqual(await troubles(a), []);
    await remove(a);
    const later = await env.rollout();
    assert.deepEqual([await troubles(idle), await troubles(later)], [['site_shared scenario'], []]);
    await idle.post('/reset');
    assert.deepEqual(await troubles(idle), []);
  });

  it("counts the world's writes and tool calls too, unless it allows sharing", async () => {
    const [site, server] = await Promise.all([startSite(), startMcpServer({ save: () => {} })]);
    const triggers = [each('t', {}, [{ type: 'http', app: 'shop', method: 'POST', path: '/' }])];
    for (const allowShared of [false, true]) {
      const upstreams = {
        websites: { shop: { url: site.url, allowShared } },
        servers: { main: { url: server.url, allowShared } },
      };
      const env = await newEnv({ ...upstreams, triggers });
      const [a, idle] = await Promise.all([env.rollout(), env.rollout()]);
      await Promise.all([a.visit('/shop/'), a.call('save')]);
      await a.settle();
      const named = (await idle.settle()).problems.map(({ detail }) => /wrote to (\S+)/.exec(detail)[1]);
      assert.deepEqual(named, allowShared ? [] : ['shop', 'mcp-main']);
    }
  });

  it("marks a rollout whose report would hold an earlier run's changes", async () => {
    const added = [];
    const card = {
      capabilities: { extensions: [{ uri: 'urn:agentenv:website/v1', params: { state: { path: '/state' } } }] },
    };
    const { env } = await shop({
      'GET /.well-known/agent-env.json': () => card,
      'GET /state': () => ({ state_diff: { orders: { added } } }),
    });
    const first = await env.rollout();
    added.push({ id: 1 });
    assert.deepEqual([await troubles(first), await troubles(await env.rollout())], [[], ['site_shared scenario']]);
  });
});

describe('an MCP server', () => {
  it('has one session for each env, which every process shares, and which ends with a reset or a deletion', async () => {
    const server = await startMcpServer({
      look: { run: () => {}, annotations: { readOnlyHint: true } },
      act: () => {},
    });
    const triggers = [
      {
        when: { type: 'action', tool: 'look' },
        barrier: { at: 'provoking_call' },
        actions: [{ type: 'tool', tool: 'act' }],
      },
    ];
    const env = await newEnv({ servers: { main: { url: server.url, allowShared: true } }, triggers });
    const [a, b] = await Promise.all([env.rollout(), env.rollout()]);
    async function sessionOf(rollout) {
      await rollout.call('look');
      const [agents, worlds] = server.calls.splice(0).map(({ session }) => session);
      assert.equal(agents, worlds);
      return agents;
    }
    const sessions = [await sessionOf(a), await sessionOf(b)];
    await a.post('/reset');
    assert.deepEqual(server.ended, [sessions[0]]);
    sessions.push(await sessionOf(a));
    assert.deepEqual([new Set(sessions).size, await troubles(a)], [3, []]);
    await remove(b);
    assert.deepEqual(server.ended, sessions.slice(0, 2));
  });

  it('marks the env when it has forgotten a session that was in use', async () => {
    const server = await startMcpServer({ look: () => {} });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    await env.call('look');
    await env.settle();
    server.forgetSessions();
    assert.equal((await env.call('look')).status, 200);
    assert.deepEqual(await troubles(env), ['site_lost_state infrastructure']);
  });
});

describe('an executor', () => {
  async function withExecutor(act) {
    const executor = await startExecutor((_, message) => act(message));
    const { site, env } = await shop(
      {},
      {
        roles: { host: { open: true } },
        executor: { a2a_url: executor.url, role: 'host' },
        triggers: [{ ...each('t', {}, [{ type: 'nl', instruction: 'Reply.' }]), barrier: { at: 'provoking_call' } }],
      },
    );
    return { executor, site, env };
  }

  it('has a conversation of its own in each rollout, with the addresses and the key to act there', async () => {
    const { executor, site, env } = await withExecutor(({ metadata }) => {
      const { sites, headers } = metadata['agentenv.io/env'];
      return send(`${sites.shop}reply`, { headers });
    });
    const rollouts = [await env.rollout(), await env.rollout()];
    for (const rollout of rollouts) await rollout.visit('/shop/');
    assert.deepEqual(
      site.at('/reply').map(({ headers }) => [headers['agentenv-rollout'], headers['agentenv-actor']]),
      rollouts.map(({ id }) => [id, 'world']),
    );
    await rollouts[0].post('/reset');
    await rollouts[0].visit('/shop/');
    assert.equal(new Set(executor.messages.map(({ contextId }) => contextId)).size, 3);
    const { text } = executor.messages[1].parts[1];
    assert.ok(
      text.includes(`${rollouts[1].url}/website/shop/`) &&
        text.includes((await rollouts[1].as('host'))['agentenv-role-key']),
    );
  });

  it('cannot be posed as, even if its role is open, and marks the env if it comes without its key', async () => {
    const claim = { headers: { 'agentenv-role': 'host' } };
    const { site, env } = await withExecutor(() => env.visit('/shop/reply', claim));
    assert.equal((await env.visit('/shop/reply', claim)).status, 403);
    assert.equal((await env.call('list_website_urls', {}, claim.headers)).status, 403);
    await assert.rejects(env.rollout({ role: 'host' }), /must not be an executor's/);
    assert.deepEqual(await troubles(env), []);
    await env.visit('/shop/');
    assert.deepEqual([site.at('/reply'), await troubles(env)], [[], ['executor_refused scenario']]);
  });
});

describe('memory for bodies', () => {
  it("is taken only by bytes that have come, and one rollout's flood is its own", async () => {
    const server = await startMcpServer({ echo: () => {} });
    const env = await newEnv({ servers: { main: { url: server.url, allowShared: true } } });
    const [flooding, other] = await Promise.all([env.rollout(), env.rollout()]);
    const megabytes = 'x'.repeat(3 << 20);
    const idle = await Promise.all(Array.from({ length: 100 }, () => halfSent(flooding, '/step', 'x', 8 << 20)));
    assert.equal((await flooding.call('echo', { megabytes })).status, 200);

    const sending = await Promise.all(
      Array.from({ length: 6 }, () => halfSent(flooding, '/step', 'x'.repeat(7 << 20))),
    );
    await eventually(async () => assert.deepEqual(await troubles(flooding), ['not_served agent']));
    assert.deepEqual([(await other.call('echo', { megabytes })).status, await troubles(other)], [200, []]);
    for (const { hangUp } of [...idle, ...sending]) hangUp();
  });

  it('refuses a tool call of too many values, but not a string that only looks so', async () => {
    const server = await startMcpServer({ echo: () => {} });
    const env = await newEnv({ servers: { main: { url: server.url } } });
    const values = Array(30_000).fill('"');
    const { status, body } = await env.call('echo', { values });
    assert.deepEqual([status, body.error], [413, 'the body holds over 20000 values; send bulk data as one string']);
    assert.equal((await env.call('echo', { values: JSON.stringify(values) })).status, 200);
  });
});

describe("a parent's reset", () => {
  it('marks the rollouts whose shared data it restores', async () => {
    const params = { methods: { restore: { endpoint: '/restore' } } };
    const card = { capabilities: { extensions: [{ uri: 'urn:agentenv:website/v1', params }] } };
    const { env } = await shop({ 'GET /.well-known/agent-env.json': () => card }, {});
    const rollout = await env.rollout();
    await rollout.visit('/shop/');
    await env.post('/reset');
    assert.deepEqual(await troubles(rollout), ['site_shared scenario']);
  });
});
