import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { newEnv } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';

describe('a request that offers an upgrade is an ordinary one', () => {
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  let site;
  let env;

  before(async () => {
    site = await startSite();
    const when = { type: 'website', app: 'shop', path: { equals: '/cart' }, repeat: true };
    const actions = [{ type: 'http', app: 'shop', method: 'POST', path: '/fired', query: { a: '${args.a}' } }];
    const triggers = [{ id: 'each', when, barrier: { at: 'provoking_call' }, actions }];
    env = await newEnv({ websites: { shop: { url: site.url } }, triggers });
  });
  after(() => agent.destroy());

  async function offer(upgrade, method, path, headers, finish) {
    const request = http.request(`${env.url}/website/shop${path}`, {
      agent,
      method,
      headers: { connection: 'Upgrade', upgrade, 'content-type': 'application/x-www-form-urlencoded', ...headers },
    });
    const [[answer]] = await Promise.all([once(request, 'response'), finish(request)]);
    assert.deepEqual([answer.statusCode, await text(answer)], [200, '{"ok":true}']);
  }

  const large = `a=1&b=${'x'.repeat(300_000)}`;
  const afterContinue = (request) => once(request, 'continue').then(() => request.end('a=1'));
  const cases: any = {
    'with a body': ['POST', {}, 'a=1'],
    'with a large body': ['POST', {}, large],
    'with a chunked body': ['PUT', { 'transfer-encoding': 'chunked' }, 'a=1'],
    'with a body that waits to be asked for': ['POST', { expect: '100-continue' }, 'a=1', afterContinue],
    'as a POST with no body': ['POST', {}, ''],
    'as a GET with a body': ['GET', { 'content-length': 3 }, 'a=1'],
  };
  for (const upgrade of ['h2c', 'websocket']) {
    for (const [name, [method, headers, body, finish = (request) => request.end(body)]] of Object.entries<any>(cases)) {
      it(`to ${upgrade}, ${name}`, async () => {
        site.requests.length = 0;
        await offer(upgrade, method, body && method !== 'GET' ? '/cart' : '/cart?a=1', headers, finish);
        // On the same connection.
        await offer('h2c', 'GET', '/next', {}, (request) => request.end());
        const [asked, fired, next] = site.requests;
        assert.deepEqual([asked.method, asked.text, asked.headers.upgrade], [method, body, undefined]);
        assert.deepEqual([fired.url, next.url], ['/fired?a=1', '/next']);
      });
    }
  }
});
