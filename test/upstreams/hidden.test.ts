import assert from 'node:assert/strict';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { asOperator, newEnv, send } from '../support/stack.ts';
import { startExecutor, startMcpServer, startSite } from '../support/upstreams.ts';
import { act, LANDED } from './tracker.ts';

const withCard = (name) => startSite({ 'GET /.well-known/agent-env.json': () => ({ name, capabilities: {} }) });

const atHost = (gateway, host) =>
  new Promise((resolve) =>
    get(new URL(gateway).origin, { headers: { host } }, async (res) => resolve([res.statusCode, await text(res)])),
  );

describe('a hidden site or server', () => {
  let backstage;
  let document;
  before(async () => {
    backstage = await withCard('backstage');
    const [app, helper] = [await withCard('app'), await startMcpServer({ wipe: () => {} })];
    document = {
      websites: { backstage: { url: backstage.url, hidden: true }, app: { url: app.url } },
      servers: { backstage: { url: helper.url, hidden: true } },
    };
  });

  it('answers an agent exactly as a name that does not exist', async () => {
    const [env, open, parent] = await Promise.all(
      [{}, { open_svc: true }, {}].map((more) => newEnv({ ...document, ...more })),
    );
    const before = backstage.requests.length;
    for (const { id, url } of [env, open, parent, await parent.rollout()]) {
      const answers = async (name) => {
        const all = await Promise.all([
          send(`${url}/website/${name}/`),
          send(`${url}/website/${name}`, { headers: { accept: 'text/html' } }),
          send(`${url}/website/${name}/x`, { body: {}, headers: { 'agentenv-role': 'admin' } }),
          asOperator(`${url}/website/${name}/`, 'GET'),
          send(`${url}/svc/${name}/`, { headers: { authorization: 'Bearer wrong' } }),
          send(`${url}/svc/${name}/.well-known/agent-env.json`),
          send(`${url}/svc/mcp-${name}/mcp`, { body: {} }),
          send(`${new URL(url).origin}/app.css`, { headers: { referer: `${url}/website/${name}/` } }),
        ]);
        const seen = all.map(({ status, headers, body }) => [
          status,
          [...headers].filter(([key]) => key !== 'date'),
          body,
        ]);
        return JSON.stringify([seen, await atHost(url, `${name}--${id}.localhost`)]).replaceAll(name, '<name>');
      };
      assert.equal(await answers('backstage'), await answers('elsewhere'));
    }
    assert.equal(backstage.requests.length, before);
  });

  it("is in no card, no list of addresses and no executor's invitation", async () => {
    const executor = await startExecutor();
    const env = await newEnv({ ...document, executor: { a2a_url: executor.url, role: 'clerk' } });
    const rollout = await env.rollout();
    await act(rollout, { type: 'nl', instruction: 'Go.' });
    const { sites, hosts } = rollout.created;
    const card = await send(`${rollout.url}/.well-known/agent-env.json`);
    const listed = await rollout.call('list_website_urls');
    for (const shown of [sites, hosts, card.body.children_environments, listed.body, executor.messages[0]]) {
      assert.match(JSON.stringify(shown), /app/);
      assert.doesNotMatch(JSON.stringify(shown), /backstage/);
    }
    const { body } = await send(
      `${(await newEnv({ websites: { backstage: document.websites.backstage } })).url}/step`,
      {
        body: { action: 'list_tools' },
      },
    );
    assert.deepEqual(body.tools, []);
  });

  it('does not take from the card a site that has its address', async () => {
    const env = await newEnv({ websites: { backstage: document.websites.backstage, front: { url: backstage.url } } });
    assert.equal((await env.get('/.well-known/agent-env.json')).children_environments.length, 1);
  });

  it('serves actions, checks and the operator, and is in the report', async () => {
    const rollout = await (await newEnv(document)).rollout();
    const verify = { http: { app: 'backstage', path: '/read' }, predicate: { exists: true } };
    assert.deepEqual((await act(rollout, { app: 'backstage', path: '/write', verify })).kinds, [
      'verify_ok',
      ...LANDED,
    ]);
    assert.deepEqual(await rollout.get('/svc/backstage/look'), { ok: true });
    assert.deepEqual((await rollout.control('GET', '/svc/mcp-backstage/look')).body, {});
    const { valid, sites } = await rollout.settle();
    assert.deepEqual([valid, Object.keys(sites).sort()], [true, ['app', 'backstage']]);
  });

  it('cannot be reached through a site with no card that serves it, nor can any other server', async () => {
    const site = await startSite();
    const servers = { a: { website: 'app', hidden: true }, shown: { url: `${site.url}/api/tools?team=7` } };
    const env = await newEnv({ websites: { app: { url: site.url } }, servers });
    for (const path of ['/mcp', '/MCP/', '//mcp', '/api/tools'])
      assert.equal((await env.visit(`/app${path}`, { body: {} })).status, 404);
    assert.equal((await env.visit('/app/page')).status, 200);
  });

  it('cannot be watched by a trigger, which would never fire', async () => {
    const env = await newEnv(document);
    const trigger = { when: { type: 'website', app: 'backstage' }, actions: [] };
    await assert.rejects(env.register(trigger), /when.app names 'backstage', which is hidden/);
    const onTool = { when: { type: 'action', tool: 'wipe' }, actions: [] };
    await assert.rejects(env.register(onTool), /when.tool names 'wipe', whose server is hidden/);
  });
});
