import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { WebSocket, WebSocketServer } from 'ws';
import { newPage } from '../support/browser.ts';
import { newEnv, runGateway, sharedStack } from '../support/stack.ts';
import { gate, sendJson, serve, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const open = (url, options = {}): Promise<any> =>
  new Promise((resolve, reject) => http.get(url, { agent: false, ...options }, resolve).on('error', reject));

const html = (res, body, headers = {}) => res.writeHead(200, { 'content-type': 'text/html', ...headers }).end(body);

const watchesEverything = {
  id: 'all',
  when: { type: 'website', app: 'shop', repeat: true, where: { never: { exists: true } } },
  actions: [],
};

// A watched request takes another path through the gateway, and must come out the same.
for (const [mode, triggers] of [
  ['with no trigger', []],
  ['while a trigger reads every request', [watchesEverything]],
]) {
  describe(`the proxy, ${mode}`, () => {
    async function shop(routes = {}) {
      const site = await startSite(routes);
      const env = await newEnv({ websites: { shop: { url: site.url } }, triggers });
      return { site, env, base: `${env.url}/website/shop`, prefix: `/envs/${env.id}/website/shop` };
    }

    it('passes the target and body byte for byte, and says how the site was reached', async () => {
      const { site, env, prefix } = await shop();
      const body = '{ "a":1 , "é": "\\u0000" }';
      await env.visit('/shop/a%2Fb//c?x=%20&x=2', {
        body,
        headers: { 'content-type': 'application/json', 'x-forwarded-prefix': '/forged' },
      });
      const [{ url, text: received, headers }] = site.requests;
      assert.deepEqual([url, received], ['/a%2Fb//c?x=%20&x=2', body]);
      assert.deepEqual(
        [
          headers['x-forwarded-host'],
          headers['x-forwarded-proto'],
          headers['x-forwarded-prefix'],
          headers['agentenv-role'],
        ],
        [new URL(env.url).host, 'http', prefix, 'default'],
      );
    });

    it('leaves compressed and large bodies untouched, both ways', async () => {
      const packed = gzipSync(randomBytes(3_000_000));
      const { site, base } = await shop({
        'PUT /blob': ({ bytes }, res) => res.writeHead(200, { 'content-encoding': 'gzip' }).end(bytes),
      });
      const request = http.request(`${base}/blob`, { method: 'PUT', headers: { 'content-encoding': 'gzip' } });
      request.write(packed);
      const [answer] = await once(request.end(), 'response');
      assert.equal(answer.headers['content-encoding'], 'gzip');
      assert.ok(packed.equals(await buffer(answer)) && packed.equals(site.requests[0].bytes));
    });

    it('goes on with an upload that the site has answered early', async () => {
      const received = gate();
      const site = await serve((req, res) => {
        sendJson(res, {}, req.method === 'POST' ? 202 : 404);
        if (req.method === 'POST') buffer(req).then(({ length }) => received.open(length));
      });
      const env = await newEnv({ websites: { shop: { url: site.url } }, triggers });
      const body = JSON.stringify({ text: 'x'.repeat(6_000_000) });
      const socket = net.connect(Number(new URL(env.url).port), '127.0.0.1');
      socket.write(
        `POST /envs/${env.id}/website/shop/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
      );
      assert.match(String(await once(socket, 'data')), /^HTTP\/1.1 202/);
      assert.deepEqual([await received.opened, (await env.settle()).valid], [body.length, true]);
      socket.destroy();
    });

    it('sends headers at once, then each event as it comes, and ends the stream when the site dies', async () => {
      let stream;
      const { base } = await shop({
        'GET /events': (_, res) => {
          stream = res.writeHead(200, { 'content-type': 'text/event-stream' });
          res.flushHeaders();
        },
      });
      const answer = await open(`${base}/events`);
      for (const event of ['data: 1\n\n', 'data: 2\n\n']) {
        stream.write(event);
        assert.equal(String(await once(answer, 'data')), event);
      }
      stream.destroy();
      await assert.rejects(once(answer, 'end'), /aborted/);
    });

    it('answers a 301st request while 300 streams are open, and closes each upstream when its client leaves', async () => {
      let streams = 0;
      const { env, base } = await shop({
        'GET /stream': (_, res) => {
          streams++;
          res.once('close', () => streams--).write('open');
        },
      });
      for (let round = 0; round < (triggers.length ? 1 : 4); round++) {
        const answers = await Promise.all(Array.from({ length: 300 }, () => open(`${base}/stream`)));
        assert.deepEqual([streams, (await env.visit('/shop/other')).status], [300, 200]);
        for (const answer of answers) answer.on('error', () => {}).destroy();
        await eventually(() => assert.equal(streams, 0));
      }
    });

    it('points redirects through the gateway, and never doubles the prefix', async () => {
      const { site, env, base, prefix } = await shop({
        'GET /to': ({ query }, res) => res.writeHead(303, { location: query.location }).end(),
      });
      const expected = {
        [`${site.url}/home?a=1`]: `${base}/home?a=1`,
        [`http://localhost:${site.port}/`]: `${base}/`,
        '/login': `${prefix}/login`,
        [`${prefix}/login`]: `${prefix}/login`,
        [`${base}/login`]: `${base}/login`,
        next: 'next',
        'https://elsewhere.example/x': 'https://elsewhere.example/x',
      };
      for (const [location, wanted] of Object.entries(expected)) {
        const { headers } = await env.visit(`/shop/to?${new URLSearchParams({ location })}`);
        assert.equal(headers.get('location'), wanted);
      }
    });

    it('sends a GET again when the site closes a kept connection under it, and a POST never', async () => {
      const seen = [];
      const used = new WeakSet();
      const site = await serve((req, res) => {
        if (req.url.startsWith('/.well-known')) return sendJson(res, {}, 404);
        seen.push(req.method);
        if (used.has(req.socket)) return req.socket.destroy();
        used.add(req.socket);
        sendJson(res, {});
      });
      const env = await newEnv({ websites: { shop: { url: site.url } }, triggers });
      const statuses = [];
      for (const method of ['GET', 'GET', 'GET', 'POST']) statuses.push((await env.visit('/shop/', { method })).status);
      assert.deepEqual(statuses, [200, 200, 200, 502]);
      assert.equal(seen.filter((method) => method === 'POST').length, 1);
    });

    it('relays WebSockets with their subprotocol and close code', async () => {
      const { site, env, base } = await shop();
      new WebSocketServer({ server: site.server }).on('connection', (socket, { url }) =>
        socket.on('message', (message) => socket.close(4001, `${url} ${message}`)),
      );
      const socket = new WebSocket(`${base.replace('http', 'ws')}/live?room=1`, ['chat']);
      await once(socket, 'open');
      socket.send('hello');
      const [code, reason] = await once(socket, 'close');
      assert.deepEqual([socket.protocol, code, String(reason)], ['chat', 4001, '/live?room=1 hello']);
      await assert.rejects(
        once(new WebSocket(base.replace('http', 'ws'), { headers: { 'agentenv-role': 'admin' } }), 'open'),
        /403/,
      );
      assert.ok(!(await env.kinds()).includes('detected'));
    });

    it('answers 502 while the site is down, and serves it once it is back', async () => {
      const { site, env } = await shop();
      await site.stop();
      const down = await env.visit('/shop/');
      assert.deepEqual([down.status, down.body], [502, { error: 'Proxy request failed' }]);
      await startSite({}, site.port);
      assert.equal((await env.visit('/shop/')).status, 200);
    });
  });
}

describe('the proxy', () => {
  it("keeps two sites' cookies apart in a browser, and loads root-relative assets under a site's own host name", async () => {
    const routes = (name) => ({
      'GET /login': (_, res) =>
        html(res, 'in', { 'set-cookie': [`session=${name}; Path=/`, `area=${name}; Path=/app`] }),
      'GET /app/me': ({ headers }, res) => html(res, headers.cookie),
      'GET /': (_, res) => html(res, '<script src="/app.js"></script>'),
      'GET /app.js': (_, res) => res.end(`document.title = '${name}'`),
    });
    const [shop, mail] = await Promise.all([startSite(routes('shop')), startSite(routes('mail'))]);
    const { sites, hosts } = (await newEnv({ websites: { shop: { url: shop.url }, mail: { url: mail.url } } }))
      .declared;
    const page = await newPage();
    for (const app of ['shop', 'mail']) await page.goto(`${sites[app]}login`);
    for (const app of ['shop', 'mail']) {
      await page.goto(`${sites[app]}app/me`);
      assert.equal(await page.innerText('body'), `area=${app}; session=${app}`);
      await page.goto(hosts[app]);
      assert.equal(await page.title(), app);
    }
    await page.close();
  });

  it('serves a request that offers an upgrade to h2c as a plain one', async () => {
    const site = await startSite();
    const env = await newEnv({ websites: { shop: { url: site.url } } });
    const request = http.request(`${env.url}/website/shop/cart`, {
      method: 'POST',
      headers: { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AA' },
    });
    const [answer] = await once(request.end('one item'), 'response');
    assert.deepEqual([await text(answer), site.requests[0].text], ['{"ok":true}', 'one item']);
  });

  it('names an unknown site or env', async () => {
    const env = await newEnv();
    const { status, body } = await env.visit('/shop/');
    assert.deepEqual([status, body], [404, { error: "Unknown service 'shop'" }]);
    const answer = await fetch(`${env.url}x/website/shop/`);
    assert.deepEqual([answer.status, await answer.json()], [404, { error: `unknown env '${env.id}x'` }]);
  });

  it('times out clients that dawdle over their headers or body, or sit idle', async () => {
    const timeouts = { headersMs: 200, requestMs: 300, keepAliveMs: 100, silenceMs: 400 };
    const gateway = await runGateway((await sharedStack()).addresses, { timeouts });
    // Through the other gateway, since this one would cut off a slow save.
    const { id } = await newEnv();
    const say = (sent) => {
      const socket = net.connect(Number(new URL(gateway.url).port), '127.0.0.1');
      socket.write(sent);
      return text(socket);
    };
    const [silent, slowHeaders, slowBody, idle] = await Promise.all(
      [
        '',
        'GET / HTTP/1.1\r\nHost',
        `POST /envs/${id}/step HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{`,
        'GET /x HTTP/1.1\r\nHost: a\r\n\r\n',
      ].map(say),
    );
    for (const cutOff of [silent, slowHeaders, slowBody]) assert.match(cutOff, /^(HTTP\/1.1 408|$)/);
    assert.match(idle, /^HTTP\/1.1 401/);
    await gateway.stop();
  });
});
