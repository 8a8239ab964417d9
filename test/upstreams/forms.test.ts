import assert from 'node:assert/strict';
import { newPage } from '../support/browser.ts';
import { newEnv } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { act, check, fieldsOf, html, LANDED, redirect, signsIn, startTracker } from './tracker.ts';

async function siteWith(page, routes = {}) {
  const site = await startSite({
    'GET /edit': (_, res) => res.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page),
    ...routes,
  });
  const posts = () => site.requests.filter(({ method, path }) => method === 'POST' && /^\/(edit|save)/.test(path));
  return { ...site, posts, env: await newEnv({ websites: { app: { url: site.url } } }) };
}

const EVERY_CONTROL = (enctype) => `<!doctype html>
  <form method=post action=/logout><input type=hidden name=token value=other><button>Log out</button></form>
  <form method=POST id=main enctype="${enctype}">
    <input type=hidden name=token value="a&amp;b"><input id=title name=title value="Blåbær + 100%"><input name=empty>
    <input value=nameless><input name=off value=1 disabled><fieldset disabled><input name=fenced></fieldset>
    <input type=checkbox name=ticked checked><input type=checkbox name=unticked value=1>
    <input type=radio name=size value=s checked><input type=radio name=size value=m checked><input type=radio name=size>
    <select name=first><option disabled>Pick<option> Two
      words <option>Three</select>
    <select name=chosen><option value=1>One<optgroup><option value=2 selected>Two</optgroup></select>
    <select name=many multiple><option value=1 selected>One<option value=2>Two<option value=3 selected>Three</select>
    <select name=none multiple><option>One</select><select name=list size=3><option>One</select>
    <textarea name=notes>\nline one\n<b>&lt;two</textarea><input type=file name=upload>
    <template><input name=later></template><input name=elsewhere form=nowhere>
    <input type=reset name=reset><button type=button name=script>Go</button>
    <input type=submit name=_save value=Save><button name=_continue value=1>Save and go on</button>
  </form><input name=outside value=in form=main>`;

