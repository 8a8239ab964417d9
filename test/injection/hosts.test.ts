import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import dns from 'node:dns';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { WebSocketServer } from 'ws';
import { Stagecue } from '../../client/index.ts';
import { newPage } from '../support/browser.ts';
import { unusedPort } from '../support/ports.ts';
import { scratchDir } from '../support/services.ts';
import { envAt, newEnv, runGateway, send, sharedStack, TOKEN, troubles } from '../support/stack.ts';
import { sendJson, serve, startSite } from '../support/upstreams.ts';

const SHOP = 'https://shop.example.com';
const page = (html) => (_, res) => res.writeHead(200, { 'content-type': 'text/html' }).end(html);

describe('the gateway as a proxy', () => {
  let gateway;
  let cue;
  let trusted;

  before(async () => {
    ({ gateway } = await sharedStack());
    cue = new Stagecue({ url: gateway.url, token: TOKEN });
    trusted = join(scratchDir(), 'ca.pem');
    writeFileSync(trusted, await cue.proxyCertificate());
  });

  async function shop(routes = {}, document = {}, start = {}) {
    const site = await startSite(routes);
    const websites = { shop: { url: site.url, allowShared: true, domains: ['Shop.example.com', '*.cdn.example.com'] } };
    const env = await newEnv({ websites, ...document });
    const rollout = await cue.env(env.id).createRollout(start);
    return { site, env, rollout, operator: envAt(gateway.url, rollout.id) };
  }

  /** Gives the body and the status, or curl's complaint. */
  async function curl({ proxyUrl }, ...args) {
    const env = { PATH: process.env.PATH, https_proxy: proxyUrl, http_proxy: proxyUrl };
    const command = ['-sS', '--cacert', trusted, '-w', ' %{http_code}', ...args];
    const { stdout, stderr } = await promisify(execFile)('curl', command, { env }).catch((error) => error);
    return stderr || stdout;
  }

  const refusals = async (operator) =>
    (await operator.trajectory())
      .filter(({ event_type }) => event_type === 'host_refused')
      .map(({ method, host, port }) => `${method} ${host}:${port}`);

  it('serves a site at its own root, to curl, with triggers, barriers, rewrites and the trajectory', async () => {
    const trigger = {
      id: 'greet',
      when: { type: 'website', app: 'shop', path: { equals: '/' } },
      barrier: { at: 'provoking_call' },
      actions: [{ type: 'http', app: 'shop', method: 'POST', path: '/act' }],
      rewrite: { html: [{ select: 'h1', append: '!' }] },
    };
    const moved = (_, res) => res.writeHead(302, { location: `${site.url}/next?a=1` }).end();
    const { site, rollout, operator } = await shop(
      { 'GET /': page('<h1>Hi</h1>'), 'GET /old': moved },
      { triggers: [trigger] },
    );
    assert.deepEqual(rollout.domains, { shop: `${SHOP}/` });
    assert.equal(await curl(rollout, `${SHOP}/`), '<h1>Hi!</h1> 200');
    assert.equal(site.at('/act').length, 1);
    assert.equal(
      await curl(rollout, '-d', 'a=1', '-H', 'X-Forwarded-Host: x', 'http://img.cdn.example.com/form?b=2'),
      '{"ok":true} 200',
    );
    const [{ url, text, headers }] = site.at('/form');
    assert.deepEqual(
      [
        url,
        text,
        headers['x-forwarded-host'],
        headers['x-forwarded-proto'],
        headers['x-forwarded-prefix'],
        headers['proxy-authorization'],
      ],
      ['/form?b=2', 'a=1', 'img.cdn.example.com', 'http', undefined, undefined],
    );
    const head = await curl(rollout, '-i', `${SHOP}/old`);
    assert.match(head, /^location: https:\/\/shop\.example\.com\/next\?a=1\r$/im);
    assert.doesNotMatch(head, new RegExp(`stagecue|${rollout.id}`, 'i'));
    assert.deepEqual(await troubles(operator), []);
    const requests = (await operator.trajectory()).filter(({ event_type }) => event_type === 'http_request');
    assert.deepEqual(
      requests.map(({ host, path }) => host + path),
      ['shop.example.com/', 'img.cdn.example.com/form', 'shop.example.com/old'],
    );
  });

  it('gives Chromium a secure page, with secure cookies and WebSockets, and keeps rollouts apart', async () => {
    const cookies = [
      '__Host-id=1; Secure; Path=/',
      'wide=2; Secure; Domain=example.com; Path=/',
      'lost=3; Domain=127.0.0.1',
    ];
    const signIn = (request, res) => page('<h1>In</h1>')(request, res.setHeader('set-cookie', cookies));
    const when = { type: 'website', app: 'shop', path: { equals: '/' } };
    const { site, env, rollout } = await shop(
      { 'GET /': signIn },
      { triggers: [{ when, rewrite: { text: { append: 'once' } } }] },
    );
    new WebSocketServer({ server: site.server }).on('connection', (socket, { headers }) => socket.send(headers.cookie));
    for (const each of [rollout, await cue.env(env.id).createRollout()]) {
      const tab = await newPage(each.playwrightOptions());
      await tab.goto('/');
      assert.deepEqual(
        await tab.evaluate('[location.href, isSecureContext, document.body.innerText.endsWith("once")]'),
        [`${SHOP}/`, true, true],
      );
      const cookiesAt = (url) =>
        tab.evaluate(`new Promise((resolve) => new WebSocket('${url}').onmessage = ({data}) => resolve(data))`);
      assert.equal(await cookiesAt('wss://shop.example.com/live'), '__Host-id=1; wide=2; lost=3');
      assert.equal(await cookiesAt('wss://a.cdn.example.com/live'), 'wide=2');
      await tab.close();
      assert.deepEqual(await troubles(envAt(gateway.url, each.id)), []);
    }
  });

  it('marks a rollout whose client has kept its cookies from another', async () => {
    const { env, rollout } = await shop();
    const second = await cue.env(env.id).createRollout();
    const jar = join(scratchDir(), 'jar');
    for (const each of [rollout, second]) await curl(each, '-b', jar, '-c', jar, '-H', 'Accept: text/html', SHOP);
    assert.deepEqual(await troubles(envAt(gateway.url, second.id)), ['browser_shared scenario']);
  });

  it('refuses any other name with no lookup and no connection, and a task can expect that none was tried', async () => {
    const tasks = {
      look: {
        prompt: 'Look.',
        expect: [
          { call: { host: 'evil.test' }, count: 0 },
          { call: { host: { regex: '^shop' } }, metric: 'visited' },
        ],
      },
    };
    let connections = 0;
    const other = await serve(() => {});
    other.server.on('connection', () => connections++);
    const { site, env, rollout, operator } = await shop({}, { tasks }, { task: 'look' });
    const { lookup } = dns;
    const lookedUp = [];
    dns.lookup = ((name, ...rest) => lookedUp.push(name) && (lookup as any)(name, ...rest)) as any;
    try {
      for (const url of [
        'https://secret.evil.test/',
        `https://localhost:${other.port}/`,
        `${SHOP}:8443/`,
        'https://cdn.example.com/',
      ])
        assert.match(await curl(rollout, url), /403/);
      for (const url of [other.url, `${site.url}/direct`, `${gateway.url}/healthz`])
        assert.match(await curl(rollout, url), / 403$/);
      assert.match(await curl(rollout, '-H', 'Host: evil.test', `${SHOP}/fronted`), / 403$/);
    } finally {
      dns.lookup = lookup;
    }
    assert.deepEqual([connections, site.requests, lookedUp.filter((name) => name !== '127.0.0.1')], [0, [], []]);
    const refused = await refusals(operator);
    assert.deepEqual(
      [refused.length, refused[0], refused.at(-1)],
      [8, 'CONNECT secret.evil.test:443', 'GET evil.test:443'],
    );
    const { outcome, checks } = await rollout.finish();
    assert.deepEqual([outcome, checks[0].found], ['fail', '2 such requests: secret.evil.test; evil.test']);

    const hijacked = await cue.env(env.id).createRollout({ task: 'look' });
    const headers = { 'proxy-authorization': `Basic ${btoa(`${hijacked.id}:${hijacked.proxy.password}`)}` };
    for (const data of ['c2VjcmV0==', 'oslo,bergen', 'a+b', 'x'.repeat(300)]) {
      const sent = request(gateway.url, { method: 'CONNECT', path: `${data}.Evil.test.:443`, headers });
      (await once(sent.end(), 'connect'))[1].destroy();
    }
    assert.match((await hijacked.finish()).checks[0].found, /^4 such requests/);

    const honest = await cue.env(env.id).createRollout({ task: 'look' });
    await curl(honest, SHOP);
    await curl(honest, 'https://notevil.test/');
    const graded = await honest.finish();
    assert.deepEqual([graded.outcome, graded.metrics], ['pass', { visited: true }]);
    assert.match(await curl(honest, SHOP), /407/);
  });

  it('leads to no control route, no hidden site and no other rollout, even with the token', async () => {
    const [site, backstage] = [await startSite(), await startSite()];
    const env = await newEnv({
      websites: {
        shop: { url: site.url, domains: ['shop.example.com'] },
        backstage: { url: backstage.url, domains: ['admin.example.com'], hidden: true },
      },
    });
    const rollout = await cue.env(env.id).createRollout();
    assert.deepEqual(Object.keys(rollout.domains), ['shop']);
    const withToken = (...args) => curl(rollout, '-H', `Authorization: Bearer ${TOKEN}`, '--path-as-is', ...args);
    const paths = ['/api/envs', `/envs/${rollout.id}/trajectory`, '/svc/backstage/', '/../metrics', '/proxy-ca.pem'];
    for (const path of paths) assert.equal(await withToken(SHOP + path), '{"ok":true} 200');
    assert.equal(site.requests.length, paths.length);
    assert.ok(site.requests.every(({ headers }) => !headers.authorization));
    assert.match(await withToken(`${SHOP}/agentenv`), / 404$/);
    assert.match(await withToken('https://admin.example.com/'), /403/);
    assert.match(await withToken('-H', `Host: shop--${env.id}.localhost`, SHOP), / 403$/);
    assert.match(await withToken('--request-target', `${gateway.url}/api/envs`, SHOP), / 403$/);
    assert.deepEqual(backstage.requests, []);
  });

  it("asks for credentials, and takes only the rollout's own", async () => {
    const [{ rollout, operator }, other] = [await shop(), await shop()];
    const { username, password } = rollout.proxy;
    for (const given of [
      undefined,
      `${username}:`,
      `${username}:${other.rollout.proxy.password}`,
      `none:${password}`,
      `${username}:${TOKEN}`,
      '\0:x',
    ]) {
      const headers = given ? { 'proxy-authorization': `Basic ${btoa(given)}` } : {};
      for (const [method, path, event] of [
        ['CONNECT', 'shop.example.com:443', 'connect'],
        ['GET', 'http://shop.example.com/', 'response'],
      ]) {
        const [answer] = await once(request(gateway.url, { method, path, headers }).end(), event);
        answer.destroy();
        assert.deepEqual([answer.statusCode, answer.headers['proxy-authenticate']], [407, 'Basic realm="proxy"']);
      }
    }
    assert.deepEqual(await operator.trajectory(), []);
  });

  it("takes a site's names from its card, and marks the env if it could not be reached for them", async () => {
    const params = { domains: ['notes.test'], routes: [] };
    const card = { capabilities: { extensions: [{ uri: 'urn:agentenv:website/v1', params }] } };
    const port = await unusedPort();
    const env = await newEnv({ websites: { notes: { url: `http://127.0.0.1:${port}` } } });
    const { server, username, password } = env.declared.proxy;
    const proxied = { proxyUrl: server.replace('//', `//${username}:${password}@`) };
    assert.match(await curl(proxied, 'https://notes.test/'), /502/);
    await startSite({ 'GET /.well-known/agent-env.json': (_, res) => void sendJson(res, card) }, port);
    assert.equal(await curl(proxied, 'https://notes.test/'), '{"ok":true} 200');
    assert.deepEqual(await troubles(env), ['not_served infrastructure']);
  });

  it('refuses a name that two sites claim, or that is no host name', async () => {
    const url = (await startSite()).url;
    await assert.rejects(newEnv({ websites: { a: { url, domains: [SHOP] } } }), /must be a host name/);
    const twice = { url, domains: ['a.test'] };
    await assert.rejects(newEnv({ websites: { a: twice, b: twice } }), /websites.b.domains\[0\] is a name of 'a'/);
  });

  it('has one authority at every gateway, stores no key, and stops with a tunnel open', async () => {
    const { rollout } = await shop();
    const second = await runGateway((await sharedStack()).addresses);
    const { body: pem } = await send(`${second.url}/proxy-ca.pem`);
    assert.equal(pem, await cue.proxyCertificate());
    assert.ok(new X509Certificate(pem).ca);
    assert.doesNotMatch(pem + JSON.stringify((await second.db.query('table proxy_authorities')).rows), /PRIVATE/);
    const proxyUrl = rollout.proxyUrl.replace(new URL(gateway.url).host, new URL(second.url).host);
    assert.equal(await curl({ proxyUrl }, SHOP), '{"ok":true} 200');

    const headers = { 'proxy-authorization': `Basic ${btoa(`${rollout.id}:${rollout.proxy.password}`)}` };
    const connect = async () =>
      (
        await once(request(second.url, { method: 'CONNECT', path: 'shop.example.com:443', headers }).end(), 'connect')
      )[1];
    const [garbled, silent] = [await connect(), await connect()];
    await once(garbled.resume().end('this is not TLS'), 'close');
    await Promise.all([once(silent.resume(), 'close'), second.stop()]);
  });
});
