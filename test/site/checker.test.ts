import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { mock } from 'node:test';
import { siteCommand } from '../../cli/commands/site.ts';
import { checkSite } from '../../site/index.ts';
import {
  cleanUp,
  clientOf,
  folderWith,
  isWallTime,
  proxyTo,
  ROLE_KEY,
  seedFile,
  serve,
  startClock,
  startSite,
  underPrefix,
} from './support.ts';

const SEED = { current_user: 'u1', items: [{ id: 1 }, { id: 2 }] };
const CARD = '/.well-known/agent-env.json';
const DONE = { jsonrpc: '2.0', id: 1, result: {} };

const start = (deployment = {}) =>
  startSite(
    { data: seedFile(SEED), static: folderWith({ 'index.html': '<p>shop' }), domains: ['shop.test'] },
    (api) => {
      api.get('/api/items', { name: 'items', tool: true }, ({ store }) => store('items').all());
      api.post('/api/wipe', { roles: ['admin'] }, ({ store }) => store('items').delete(1));
    },
    deployment,
  );

/** A sound site, with no rollouts, behind a proxy that changes its requests, answers or card. */
async function altered({ request, answer, card }: any) {
  const site = await start();
  const url = await proxyTo(site, async (sent, forward) => {
    await request?.(sent);
    const got = await forward();
    if (sent.path === CARD) {
      delete got.json.capabilities.extensions[0].params.stagecue;
      card?.(got.json, got.json.capabilities.extensions[0].params);
    }
    answer?.(got, sent);
    return got;
  });
  return { site, url };
}

const on = (part, change) => ({
  answer: (got, sent) => (sent.path + sent.body).includes(part) && change(got, sent),
});
const ignoring = (part) => ({
  request: (sent) =>
    sent.body.includes(part) && Object.assign(sent, { method: 'GET', path: '/api/health', body: '', ignored: true }),
  answer: (got, sent) => sent.ignored && Object.assign(got, { json: DONE }),
});
const rewritingCookies = (change) =>
  on('/api/session', ({ headers }) => {
    headers['set-cookie'] &&= headers['set-cookie'].map(change);
  });
const unmet = ({ checks }) =>
  checks.filter(({ status }) => /fail|warn/.test(status)).map(({ status, name }) => `${status} ${name}`);

const FAULTS: [string, any, ...string[]][] = [
  ['a card without routes', { card: (_, params) => delete params.routes }, 'fail card'],
  [
    'one allowed host',
    {
      answer: (got, { path, headers }) =>
        path === '/' && /^conf/.test(headers.host) && Object.assign(got, { status: 400 }),
    },
    'fail any_host',
  ],
  ['a site that is not ready', on('/ready', ({ json }) => Object.assign(json, { ready: false })), 'fail health'],
  ['a mistyped ready', on('/ready', ({ json }) => Object.assign(json, { ready: 'yes' })), 'fail health'],
  [
    'a page on a reserved path',
    { request: (sent) => sent.path === '/agentenv/' && Object.assign(sent, { path: '/' }) },
    'fail reserved_paths',
  ],
  [
    'a reset that does nothing',
    { ...ignoring('data/reset'), card: (_, params) => delete params.methods.state },
    'fail data_plane',
  ],
  ['half a data plane', { card: ({ capabilities }) => capabilities.operations.shift() }, 'fail data_plane'],
  [
    'a believed role',
    { request: ({ headers }) => Object.assign(headers, { 'agentenv-role-key': ROLE_KEY }) },
    'fail forged_role',
  ],
  [
    'any key accepted',
    {
      request: ({ headers }) =>
        headers['agentenv-role-key'] && Object.assign(headers, { 'agentenv-role-key': ROLE_KEY }),
    },
    'fail forged_role',
  ],
  ['a tool missing from the card', { card: ({ capabilities }) => capabilities.tools.pop() }, 'fail mcp'],
  ['a tool only on the card', { card: ({ capabilities }) => capabilities.tools.push({ name: 'x' }) }, 'warn mcp'],
  ['a diff that misses a change', on('/go', ({ json }) => json.initial_state.items.pop()), 'warn state'],
  [
    'a stale state',
    on('/go', ({ json }) => Object.assign(json, { initial_state: {}, current_state: {} })),
    'warn state',
  ],
  [
    'an ignored sid',
    { request: (sent) => Object.assign(sent, { path: sent.path.replace(/sid=[\w-]+/, '') }) },
    'warn sid',
  ],
  ['an ignored clock', ignoring('env_get_time_url'), 'warn clock', 'warn frozen_clock'],
  [
    'time that ticks while frozen',
    {
      answer: ({ headers }) =>
        headers['x-universe-rate'] === '0' && Object.assign(headers, { 'x-universe-now': '2031-05-06T07:08:09.100Z' }),
    },
    'warn frozen_clock',
  ],
  ['an ignored forwarded host', { request: ({ headers }) => delete headers['x-forwarded-host'] }, 'warn forwarded'],
  ['an ignored forwarded scheme', { request: ({ headers }) => delete headers['x-forwarded-proto'] }, 'warn forwarded'],
  ['a cookie with a domain', rewritingCookies((cookie) => `${cookie}; Domain=shop.test`), 'warn cookies'],
  ['a cookie that expires by date', rewritingCookies((cookie) => cookie.replace('Max-Age', 'Expires')), 'warn cookies'],
  [
    'a misnamed session cookie',
    { card: (_, params) => Object.assign(params, { session_cookie: 'other' }) },
    'warn cookies',
  ],
  [
    'unstamped errors',
    { answer: ({ status, headers }) => status === 404 && delete headers['x-universe-now'] },
    'warn universe_now',
  ],
];