describe('form_from', () => {
  for (const enctype of ['application/x-www-form-urlencoded', 'multipart/form-data']) {
    it(`sends the bytes that Chromium does, as ${enctype}`, async () => {
      const site = await siteWith(EVERY_CONTROL(enctype));
      assert.deepEqual((await act(site.env, { path: '/edit', form_from: '/edit' })).kinds, LANDED);
      const page = await newPage();
      await page.goto(`${site.url}/edit`);
      await Promise.all([page.waitForResponse(`${site.url}/edit`), page.press('#title', 'Enter')]);
      await page.close();
      const [ours, chromiums] = site.posts().map(({ text, headers: { 'content-type': type, origin, referer } }) => {
        const boundary = type.split('boundary=')[1] ?? 'no boundary';
        return [text.replaceAll(boundary, ''), type.replace(boundary, ''), origin, referer];
      });
      assert.deepEqual(ours, chromiums);
    });
  }

  it('is overridden by `form`, which may tick boxes, leave fields out and press another button', async () => {
    const site = await siteWith(`<form method=post><input name=kept value=1><input name=title><input name=gone>
      <input type=checkbox name=on value=yes><input type=checkbox name=off checked>
      <input type=hidden name=rails value=0><input type=checkbox name=rails value=1 checked>
      <button name=_save></button><button name=_continue></button></form>`);
    const form = { title: 7, gone: [], on: true, off: false, rails: false, tags: ['a', 'b'], _continue: '' };
    await act(site.env, { path: '/edit', form_from: '/edit', form });
    assert.deepEqual(
      site.posts()[0].text.split('&').sort().join('&'),
      '_continue=&kept=1&on=yes&rails=0&tags=a&tags=b&title=7',
    );
  });

  it('finds the form by where it is sent, by its fields or by a selector, and never guesses', async () => {
    const row = (id) => `<form method=post action=save id=row${id}><input type=hidden name=id value=${id}>
      <input name=note value=note${id}></form>`;
    const site = await siteWith(`<form action=/save><input name=q></form>${row(1)}${row(2)}`);
    await act(site.env, { path: '/save', form_from: '/edit', form: { id: 2 } });
    await act(site.env, { path: '/save', form_from: { path: '/edit', select: '#row1' } });
    await act(site.env, { path: '/save/search', form_from: '/edit', form: { q: 'x' } });
    assert.match((await act(site.env, { path: '/save', form_from: '/edit' })).cause, /has 2 forms that fit/);
    assert.match(
      (await act(site.env, { path: '/save/2', form_from: '/edit' })).cause,
      /no form that is sent to 'path'/,
    );
    assert.deepEqual(
      site.posts().map(({ text }) => text),
      ['note=note2&id=2', 'id=1&note=note1', 'q=x'],
    );
  });

  it("returns the cookie that the form's page set", async () => {
    const site = await siteWith('', {
      'GET /edit': (_, res) => html(res.setHeader('set-cookie', 'guard=1'), '<form method=post></form>'),
    });
    await act(site.env, { path: '/edit', form_from: '/edit' }, { path: '/save' });
    assert.deepEqual(
      site.posts().map(({ headers }) => headers.cookie),
      ['guard=1', undefined],
    );
  });

  it('sends nothing if it cannot have the form', async () => {
    const site = await siteWith('<p>Nothing here', {
      'GET /gone': (_, res) => html(res, '<form method=post action=/save></form>', 404),
      'GET /moved': (_, res) => redirect(res, '/edit'),
      'GET /latin': (_, res) => res.writeHead(200, { 'content-type': 'text/html; charset=latin1' }).end('<form>'),
      'GET /long': (_, res) => html(res, ' '.repeat(2_000_001)),
      'GET /cut': (_, res) => res.destroy(),
    });
    for (const [form_from, words] of Object.entries({
      '/edit': /has no form$/,
      '/gone': /answered with HTTP 404/,
      '/moved': /answered with HTTP 302/,
      '/latin': /not in UTF-8/,
      '/long': /over 2000000 characters/,
      '/cut': /^the request for the page in 'form_from' got no answer/,
    }))
      assert.match((await act(site.env, { path: '/save', form_from })).cause, words);
    assert.deepEqual(site.posts(), []);
  });

  it('fetches the form again when the session ends between the page and the post', async () => {
    const saved = [];
    const site = await startTracker({
      more: {
        'GET /edit': (_, res) => {
          if (site.signIns() === 1) site.endSessions();
          return html(res, `<form method=post><input type=hidden name=visit value=${site.signIns()}></form>`);
        },
        'POST /edit': (request) => ({ saved: saved.push(fieldsOf(request)) }),
      },
    });
    const env = await newEnv({ websites: { app: { url: site.url, identities: { editor: signsIn() } } } });
    assert.deepEqual((await act(env, { path: '/edit', form_from: '/edit', as: 'editor' })).kinds, LANDED);
    assert.deepEqual(saved, [[['visit', '2']]]);
  });

  it('does not take a form that is shown again for a success, unless told to', async () => {
    const page = '<form method=post><input name=title></form>';
    const { env } = await siteWith(page, { 'POST /edit': (_, res) => html(res, `Title is required ${page}`) });
    assert.match((await act(env, { path: '/edit', form_from: '/edit' })).cause, /showed the form again/);
    assert.deepEqual((await act(env, { path: '/edit', form_from: '/edit', expect: { status: 200 } })).kinds, LANDED);
  });
});

