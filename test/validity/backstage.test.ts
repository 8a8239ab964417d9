// Ways round the triggers, and into what the agent is graded on.
import assert from 'node:assert/strict';
import { answering, each, shop } from '../gateway/shop.ts';
import { sendRaw } from '../support/raw.ts';
import { asOperator, envAt, newEnv, runGateway, send, sharedStack, TOKEN } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';

const CARD = 'GET /.well-known/agent-env.json';
const LIST = JSON.stringify({ action: 'list_tools' });
const operator = { authorization: `Bearer ${TOKEN}` };

describe('an env that has rollouts', () => {
  it('refuses callers with no secret, until its rollouts are gone or it is open', async () => {
    const { gateway } = await sharedStack();
    const clock = { virtual_time: '2030-01-01T00:00:00Z' };
    const { site, env } = await shop({}, { clock });
    const rollout = await env.rollout();
    const statuses = async (headers = {}) =>
      Promise.all(
        [['/website/shop/'], ['/svc/shop/'], ['/step', LIST], ['/.well-known/agent-env.json'], ['/clock/time']].map(
          async ([path, body]) => (await send(env.url + path, { body, headers })).status,
        ),
      );
    assert.deepEqual([await statuses(), site.requests], [[403, 403, 403, 403, 200], []]);
    assert.match((await env.visit('/shop/')).body.error, /has rollouts.*'open: true'/);
    const served = Array(5).fill(200);
    assert.deepEqual([await statuses(operator), await statuses(await env.as('host'))], [served, served]);

    await env.declare({ websites: { shop: { url: site.url } }, clock, open: true });
    assert.deepEqual(await statuses(), served);
    await env.declare({ websites: { shop: { url: site.url } }, clock });
    await asOperator(`${gateway.url}/api/envs/${rollout.id}`, 'DELETE');
    assert.deepEqual(await statuses(), served);
  });

  it("takes the console's link, whose pass is good for it alone and reaches no site", async () => {
    const [{ site, env }, other] = await Promise.all([shop({}), shop({})]);
    await Promise.all([env.rollout(), other.env.rollout()]);
    const { status, headers } = await send(env.declared.visit.shop);
    assert.deepEqual([status, headers.get('location')], [303, `/envs/${env.id}/website/shop/`]);
    const cookie = `a=1; ${headers.get('set-cookie').split(';')[0]}; b=2`;
    const statuses = await Promise.all(
      [env, other.env].map(async ({ visit }) => (await visit('/shop/', { headers: { cookie } })).status),
    );
    assert.deepEqual([statuses, site.requests.map(({ headers }) => headers.cookie)], [[200, 403], ['a=1; b=2']]);
  });
});

describe('the gateway', () => {
  it('keeps /svc/ from being a way round a trigger', async () => {
    const triggers = [each('t', { method: 'POST' })];
    const [closed, open] = await Promise.all([shop({}, { triggers }), shop({}, { triggers, open_svc: true })]);
    const statusAt = async ({ env }, method) => (await send(`${env.url}/svc/shop/`, { method })).status;
    assert.deepEqual(
      [await statusAt(closed, 'POST'), await statusAt(closed, 'GET'), await statusAt(open, 'POST')],
      [401, 200, 200],
    );
  });

  it('closes /go on a site with a rolloutParam and no card', async () => {
    const site = await startSite();
    const rollout = await (await newEnv({ websites: { shop: { url: site.url, rolloutParam: 'sid' } } })).rollout();
    for (const path of ['/go', '/go/', '/%67o', '/x/../go'])
      assert.equal((await sendRaw(rollout, `/website/shop${path}`)).status, 404);
    assert.deepEqual(site.requests, []);
  });

  it("serves a site that fails on unknown paths, and keeps a former card's paths closed after a restart", async () => {
    const { env: failing } = await shop({ [CARD]: answering(500) });
    const rollout = await failing.rollout();
    assert.deepEqual([(await rollout.visit('/shop/')).status, (await rollout.settle()).valid], [200, true]);

    const routes: any = {
      [CARD]: () => ({ capabilities: { extensions: [{ uri: 'x', params: { endpoint: '/wipe' } }] } }),
    };
    const { env } = await shop(routes);
    await env.settle();
    routes[CARD] = answering(500);
    const restarted = await runGateway((await sharedStack()).addresses);
    const { visit } = envAt(restarted.url, env.id);
    const statuses = await Promise.all(
      ['/', '/wipe', '/go', '/agentenv'].map(async (path) => (await visit(`/shop${path}`)).status),
    );
    assert.deepEqual(statuses, [200, 404, 404, 404]);
    await restarted.stop();
  });

  it("answers neither a stranger's host name nor another origin's page, unless it is told to", async () => {
    const options = { allowHost: ['tools.test'], publicUrl: 'https://cue.test', internalUrl: 'http://gateway:7400' };
    const gateway = await runGateway((await sharedStack()).addresses, options);
    const env = envAt(gateway.url, (await shop({})).env.id);
    const page = (headers) => sendRaw(env, '/website/shop/', { headers });
    const tools = (headers, path = '/step') =>
      sendRaw(env, path, { body: LIST, headers: { 'content-type': 'text/plain', ...headers } });

    const refused = await Promise.all([
      page({ host: 'stranger.test' }),
      page({ host: 'localhost.stranger.test:7400' }),
      tools({ host: 'stranger.test', origin: 'http://stranger.test' }),
      tools({ origin: 'https://stranger.test' }),
      tools({ origin: 'http://127.0.0.1:1' }, '/mcp'),
      tools({ origin: 'null' }),
    ]);
    for (const { status, text } of refused) assert.deepEqual([status, /--allow-host/.test(text)], [403, true]);
    const served = await Promise.all([
      ...['localhost:1', '[::1]', '192.0.2.1', 'cue.test', 'gateway:7400', 'TOOLS.test:8'].map((host) =>
        page({ host }),
      ),
      page({ host: 'stranger.test', ...operator }),
      tools({ origin: gateway.url }),
      tools({ origin: 'http://tools.test:3000' }),
      tools({ origin: 'https://stranger.test', ...operator }),
    ]);
    assert.deepEqual(
      served.map(({ status }) => status),
      Array(served.length).fill(200),
    );
    await gateway.stop();
  });
});
