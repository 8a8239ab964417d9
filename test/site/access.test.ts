import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { z } from '../../site/index.ts';
import { as, cleanUp, EXT, inEnv, inRollout, ROLE_KEY, ROOT, seedFile, startSite } from './support.ts';

const cookieFrom = ({ headers }) => ({ cookie: headers['set-cookie'][0].split(';')[0] });

const start = (deployment = {}, options = {}) =>
  startSite(
    { data: seedFile({ current_user: 'u1' }), ...options },
    (api) => {
      api.get('/api/me', ({ user, role }) => ({ user, role }));
      api.post('/api/sign-in', { body: { user: z.string() } }, (c) => c.signIn(c.body.user));
      const ban = { name: 'ban', roles: ['admin'], body: { days: z.int() }, tool: true };
      api.post('/api/bans/:who', ban, (c) => c.store('bans').insert({ ...c.params, ...c.body }));
    },
    deployment,
  );

describe('site access', () => {
  afterEach(cleanUp);

  it('believes a role only with its key, and refuses before binding', async () => {
    const site = await start();
    assert.equal((await site.get('/api/me', as('admin'))).json.role, 'admin');
    assert.equal((await site.post('/api/bans/u2', { days: 1 }, as('admin'))).status, 200);
    for (const headers of [
      {},
      { 'agentenv-role': 'admin' },
      { ...as('admin'), 'agentenv-role-key': 'x' },
      as('clerk'),
    ]) {
      assert.equal((await site.post('/api/bans/u2', '{', headers)).json.code, 'forbidden');
    }
  });

  it('closes role routes when no key is set', async () => {
    const site = await start({ roleKey: '' });
    assert.equal(
      (await site.post('/api/bans/u2', { days: 1 }, { ...as('admin'), 'agentenv-role-key': '' })).status,
      403,
    );
  });

  it('starts as the acting user, then follows signing in and out', async () => {
    const site = await start();
    const userWith = async (headers) => (await site.get('/api/me', headers)).json.user;
    const first = await site.get('/api/session');
    assert.deepEqual(first.json, { user: 'u1', role: 'default', signed_in: true });
    assert.match(
      first.headers['set-cookie'][0],
      /^agentenv_session_shop=.+; Max-Age=604800; Path=\/; HttpOnly; SameSite=Lax$/,
    );
    const signedIn = cookieFrom(await site.post('/api/sign-in', { user: 'u2' }));
    assert.equal(await userWith(signedIn), 'u2');
    assert.equal(await userWith({ cookie: `${signedIn.cookie}0` }), 'u1');
    assert.equal(await userWith({ ...signedIn, ...inRollout('other') }), 'u1');
    assert.equal(await userWith(cookieFrom(await site.send('DELETE', '/api/session'))), null);
    const [{ name, value }] = (await site.post(`${EXT}/session`, { user: 'u3' })).json.cookies;
    assert.equal(await userWith({ cookie: `${name}=${value}` }), 'u3');
  });

  it('names the session cookie after the site', async () => {
    const site = await start({ name: 'my shop' });
    assert.match(cookieFrom(await site.get('/api/session')).cookie, /^agentenv_session_my_shop~[0-9a-f]{12}=/);
  });

  it('guards the data plane, every extension and /go with the control token', async () => {
    const site = await start({ controlToken: 'secret' });
    const { extensions } = (await site.get('/.well-known/agent-env.json')).json.capabilities;
    const guarded = extensions.flatMap(({ params }) => Object.values(params.methods));
    guarded.push({ method: 'POST', endpoint: '/agentenv' }, { method: 'GET', endpoint: '/go' });
    assert.equal(guarded.length, 9);
    for (const { method, endpoint } of guarded) {
      const statusWith = async (headers) => (await site.send(method, endpoint, undefined, headers)).status;
      assert.deepEqual([await statusWith({}), await statusWith({ authorization: 'Bearer x' })], [401, 401], endpoint);
      assert.notEqual(await statusWith({ authorization: 'Bearer secret' }), 401, endpoint);
    }
    assert.equal((await site.get('/api/health')).status, 200);
  });

  it('reports ready checks on the health path and the ready operation', async () => {
    const ready = {
      stocked: ({ store }) => store('items').all().length,
      indexed: ({ store }) => store('items').get(1).id,
    };
    const site = await start({}, { health: '/up', ready });
    const [health, readiness] = [await site.get('/up'), await site.get(`${EXT}/ready`)];
    assert.deepEqual([health.status, health.json.waiting_for], [503, ['stocked', 'indexed']]);
    assert.deepEqual([readiness.status, readiness.json.ready], [200, false]);
    await site.add({ items: [{ id: 1 }] });
    assert.deepEqual([(await site.get('/up')).status, (await site.get(`${EXT}/ready`)).json.ready], [200, true]);
  });

  it('offers a route as a tool, with its roles, rollout, actor and idempotency key', async () => {
    const site = await start();
    const client = new Client({ name: 'test', version: '1' });
    const requestInit = { headers: { 'agentenv-role-key': ROLE_KEY } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${site.url}/mcp`), { requestInit }));
    assert.deepEqual(client.getServerCapabilities().experimental.stagecue, {
      rollouts: true,
      envs: true,
      idempotency: true,
    });
    const { tools } = await client.listTools();
    assert.deepEqual(
      tools.map(({ name, inputSchema }) => [name, inputSchema.required]),
      [['ban', ['who', 'days']]],
    );

    const call = { name: 'ban', arguments: { who: 'u2', days: 3 } };
    const meta = { role: 'admin', rollout: 'r_1', actor: 'world', idempotencyKey: 'k' };
    const _meta = Object.fromEntries(Object.entries(meta).map(([name, value]) => [`agentenv.io/${name}`, value]));
    assert.match((await client.callTool(call)).content[0].text, /needs the role admin/);
    const refused = await client.callTool({ name: 'ban', arguments: { who: 'u2' }, _meta });
    assert.deepEqual([refused.isError, JSON.parse(refused.content[0].text).code], [true, 'invalid_params']);
    for (const _ of [1, 2]) {
      assert.deepEqual((await client.callTool({ ...call, _meta })).structuredContent, { id: 1, who: 'u2', days: 3 });
    }
    await client.close();
    assert.deepEqual((await site.state(inRollout('r_1'))).changed_by, {
      bans: [{ id: 1, by: ['world'], added_by: 'world' }],
    });
    assert.deepEqual((await site.state()).state_diff, {});
  });

  it('refuses a rollout, env or actor without the role key or the control token, and writes nothing', async () => {
    const declare = (api) => api.post('/api/add', { name: 'add', tool: true }, (c) => c.store('items').insert({}));
    const site = await startSite({}, declare, { controlToken: 'secret' });
    const token = { authorization: 'Bearer secret' };
    const ways = Object.entries({ rollout: 'r1', env: 'e1', actor: 'world' }).flatMap(([claim, value]) => [
      (shown) => site.post('/api/add', {}, { [`agentenv-${claim}`]: value, ...shown }),
      (shown) => site.callTool('add', { [`agentenv.io/${claim}`]: value }, shown),
    ]);
    const counts = () =>
      Promise.all(
        [{}, inRollout('r1'), inEnv('e1')].map(async (at) => (await site.exported({ ...at, ...token })).items?.length),
      );
    for (const shown of [{}, { 'agentenv-role-key': 'x' }, { authorization: 'Bearer x' }]) {
      for (const send of ways) {
        const { status, json } = await send(shown);
        assert.deepEqual([status, json.code], [403, 'role_key_required']);
        assert.match(json.error, /agentenv.+(rollout|env|actor).* needs the site's role key/);
      }
    }
    assert.deepEqual(await counts(), [undefined, undefined, undefined]);
    for (const shown of [token, { 'agentenv-role-key': ROLE_KEY }]) for (const send of ways) await send(shown);
    assert.deepEqual(await counts(), [4, 4, 4]);

    const open = await startSite({}, declare, { roleKey: '' });
    await open.post('/api/add', {}, { 'agentenv-rollout': 'r1' });
    assert.deepEqual([await open.exported(), await open.exported(inRollout('r1'))], [{}, { items: [{ id: 1 }] }]);
  });

  it("keeps the site's secrets from a handler, tool or mounted app that echoes headers", async () => {
    const mount = (ctx) => Object.assign(ctx, { body: [ctx.headers, ctx.req.rawHeaders] });
    const declare = (api) => api.get('/echo', { name: 'echo', tool: true }, (c) => c.headers);
    const site = await startSite({ mount }, declare, { controlToken: 'hush-token', roleKey: 'hush-key' });
    const sent = { 'agentenv-role-key': 'hush-key', authorization: 'Bearer hush-token', 'x-other': 'echoed' };
    for (const answer of [site.get('/echo', sent), site.get('/mounted', sent), site.callTool('echo', {}, sent)]) {
      assert.deepEqual([...new Set((await answer).text.match(/hush|echoed/g))], ['echoed']);
    }
    assert.equal((await site.get('/echo', { authorization: 'Bearer mine' })).json.authorization, 'Bearer mine');
  });

  it('listens on loopback, and loads no Temporal or Postgres code', () => {
    const refuse = `export const resolve = (name, context, next) => {
      if (/temporal|pglite|^pg\\b/.test(name)) throw new Error(name);
      return next(name, context);
    };`;
    const script = `(await import('node:module')).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(refuse)}`)});
      const site = await (await import('stagecue/site')).createSite({ name: 'a' }).listen();
      console.log(site.url);
      await site.close();`;
    const options = { cwd: ROOT, env: { PORT: '0' }, encoding: 'utf8' } as const;
    assert.match(
      execFileSync(process.execPath, ['--input-type=module', '-e', script], options),
      /^http:\/\/127\.0\.0\.1:/,
    );
  });
});