describe('`form` and `headers`', () => {
  it("keep a request's values as text, and out of the logs", async () => {
    const site = await siteWith('<form method=post action=/save><input name=kept value=1></form>');
    const args = { title: 'sesame&admin=1 ${args.n}', n: 7, page: 'edit' };
    await act(site.env, {
      args,
      path: '/save',
      form_from: '/${args.page}',
      form: { title: '${args.title}', n: '${args.n}', absent: '${args.absent?}' },
      headers: { 'X-Title': '${args.title}', 'X-N': '${args.n}', 'X-Absent': '${args.absent?}' },
    });
    const [post] = site.posts();
    assert.deepEqual(Object.fromEntries(fieldsOf(post)), { kept: '1', title: args.title, n: '7' });
    assert.deepEqual(
      ['x-title', 'x-n', 'x-absent'].map((name) => post.headers[name]),
      [args.title, '7', undefined],
    );
    assert.doesNotMatch(JSON.stringify([await site.env.state(), await site.env.trajectory()]), /sesame/);

    const broken = { args: { v: 'a\r\nAgentEnv-Role: admin' }, path: '/save', headers: { 'X-V': '${args.v}' } };
    assert.match((await act(site.env, broken)).cause, /header X-V is not printable ASCII/);
    assert.equal(site.posts().length, 1);
  });

  it('go with a check, where a GET has its form in the query', async () => {
    const site = await siteWith('<form action=/find><input name=sort value=new><input name=q></form>');
    const http = { path: '/find', form_from: '/edit', form: { q: 'a b' }, headers: { Accept: 'text/csv' } };
    assert.equal(await check(site.env, { http, extract: 'ok', predicate: { equals: true } }), true);
    const [{ url, headers }] = site.at('/find');
    assert.deepEqual([url, headers.accept], ['/find?sort=new&q=a+b', 'text/csv']);
  });

  it('count every field when a document is edited, even one named like a note', async () => {
    const site = await siteWith('');
    for (const description of ['old', 'new']) {
      const actions = [{ type: 'http', app: 'app', method: 'POST', path: '/save', form: { description } }];
      const triggers = [{ id: 't', when: { type: 'website', app: 'app' }, actions }];
      await site.env.declare({ websites: { app: { url: site.url } }, triggers });
      await site.env.visit('/app/');
      await site.env.settle();
    }
    assert.deepEqual(
      site.posts().map(({ text }) => text),
      ['description=old', 'description=new'],
    );
  });

  it('are refused at registration when they could not be sent, as is a bad selector', async () => {
    const { env } = await siteWith('');
    const selecting = (select) => ({ if: { http: { app: 'app', path: '/' }, select, predicate: { exists: true } } });
    for (const [action, words] of [
      [{ headers: { 'AgentEnv-Actor': 'agent' } }, /headers.AgentEnv-Actor is a header that only Stagecue may set/],
      [{ headers: { 'Content-Length': '1' } }, /only Stagecue may set/],
      [{ form: { a: 1 }, body: {} }, /'body' or a form, not both/],
      [{ form: { a: { b: 1 } } }, /form.a must be text/],
      [{ form: { a: '${PASSWORD}' } }, /variables are not filled in within triggers/],
      [{ form_from: 'https://example.com/' }, /must be a path that starts with \//],
      [{ form_from: { path: '/', select: 'form[' } }, /form_from.select is not a CSS selector/],
      ...['a[href', 'p:shiny', 'ul >', '<p>', 'a,,b', 'table td:shiny'].map((css) => [
        selecting(css),
        /select is not a CSS selector/,
      ]),
      [selecting({ css: '#${args.id}' }), /select is not templated/],
    ] as any)
      await assert.rejects(act(env, { path: '/save', ...action }), words);
  });
});

describe('`select`', () => {
  it('reads text, attributes and lists, for `extract`, `bind` and `predicate`', async () => {
    const site = await siteWith(`<h1> Blå\n <i>bær</i><script>x()</script></h1><table><tr><td>12<td>7</table>
      <a href="/one?a&amp;b" data-id=5>One</a><a>Two</a><script id=data type=application/json>{"open": "a  b"}</script>`);
    const http = { app: 'app', path: '/edit' };
    for (const [step, equals] of [
      [{ select: 'h1' }, 'Blå bær'],
      [{ select: 'table > tbody td' }, '12'],
      [{ select: { css: 'a', attribute: 'href' } }, '/one?a&b'],
      [{ select: { css: 'a', all: true } }, ['One', 'Two']],
      [{ select: { css: 'td', all: true }, extract: '[1]' }, '7'],
      [{ select: '#data', extract: 'open' }, 'a  b'],
    ] as any)
      assert.equal(await check(site.env, { http, ...step, predicate: { equals } }), true, JSON.stringify(step));
    assert.equal(await check(site.env, { http, select: 'td', predicate: { gt: 10 } }), true);
    assert.equal(await check(site.env, { http, select: 'h2', predicate: { exists: true } }), false);

    const steps = [
      { http, select: { css: 'a', attribute: 'data-id' }, bind: 'id' },
      { http: { app: 'app', path: '/items/${id}' }, predicate: { exists: true } },
    ];
    await act(site.env, { path: '/save', if: { steps } });
    assert.equal(site.at('/items/5').length, 1);
  });
});
