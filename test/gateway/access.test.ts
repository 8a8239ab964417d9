import assert from 'node:assert/strict';
import http from 'node:http';
import { posix } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import fc from 'fast-check';
import { ENV_ROUTES } from '../../api/env-routes.ts';
import { asOperator, newEnv, send, sharedStack, TOKEN } from '../support/stack.ts';
import { startMcpServer, startSite } from '../support/upstreams.ts';

const card = {
  url: '/agentenv',
  capabilities: { extensions: [{ uri: 'urn:example:admin/v1', params: { endpoint: '/operator' } }] },
};

/** Unlike fetch, this sends the path as it is spelt. */
const statusOf = (origin, path, method = 'GET') =>
  new Promise((resolve, reject) =>
    http
      .request(origin, { path, method }, (answer) => resolve(answer.resume().statusCode))
      .on('error', reject)
      .end(),
  );

describe('who may do what', () => {
  let site;
  let env;
  let origin;

  before(async () => {
    site = await startSite({ 'GET /.well-known/agent-env.json': () => card });
    origin = (await sharedStack()).gateway.url;
    env = await newEnv({
      websites: { shop: { url: site.url, controlToken: 'site-token', roleKey: 'site-key' } },
      servers: { mail: { url: (await startMcpServer({ send: () => {} })).url } },
      roles: { solver: { open: true } },
      triggers: [
        { id: 'admin-came', when: { type: 'website', app: 'shop', roles: ['admin'], repeat: true }, actions: [] },
      ],
    });
  });

  beforeEach(() => {
    site.requests.length = 0;
  });

  it('opens only the agent routes without the token', async () => {
    const opened = [];
    for (const { method, path, perEnv } of Object.values(ENV_ROUTES) as any[]) {
      const url = (perEnv ? env.url : origin) + path.replace(':id', env.id).replace(':role', 'admin');
      const answer = await fetch(url, { method, headers: { authorization: `Bearer ${TOKEN}x` } });
      await answer.body?.cancel();
      if (answer.status !== 401) opened.push(path);
    }
    assert.deepEqual([...new Set(opened)].sort(), [
      '/.well-known/agent-env.json',
      '/clock/time',
      '/healthz',
      '/mcp',
      '/proxy-ca.pem',
      '/step',
    ]);
    const { status, body } = await send(`${env.url}/anything`);
    assert.deepEqual([status, body.ok], [401, false]);
    assert.match(body.error, /this route takes the env's control token/);
    assert.equal((await env.control('GET', '/anything')).status, 404);
    assert.equal((await env.control('GET', '/triggers/register')).status, 405);
  });

  it('refuses a forged role everywhere, and never credits a trigger to it', async () => {
    const other = await newEnv();
    for (const headers of [
      { 'agentenv-role': 'admin' },
      { 'agentenv-role': 'admin', 'agentenv-role-key': 'site-key' },
      await other.as('admin'),
    ]) {
      for (const route of ['website', 'svc']) {
        const { status, body } = await send(`${env.url}/${route}/shop/`, { headers });
        assert.deepEqual([status, body.ok], [403, false]);
        assert.match(body.error, /role 'admin' .*AgentEnv-Role-Key/);
      }
      assert.equal((await env.call('send', {}, headers)).status, 403);
    }
    assert.deepEqual([site.requests, await env.kinds()], [[], ['added']]);

    await env.visit('/shop/', { headers: await env.as('admin') });
    await env.visit('/shop/', { headers: { 'agentenv-role': ' solver ' } });
    assert.deepEqual(
      site.requests.map(({ headers }) => [headers['agentenv-role'], headers['agentenv-role-key']]),
      [
        ['admin', 'site-key'],
        ['solver', 'site-key'],
      ],
    );
    await env.reaches('admin-came', { fire_count: 1 });
  });

  it("lets no client send the gateway's own headers", async () => {
    await env.visit('/shop/', {
      headers: {
        'agentenv-env': 'e1',
        'agentenv-rollout': 'r1',
        'agentenv-actor': 'world',
        agentenv_role: 'admin',
        'agentenv-gateway': '0',
      },
    });
    const sent = Object.entries(site.requests[0].headers).filter(([name]) => name.startsWith('agentenv'));
    const { 'agentenv-env': dataKey, ...others } = Object.fromEntries(sent);
    assert.ok(dataKey.startsWith(env.id));
    assert.deepEqual(others, {
      'agentenv-role': 'default',
      'agentenv-role-key': 'site-key',
      'agentenv-gateway': '1',
    });
  });

  it("keeps a site's control paths for the operator, and its token from the site", async () => {
    for (const path of ['/agentenv', '/agentenv/ext/x', '/go', '/operator/wipe']) {
      assert.equal((await env.visit(`/shop${path}`)).status, 404);
      assert.equal((await send(`${env.url}/svc/shop${path}`)).status, 401);
    }
    assert.equal((await send(`${env.url}/svc/mcp-mail/mcp`, { body: {} })).status, 401);
    assert.deepEqual(site.requests, []);

    for (const path of ['/svc/shop/go', '/svc/shop/orders', '/website/shop/orders'])
      await asOperator(env.url + path, 'GET');
    await env.visit('/shop/orders', { headers: { authorization: 'Bearer the-agents-own' } });
    assert.deepEqual(
      site.requests.map(({ headers }) => headers.authorization),
      ['Bearer site-token', undefined, undefined, 'Bearer the-agents-own'],
    );
  });

  it('has no spelling of a path that gets round the token, or gives a 500', async () => {
    const noise = fc.constantFrom(
      '',
      '',
      '/',
      '/.',
      '/x/..',
      '/%2e',
      '/x/%2E%2e',
      '/x%2f..',
      '\\',
      '/;a=b',
      '/%00',
      '/%',
      '/%252e',
      '/..',
    );
    const respelt = (path) =>
      fc
        .tuple(
          ...path
            .split('/')
            .slice(1)
            .map((segment) =>
              fc
                .tuple(
                  noise,
                  fc.constantFrom(
                    segment,
                    segment,
                    segment.toUpperCase(),
                    `%${segment.charCodeAt(0).toString(16)}${segment.slice(1)}`,
                  ),
                )
                .map(([before, name]) => `${before}/${name}`),
            ),
          fc.constantFrom('', '/', '?', '#', ';x', '/.'),
        )
        .map((parts) => parts.join(''));
    const root = `/envs/${env.id}`;
    const paths = fc.oneof(
      ...['/triggers/state', '/trajectory', '/clock/state'].map((path) => respelt(root + path)),
      respelt(`/api/envs/${env.id}`),
      ...['/agentenv', '/go', '/operator/wipe'].flatMap((path) =>
        ['svc', 'website'].map((route) => respelt(path).map((rest) => `${root}/${route}/shop${rest}`)),
      ),
    );
    await fc.assert(
      fc.asyncProperty(paths, async (path) => {
        site.requests.length = 0;
        const status = await statusOf(origin, path);
        const reached = site.requests.map(({ url }) => posix.normalize(percentDecode(url.split('?')[0])).toLowerCase());
        assert.ok(reached.length > 0 || [400, 401, 404].includes(status as number), `answered ${status}`);
        for (const sitePath of reached) assert.doesNotMatch(sitePath, /^\/(agentenv(\/|$)|operator(\/|$)|go\/?$)/);
      }),
      { seed: 7, numRuns: 600 },
    );
  });
});
