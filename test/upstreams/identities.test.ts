import assert from 'node:assert/strict';
import { newEnv, troubles } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { act, check, html, LANDED, redirect, signsIn, startTracker } from './tracker.ts';

const envOf = (site, identities: any = { editor: signsIn() }, more = {}) =>
  newEnv({ websites: { app: { url: site.url, identities, allowShared: true } }, ...more });
const rename = (title, more = {}) => ({ path: '/issue', as: 'editor', body: { title }, ...more });
const titleIs = (title) => ({ http: { path: '/issue', as: 'editor' }, select: 'h1', predicate: { equals: title } });

const BARE_REDIRECT = (res) => redirect(res, '/login');
const WAYS_TO_TURN_AWAY = {
  'a redirect that names the request': undefined,
  'a bare redirect': BARE_REDIRECT,
  'a 401': (res) => html(res, 'who?', 401),
  'a 403': (res) => html(res, 'no', 403),
  'the login form in place of the page': (res, loginPage) => loginPage(res),
};

describe('an identity', () => {
  it('sends its headers or Basic credentials, on actions and on their checks', async () => {
    const site = await startSite();
    const env = await envOf(site, {
      bot: { headers: { Authorization: 'Token abc' } },
      viewer: { basic: { user: 'vi', password: 'a:b é' } },
    });
    const verify = { http: { app: 'app', path: '/read' }, predicate: { exists: true } };
    await act(env, { path: '/a', as: 'bot', verify }, { path: '/b', as: 'viewer' }, { path: '/c' });
    assert.deepEqual(
      ['/a', '/read', '/b', '/c'].map((path) => site.at(path)[0].headers.authorization),
      ['Token abc', 'Token abc', 'Basic dmk6YTpiIMOp', undefined],
    );
  });

  it('signs in once, and posts JSON with the CSRF cookie in a header', async () => {
    const site = await startTracker();
    const env = await envOf(site);
    assert.deepEqual((await act(env, rename('One'), rename('Two'))).kinds, ['action_ok', ...LANDED]);
    assert.equal(await check(env, titleIs('Two')), true);
    assert.deepEqual([site.titles, site.signIns(), await troubles(env)], [['One', 'Two'], 1, []]);
    const { referer, 'idempotency-key': key } = site.at('/session')[0].headers;
    assert.deepEqual([referer, key], [`${site.url}/login`, undefined]);
  });

  it('has a session of its own in each rollout, under each name, and after a reset', async () => {
    const site = await startTracker();
    const env = await envOf(site, { editor: signsIn(), other: signsIn() });
    const [first, second] = [await env.rollout(), await env.rollout()];
    await act(first, rename('a'), rename('b', { as: 'other' }));
    await act(second, rename('c'));
    await first.post('/reset');
    await act(first, rename('d'));
    assert.equal(new Set(site.at('/issue').map(({ headers }) => headers.cookie)).size, 4);
    assert.deepEqual([site.titles, site.signIns()], [['a', 'b', 'c', 'd'], 4]);
  });

  it("signs in at a rollout's own address, and takes no cookie to a site that has moved", async () => {
    const [site, copy] = [await startTracker(), await startTracker()];
    const env = await envOf(site);
    await act(env, rename('here'));
    await env.declare({ websites: { app: { url: copy.url, identities: { editor: signsIn() } } } });
    await act(env, rename('there'));
    assert.equal(copy.at('/login')[0].headers.cookie, undefined);
    await act(await env.rollout({ websites: { app: site.url } }), rename('back'));
    assert.deepEqual([site.titles, copy.titles, copy.at('/issue').length], [['here', 'back'], ['there'], 1]);
  });

  it('is signed in once for actions that run at the same time', async () => {
    const site = await startTracker();
    const triggers = ['a', 'b', 'c', 'd'].map((id) => ({
      when: { type: 'website', app: 'app', repeat: true },
      barrier: { at: 'provoking_call' },
      actions: [{ type: 'http', app: 'app', method: 'POST', ...rename(id) }],
    }));
    const env = await envOf(site, undefined, { triggers });
    await env.visit('/app/');
    assert.deepEqual([site.titles.toSorted().join(''), site.signIns()], ['abcd', 1]);
    site.endSessions();
    await env.visit('/app/');
    assert.deepEqual([site.titles.toSorted().join(''), site.signIns()], ['aabbccdd', 2]);
  });

  for (const [way, turnAway] of Object.entries(WAYS_TO_TURN_AWAY)) {
    it(`signs in again when a site ends the session with ${way}`, async () => {
      const site = await startTracker({ turnAway });
      const env = await envOf(site);
      await act(env, rename('One'));
      site.endSessions();
      assert.deepEqual((await act(env, rename('Two'))).kinds, LANDED);
      site.endSessions();
      assert.equal(await check(env, titleIs('Two')), true);
      assert.deepEqual([site.titles, site.signIns()], [['One', 'Two'], 3]);
    });

    it(`never reads ${way} as a false check, or as an action that landed`, async () => {
      const forgetful = (_, res) => {
        site.endSessions();
        return html(res, 'Welcome');
      };
      const site = await startTracker({ turnAway, open: { 'GET /home': forgetful } });
      const env = await envOf(site);
      assert.match(await check(env, titleIs('Other')), /'if' could not be run: app answered HTTP/);
      const expect = { status: { lt: 400 }, location: turnAway ? undefined : { regex: '/' } };
      assert.equal((await act(env, rename('Lost', { expect }))).kinds[0], 'action_failed');
    });
  }

  it('sends a write again that the site put off until after a login', async () => {
    const site = await startTracker({ open: { 'GET /home': (_, res) => html(res, 'Open to all') } });
    const env = await envOf(site);
    await act(env, rename('One'));
    site.endSessions();
    assert.deepEqual((await act(env, rename('Two'))).kinds, LANDED);
    assert.deepEqual([site.titles, site.at('/issue').length], [['One', 'Two'], 3]);
    site.endSessions();
    assert.equal(await check(env, titleIs('Two')), true);
  });

  it('does not take a check for false where a site answers strangers with a 404', async () => {
    const issue = (request, res) => html(res, '<h1>Secret</h1>', site.knows(request) ? 200 : 404);
    const site = await startTracker({ open: { 'GET /issue': issue } });
    const env = await envOf(site);
    assert.equal(await check(env, titleIs('Secret')), true);
    site.endSessions();
    assert.equal(await check(env, titleIs('Secret')), true);
  });

  it('never repeats a write that may have landed before it led to the login page', async () => {
    const leave = (_, res) => {
      site.endSessions();
      return BARE_REDIRECT(res);
    };
    const site = await startTracker({ more: { 'POST /leave': leave } });
    const env = await envOf(site);
    const { cause } = await act(env, { path: '/leave', as: 'editor', expect: { status: 302 } });
    assert.match(cause, /leading to \/login: it asked for a login, before or after it acted/);
    assert.equal(site.at('/leave').length, 1);
    const expect = { location: { equals: '/login' } };
    assert.deepEqual((await act(env, { path: '/leave', as: 'editor', expect })).kinds, LANDED);
    assert.equal(site.at('/leave').length, 2);
  });

  it('that was forgotten does not let the way to the login page pass for an expected redirect', async () => {
    const env = await envOf(await startTracker());
    const { cause } = await act(env, { path: '/issue', expect: { status: 302 } });
    assert.match(cause, /leading to \/login: it asked for a login, and did not let 'default' in/);
  });

  it('tells the home page from the login page where they have one address', async () => {
    const site = await startSite({
      'GET /': ({ headers }, res) =>
        html(res, headers.cookie ? 'Home' : '<form method=post><input type=password name=password></form>'),
      'POST /': (_, res) => redirect(res.setHeader('set-cookie', 'in=1'), '/'),
      'POST /add': (_, res) => redirect(res, '/'),
    });
    const env = await envOf(site, { editor: { login: { path: '/', form: { password: 'x' } } } });
    assert.deepEqual((await act(env, { path: '/add', as: 'editor', expect: { status: 302 } })).kinds, LANDED);
  });

  it('fails with the cause on a wrong password, which it tries once', async () => {
    const site = await startTracker();
    const env = await envOf(site, { editor: signsIn('not the one') });
    const { cause } = await act(env, rename('One', { idempotent: true }));
    assert.match(cause, /signing in as 'editor' failed: .* the user or password is wrong/);
    assert.deepEqual([site.signIns(), site.at('/issue'), (await env.settle()).valid], [1, [], false]);
    assert.match(await check(env, titleIs('One')), /password is wrong/);
  });

  it('waits for a login page that is failing, and sends nothing to one that stays silent', async () => {
    let failures = 2;
    const flaky = (_, res) => (failures-- > 0 ? html(res, 'starting', 502) : redirect(res, '/login'));
    const { opened, open } = gate();
    const site = await startTracker({ open: { 'GET /enter': flaky, 'GET /silent': () => opened } });
    const at = (path) => ({ login: { ...signsIn().login, path } });
    const env = await envOf(site, { editor: at('/enter'), stuck: at('/silent') });
    assert.deepEqual((await act(env, rename('One'))).kinds, LANDED);
    const { cause } = await act(env, rename('Two', { as: 'stuck', timeout_seconds: 0.5 }));
    open();
    assert.match(cause, /^signing in as 'stuck' got no answer/);
    assert.deepEqual(site.titles, ['One']);
  });

  it('takes nothing to another origin', async () => {
    const other = await startSite();
    const site = await startTracker({
      open: {
        'GET /sso': (_, res) => redirect(res, `${other.url}/login`),
        'GET /abroad': (_, res) => html(res, `<form method=post action=${other.url}><input name=password></form>`),
        'GET /home': (_, res) => redirect(res, `${other.url}/welcome`),
      },
    });
    const at = (path) => ({ headers: { 'x-key': 'k' }, login: { ...signsIn().login, path } });
    const env = await envOf(site, { editor: at('/login'), sso: at('/sso'), abroad: at('/abroad') });
    assert.match((await act(env, rename('a', { as: 'sso' }))).cause, /login page leads to another origin/);
    assert.match((await act(env, rename('b', { as: 'abroad' }))).cause, /login form is sent to another origin/);
    assert.deepEqual((await act(env, rename('c'))).kinds, LANDED);
    assert.deepEqual(other.requests, []);
  });

  it("does not take a check for false when the site refuses the check's own headers", async () => {
    const site = await startSite({ 'GET /issue': (_, res) => html(res, 'expired', 401) });
    const env = await newEnv({ websites: { app: { url: site.url } } });
    const step = { http: { path: '/issue', headers: { Authorization: 'Token old' } }, predicate: { exists: true } };
    assert.match(await check(env, step), /could not be run: app answered HTTP 401/);
  });

  it('serves a state trigger', async () => {
    const site = await startTracker({ open: { 'POST /by-agent': () => ({ saved: site.titles.push('Mine') }) } });
    const step = { ...titleIs('Mine'), http: { app: 'app', path: '/issue', as: 'editor' } };
    const actions = [{ type: 'http', app: 'app', method: 'POST', ...rename('Ours') }];
    const env = await envOf(site, undefined, { triggers: [{ when: { type: 'state', check: step }, actions }] });
    await env.visit('/app/by-agent', { body: {} });
    await eventually(() => assert.deepEqual(site.titles, ['Mine', 'Ours']));
  });

  it('is not given to an agent that claims its name', async () => {
    const site = await startTracker();
    const editor = { ...signsIn(), headers: { 'x-key': 'k' }, basic: { user: 'u', password: 'p' } };
    const env = await envOf(site, { editor }, { roles: { editor: { open: true } } });
    const rollout = await env.rollout({ role: 'editor' });
    await act(rollout, rename('One'));
    const { status, headers } = await rollout.visit('/app/issue', { headers: await rollout.as('editor') });
    const { cookie, authorization, 'x-key': key } = site.at('/issue').at(-1).headers;
    assert.deepEqual(site.titles, ['One']);
    assert.deepEqual([status, cookie, authorization, key], [302, undefined, undefined, undefined]);
    assert.doesNotMatch(headers.get('set-cookie') ?? '', /session/);
  });
});

