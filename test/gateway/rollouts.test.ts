import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSite, z } from '../../site/index.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { asOperator, newEnv, send, sharedStack } from '../support/stack.ts';
import { gate, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const clock = { virtual_time: '2030-01-07T09:00:00Z', virtual_seconds_per_real_second: 0 };
const onHome = (actions) => ({
  id: 'welcome',
  when: { type: 'website', app: 'notes', path: { equals: '/home' } },
  barrier: { at: 'provoking_call' },
  actions,
});
const addNote = (text) => ({ type: 'http', app: 'notes', method: 'POST', path: '/notes', body: { text } });

async function notesSite({ port = 0, beforeAdding = async (_) => {} } = {}) {
  const site = createSite({ name: 'notes' });
  site.api.get('/home', {}, ({ store, now }: any) => ({
    notes: store('notes')
      .all()
      .map(({ text }) => text),
    now: now(),
  }));
  site.api.post(
    '/notes',
    { name: 'add_note', tool: true, body: z.object({ text: z.string() }) },
    async ({ store, body }: any) => {
      await beforeAdding(body.text);
      return store('notes').insert(body);
    },
  );
  const running = await site.listen({ port: port || (await unusedPort()), controlToken: 'site-token' });
  let closing;
  const close = () => {
    closing ??= running.close();
    return closing;
  };
  atExit(close);
  return { url: running.url, close, upstream: { url: running.url, controlToken: 'site-token' } };
}

const notesIn = async (env) => (await env.visit('/notes/home')).body.notes;

describe('a rollout', () => {
  it('starts from the seed with every trigger armed, and keeps its data, clock and log apart', async () => {
    const { upstream } = await notesSite();
    const env = await newEnv({
      websites: { notes: upstream },
      servers: { notes: { ...upstream, url: `${upstream.url}/mcp` } },
      clock,
      open: true,
      triggers: [onHome([addNote('from the world')])],
    });
    await env.visit('/notes/home');
    await env.put('/clock/advance', { virtual_time: '2031-01-01T00:00:00Z' });

    const [a, b] = await Promise.all([env.rollout(), env.rollout()]);
    assert.match(a.id, /^r[0-9a-f]{32}$/);
    assert.deepEqual([a.created.sites, a.created.shared], [{ notes: `${a.url}/website/notes/` }, []]);
    await a.put('/clock/advance', { virtual_time: '2030-02-01T00:00:00Z' });
    await a.call('add_note', { text: 'by tool' });
    assert.deepEqual((await a.visit('/notes/home?secret=1')).body, {
      notes: ['by tool'],
      now: '2030-02-01T00:00:00.000Z',
    });
    assert.deepEqual((await b.visit('/notes/home', { headers: { 'agentenv-rollout': a.id } })).body, {
      notes: [],
      now: '2030-01-07T09:00:00.000Z',
    });
    assert.deepEqual(await Promise.all([env, a, b].map(notesIn)), [
      ['from the world'],
      ['by tool', 'from the world'],
      ['from the world'],
    ]);

    const { valid, triggers, sites } = await a.settle();
    assert.deepEqual([valid, triggers[0].fire_count], [true, 1]);
    assert.deepEqual(
      sites.notes.state_diff.notes.added.map(({ text }) => text),
      ['by tool', 'from the world'],
    );
    assert.deepEqual(
      sites.notes.changed_by.notes.map(({ by }) => by),
      [['agent'], ['world']],
    );
    const { route, service, method, path, status, role } = (await a.trajectory()).find(
      ({ event_type }) => event_type === 'http_request',
    );
    assert.deepEqual(
      [route, service, method, path, status, role],
      ['website', 'notes', 'GET', '/home', 200, 'default'],
    );
    assert.ok(!(await env.trajectory()).some(({ event_type }) => event_type === 'http_request'));
  });

  it('is made once for one Idempotency-Key, however many copies race', async () => {
    const env = await newEnv({ websites: { notes: (await notesSite()).upstream } });
    const { gateway } = await sharedStack();
    const create = (key) =>
      asOperator(`${gateway.url}/api/envs/${env.id}/rollouts`, 'POST', {}, { 'idempotency-key': key });
    const answers = await Promise.all([...Array(10).fill('a'), 'b'].map(create));
    assert.deepEqual([...new Set(answers.map(({ status }) => status))], [201]);
    const { envs } = (await asOperator(`${gateway.url}/api/envs?parent=${env.id}`, 'GET')).body;
    assert.deepEqual(envs.map(({ id }) => id).sort(), [...new Set(answers.map(({ body }) => body.id))].sort());
    assert.equal(envs.length, 2);
  });

  it('gives its role to a bare browser, has keys of its own, and closes /svc/ unless the env opens it', async () => {
    const site = await startSite();
    const websites = { shop: { url: site.url } };
    const env = await newEnv({ websites });
    const rollout = await env.rollout({ role: 'solver' });
    await rollout.visit('/shop/');
    assert.deepEqual(
      [site.requests[0].headers['agentenv-role'], site.requests[0].headers['agentenv-rollout']],
      ['solver', rollout.id],
    );
    assert.equal((await rollout.visit('/shop/', { headers: await env.as('admin') })).status, 403);
    assert.equal((await send(`${rollout.url}/svc/shop/`)).status, 401);
    await env.declare({ websites, open_svc: true });
    assert.equal((await send(`${(await env.rollout()).url}/svc/shop/`)).status, 200);
  });

  it('is carried to other sites by a query parameter or an address of its own, and lists what it shares', async () => {
    const [bySid, plain, own, mail] = await Promise.all([
      startSite(),
      startSite(),
      startSite(),
      startMcpServer({ send: () => {} }),
    ]);
    const env = await newEnv({
      websites: { a: { url: bySid.url, rolloutParam: 'sid' }, b: { url: plain.url }, c: { url: plain.url } },
      servers: { mail: { url: mail.url } },
      open: true,
    });
    const rollout = await env.rollout({ websites: { c: own.url } });
    assert.deepEqual(rollout.created.shared, ['b', 'mcp-mail']);
    await Promise.all([rollout.visit('/a/cart?sid=other&x=1'), rollout.visit('/c/'), rollout.call('send')]);
    assert.deepEqual(
      [bySid.requests[0].url, own.requests.length, plain.requests.length],
      [`/cart?sid=${rollout.id}&x=1`, 1, 0],
    );
    assert.equal(mail.calls[0].meta['agentenv.io/rollout'], rollout.id);
    await send(`${env.url}/svc/a/cart?sid=${rollout.id}`);
    assert.equal(bySid.requests.at(-1).url, '/cart?sid=default');
  });

  it('is not valid once its site has lost its state, or cannot be reached', async () => {
    const site = await notesSite();
    const rollout = await (await newEnv({ websites: { notes: site.upstream } })).rollout();
    const problems = async () => (await rollout.settle()).problems.map(({ kind }) => kind);
    await site.close();
    assert.deepEqual(await problems(), ['site_unreachable']);
    await notesSite({ port: Number(new URL(site.url).port) });
    assert.deepEqual(await problems(), ['site_lost_state']);
    await rollout.post('/reset');
    assert.deepEqual(await problems(), []);
  });

  it('is not valid while something is still in flight at the timeout', async () => {
    const answered = gate();
    const site = await startSite({ 'POST /slow': () => answered.opened.then(() => ({})) });
    const rollout = await (await newEnv({ websites: { shop: { url: site.url } } })).rollout();
    const visit = rollout.visit('/shop/slow', { method: 'POST' });
    await eventually(() => assert.equal(site.requests.length, 1));
    const { valid, problems } = await rollout.post('/settle', { timeout_seconds: 0.2 });
    assert.deepEqual([valid, problems[0].kind], [false, 'not_settled']);
    answered.open();
    await visit;
    assert.equal((await rollout.settle()).valid, true);
  });

  it('expires when it is idle, and frees its copy of the site', async () => {
    const site = await notesSite();
    const rollout = await (await newEnv({ websites: { notes: site.upstream } })).rollout({ ttl: 2 });
    const copy = async () =>
      (
        await send(`${site.url}/home`, {
          headers: { 'agentenv-rollout': rollout.id, authorization: 'Bearer site-token' },
        })
      ).body.notes;
    await rollout.visit('/notes/notes', { body: { text: 'mine' } });
    assert.deepEqual(await copy(), ['mine']);
    await eventually(async () => assert.deepEqual(await copy(), []));
    assert.equal((await rollout.visit('/notes/home')).status, 404);
  });
});

describe('a reset', () => {
  it('restores triggers, clock, permissions, data and logs', async () => {
    const plain = await startSite();
    const env = await newEnv({
      websites: { notes: (await notesSite()).upstream, plain: { url: plain.url } },
      clock,
      permissions: [{ action: 'disable', role: 'default', tools: ['get_time'] }],
      triggers: [onHome([addNote('hello'), { type: 'http', app: 'notes', method: 'POST', path: '/missing' }])],
    });
    await env.visit('/notes/home');
    await env.post('/tools/enable', { role: 'default', tools: '*' });
    await env.put('/clock/advance', { virtual_time: '2031-01-01T00:00:00Z' });
    assert.equal((await env.settle()).valid, false);

    assert.deepEqual(await env.post('/reset'), { ok: true, not_restored: ['plain'] });
    const { valid, triggers, sites } = await env.settle();
    assert.deepEqual(
      [valid, triggers[0].status, triggers[0].failure_count, sites.notes.state_diff],
      [true, 'armed', 0, {}],
    );
    assert.deepEqual(
      [await env.kinds(), await env.trajectory(), (await env.call('get_time')).status],
      [['added'], [], 403],
    );
    assert.deepEqual((await env.visit('/notes/home')).body, { notes: [], now: '2030-01-07T09:00:00.000Z' });
    assert.deepEqual(await notesIn(env), ['hello']);
  });

  it('waits for an action in flight, so that nothing from before lands after', async () => {
    const [reached, landed] = [gate(), gate()];
    const site = await notesSite({ beforeAdding: () => reached.open() ?? landed.opened });
    const env = await newEnv({
      websites: { notes: site.upstream },
      triggers: [{ ...onHome([addNote('first'), addNote('second')]), barrier: null }],
    });
    await env.visit('/notes/home');
    await reached.opened;
    const reset = env.post('/reset');
    assert.equal(await Promise.race([reset, sleep(500, 'still waiting')]), 'still waiting');
    landed.open();
    await reset;
    assert.deepEqual([(await env.settle()).sites.notes.state_diff, await env.kinds()], [{}, ['added']]);
  });
});
