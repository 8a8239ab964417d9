// Hosts beyond this machine. Their names resolve in a table, and only the test's own proxy is ever connected to.
import assert from 'node:assert/strict';
import dns from 'node:dns/promises';
import { connect } from 'node:net';
import { mock } from 'node:test';
import { commandLink } from '../../activities/agents/command.ts';
import { AGENT_DEFAULTS } from '../../api/automations/agents.ts';
import { requireSandbox } from '../support/programs.ts';
import { scratchDir } from '../support/services.ts';
import { serve } from '../support/upstreams.ts';

await requireSandbox();

const ADDRESSES = {
  'api.model.test': '203.0.113.1',
  'shop.test': '203.0.113.2',
  'alias.test': '203.0.113.2',
  'inward.test': '127.0.0.1',
  gateway: '127.0.0.1',
  ollama: '127.0.0.1',
};

const FETCH_EACH = `for (const url of fs.readFileSync(0, 'utf8').split(' '))
  console.log(await fetch(url).then((response) => response.text(), () => 'refused'))`;

(process.platform === 'linux' ? describe : describe.skip)("a sandboxed agent's network", () => {
  let server, proxy, tunnels;
  const variables = { ...process.env };

  before(async () => {
    mock.method(dns, 'lookup', async (host) => (ADDRESSES[host] ? [{ address: ADDRESSES[host] }] : []));
    server = await serve((request, response) => response.end(request.headers.host));
    proxy = await serve(() => {});
    proxy.server.on('connect', (request, client) => {
      tunnels.push([request.url, request.headers['proxy-authorization']]);
      client.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(connect(server.port, '127.0.0.1').on('error', () => {})).pipe(client);
    });
    const url = proxy.url.replace('//', '//me:hush@');
    Object.assign(process.env, { https_proxy: url, http_proxy: url, no_proxy: 'nothing.test' });
  });
  beforeEach(() => {
    tunnels = [];
  });
  after(() => {
    mock.restoreAll();
    for (const name of ['https_proxy', 'http_proxy', 'no_proxy']) {
      if (name in variables) process.env[name] = variables[name];
      else delete process.env[name];
    }
  });

  async function answersTo(urls, { env = {}, gateway = 'http://gateway:7400' } = {}) {
    const backstage = {
      secrets: [],
      code: [],
      programs: [],
      taskFiles: [],
      urls: ['https://shop.test/app', 'http://unresolved-shop.test'],
      gateway: { url: gateway, hostSuffix: 'localhost' },
    };
    const agent = { ...AGENT_DEFAULTS, cwd: scratchDir(), env };
    const command = [process.execPath, '--input-type=module', '-e', FETCH_EACH];
    const call: any = { runId: 'run', automationId: 'automation', signal: new AbortController().signal };
    const { text, failure } = await commandLink(command, agent, async () => backstage).start(urls.join(' '), call);
    assert.equal(failure, undefined);
    return text.trim().split('\n');
  }

  it("reaches a public host through the worker's proxy, and a site under no name", async () => {
    const open = ['api.model.test:443', 'unresolved.test'];
    const closed = ['shop.test:443', 'shop.test', 'alias.test:443', 'unresolved-shop.test:443'];
    const answers = await answersTo([...open, ...closed].map((host) => `http://${host}`));
    assert.deepEqual(answers, [...open, ...closed.map(() => 'refused')]);
    const login = `Basic ${btoa('me:hush')}`;
    assert.deepEqual(tunnels, [
      ['api.model.test:443', login],
      ['unresolved.test:80', login],
    ]);
  });

  it('reaches a private host only if its config names it, and not as a proxy', async () => {
    const [named, other] = [`ollama:${server.port}`, `inward.test:${server.port}`];
    const env = { OLLAMA_HOST: named, HTTPS_PROXY: proxy.url };
    const answers = await answersTo([`http://${named}`, `http://${other}`, proxy.url], { env });
    assert.deepEqual(answers, [named, 'refused', 'refused']);
  });

  it('reaches a gateway on another host, also under the host names of sites', async () => {
    const hosts = [`gateway:${server.port}`, `shop--r1.localhost:${server.port}`];
    const urls = hosts.map((host) => `http://${host}`);
    assert.deepEqual(await answersTo(urls, { gateway: urls[0] }), hosts);
  });
});