const REVISIONS = {
  'only a health path, and no list of operations': {
    card: (card, params) => delete card.capabilities.operations && delete params.methods,
  },
  'only ready, and no state': {
    card: (_, params) => delete params.health && delete params.state && delete params.methods.state,
  },
  'only data/get': { card: ({ capabilities }) => Object.assign(capabilities, { operations: ['data/get'] }) },
  'real time': {
    card: ({ capabilities }, params) => capabilities.extensions.pop() && Object.assign(params, { clock: 'real' }),
    answer: ({ headers }) => delete headers['x-universe-now'],
  },
  'a redirect to its domain': {
    answer: (got, { path, headers }) =>
      path === '/' &&
      /^conf/.test(headers.host) &&
      Object.assign(got, { status: 302, headers: { ...got.headers, location: 'https://shop.test/' } }),
  },
};

describe('the site checker', () => {
  afterEach(cleanUp);

  it('passes a sound site on every check, and leaves its diff and clock as they were', async () => {
    const site = await start();
    await site.post('/api/wipe', {}, { 'agentenv-role': 'admin', 'agentenv-role-key': ROLE_KEY });
    await site.sync((await startClock('2040-01-01T00:00:00Z')).url);
    const before = await site.state();
    const report = await checkSite(await underPrefix(site, '/svc/shop'), { strict: true, roleKey: ROLE_KEY });
    assert.deepEqual([report.exitCode, report.checks.map(({ status }) => status)], [0, Array(14).fill('pass')]);
    assert.deepEqual(await site.state(), before);
    assert.match((await site.get('/')).headers['x-universe-now'], /^2040/);
  });

  it('asks for the role key of a site that has one, and does not fall back on the main store', async () => {
    const site = await start();
    await site.post('/api/wipe', {}, { 'agentenv-role': 'admin', 'agentenv-role-key': ROLE_KEY });
    const before = await site.state();
    const report = await checkSite(site.url);
    assert.deepEqual(unmet(report), ['fail data_plane', 'warn sid', 'warn clock', 'warn frozen_clock']);
    assert.match(report.checks.find(({ name }) => name === 'data_plane').detail, /--role-key/);
    assert.deepEqual(await site.state(), before);
  });

  for (const [fault, change, ...verdicts] of FAULTS) {
    it(`finds ${fault}, and puts back the data and the time`, async () => {
      const { site, url } = await altered(change);
      const report = await checkSite(url);
      assert.deepEqual(unmet(report), verdicts);
      assert.equal(report.exitCode, verdicts[0].startsWith('fail') ? 1 : 0);
      assert.deepEqual(await site.exported(), SEED);
      assert.ok(isWallTime((await site.get('/')).headers['x-universe-now']));
    });
  }

  for (const [revision, change] of Object.entries(REVISIONS)) {
    it(`accepts a site with ${revision}`, async () => {
      assert.deepEqual(unmet(await checkSite((await altered(change)).url)), []);
    });
  }

  it('accepts a site that runs on from one reading and cannot un-sync, and leaves it on real time', async () => {
    let now = Date.now;
    const url = await proxyTo(await start(), async ({ path, body }, forward) => {
      if (path.endsWith('/sync_time')) {
        const { json } = await clientOf(JSON.parse(body).env_get_time_url).get('');
        const since = Date.now();
        now = () => Date.parse(json.virtual_time) + (Date.now() - since) * json.virtual_seconds_per_real_second;
      }
      const answer = path.endsWith('/sync_time') ? { status: 200, headers: {} } : await forward();
      answer.headers['x-universe-now'] = new Date(now()).toISOString();
      return answer;
    });
    assert.deepEqual(unmet(await checkSite(url, { roleKey: ROLE_KEY })), []);
    assert.ok(isWallTime(new Date(now()).toISOString()));
  });

  it('has the export in a file at each reset, and deletes it once the data is back', async () => {
    const [files, saved] = [[], []];
    const request = ({ body }) => body.includes('data/reset') && saved.push(readFileSync(files.at(-1), 'utf8'));
    await checkSite((await altered({ request })).url, { onBackup: (file) => files.push(file) });
    assert.deepEqual(JSON.parse(saved[0]).parts[0].data, SEED);
    assert.deepEqual(files.filter(existsSync), []);
  });

  it('saves the export of a site that will not take it back', async () => {
    const { checks } = await checkSite((await altered(ignoring('data/add'))).url);
    const file = /saved in (.+)$/.exec(checks.find(({ name }) => name === 'data_plane').detail)[1];
    assert.deepEqual(JSON.parse(readFileSync(file, 'utf8')).parts[0].data, SEED);
    rmSync(dirname(file), { recursive: true });
  });

  it('never contacts another origin that a card names', async () => {
    const contacted = mock.fn((_, response) => response.end());
    const other = await serve(contacted);
    const { url } = await altered({ card: (card) => Object.assign(card, { url: `${other}/agentenv` }) });
    assert.ok(unmet(await checkSite(url)).includes('fail data_plane'));
    assert.equal(contacted.mock.callCount(), 0);
  });

  describe('as a command', () => {
    async function run(...args) {
      const log = mock.method(console, 'log', () => {});
      await siteCommand()
        .parseAsync(['check', ...args], { from: 'user' })
        .finally(() => log.mock.restore());
      const code = process.exitCode;
      process.exitCode = undefined;
      return { code, output: log.mock.calls[0].arguments[0] };
    }

    it('fails a warning only with --strict', async () => {
      const { url } = await altered({ card: (_, params) => Object.assign(params, { session_cookie: 'other' }) });
      const { code, output } = await run(url);
      assert.equal(code, 0);
      assert.match(
        output,
        /^PASS card \(required\): .*^WARN cookies \(recommended\): .*^13 passed, 0 failed, 1 warned/ms,
      );
      assert.equal((await run(url, '--strict')).code, 1);
    });

    it('sends the control token, and prints JSON', async () => {
      const { url } = await start({ controlToken: 'secret' });
      assert.match((await run(url)).output, /FAIL health .*control token/);
      assert.equal(JSON.parse((await run(url, '--json', '--strict', '--token', 'secret')).output).exitCode, 0);
    });

    it('sends the role key', async () => {
      assert.equal((await run((await start()).url, '--strict', '--role-key', ROLE_KEY)).code, 0);
    });

    it('exits with 2 when nothing answers', async () => {
      assert.equal((await run(await serve((request) => request.destroy()))).code, 2);
      assert.equal((await run(await serve(() => {}), '--timeout', '0.05')).code, 2);
      assert.match((await run('shop.test:80')).output, /not an http or https URL/);
    });
  });
});