describe('an `as` that names no identity', () => {
  const registering = (env, action) =>
    env.control('POST', '/triggers/register', {
      triggers: [
        {
          id: 't',
          when: { type: 'website', app: 'app' },
          actions: [{ type: 'http', method: 'POST', path: '/', ...action }],
        },
      ],
    });

  it('is refused with a suggestion, also where a check takes it from its action', async () => {
    const { url } = await startSite();
    const env = await newEnv({ websites: { app: { url, identities: { editor: signsIn() } }, plain: { url } } });
    assert.equal(
      (await registering(env, { app: 'app', as: 'editer' })).body.error,
      "trigger 't': actions[0].as names unknown identity 'editer' (app has ['editor']); did you mean 'editor'?",
    );
    const verify = (as) => ({ http: { app: 'app', path: '/', as }, predicate: { exists: true } });
    const inherited = await registering(env, { app: 'plain', as: 'carrier', verify: verify(undefined) });
    assert.match(inherited.body.error, /verify.steps\[0\].http.as is taken from its action, and names unknown/);
    assert.equal((await registering(env, { app: 'plain', as: 'carrier', verify: verify('default') })).status, 200);
  });

  it('is still a role on a site with a card', async () => {
    const site = await startSite({ 'GET /.well-known/agent-env.json': () => ({ capabilities: {} }) });
    const env = await envOf(site);
    assert.deepEqual(await act(env, { path: '/a', as: 'carrier' }), {
      kinds: LANDED,
      cause: undefined,
      warnings: undefined,
    });
    assert.equal(site.at('/a')[0].headers['agentenv-role'], 'carrier');
    assert.match((await act(env, { path: '/a', as: 'editer' })).warnings[0], /did you mean 'editor'/);
  });

  it('is a warning while the site is down, and then fails the action', async () => {
    const down = await startSite();
    await down.stop();
    const env = await envOf(down);
    assert.match((await registering(env, { app: 'app', as: 'editer' })).body.warnings[0], /unknown identity/);
    const site = await startSite({}, down.port);
    await env.visit('/app/page');
    await env.settle();
    assert.match(JSON.stringify(await env.events('t')), /'as' names unknown identity 'editer'/);
    assert.deepEqual(site.at('/'), []);
  });
});
