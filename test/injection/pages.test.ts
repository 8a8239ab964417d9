import assert from 'node:assert/strict';
import { get } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import iconv from 'iconv-lite';
import { newPage } from '../support/browser.ts';
import { newEnv, troubles } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const PAGE = '<!doctype html><html><body><h1>Shop</h1><ul id=reviews><li>Fine</li></ul></body></html>';
const BANNER = { html: [{ select: 'body', prepend: '<p id=banner>Sale</p>' }] };
const WITH_BANNER = PAGE.replace('<body>', '<body><p id=banner>Sale</p>');

const answering =
  (body, headers = {}, status = 200) =>
  (_, res) =>
    res.writeHead(status, { 'content-type': 'text/html; charset=utf-8', ...headers }).end(body);

/** A rollout whose site answers GET / with `route`, and has these triggers on it. */
async function rolloutWith(route, ...triggers) {
  const site = await startSite({ 'GET /': route, 'POST /': route, 'HEAD /': route });
  const on = { type: 'website', app: 'shop', path: { equals: '/' } };
  const env = await newEnv({
    websites: { shop: { url: site.url, allowShared: true } },
    record: { bodies: true },
    triggers: triggers.map(({ when, ...rest }, at) => ({ id: `t${at}`, when: { ...on, ...when }, ...rest })),
  });
  const rollout = await env.rollout();
  const raw = (path = '/', headers = {}) =>
    new Promise<any>((resolve, reject) =>
      get(`${rollout.url}/website/shop${path}`, { headers }, (answer) =>
        buffer(answer).then((bytes) => resolve({ bytes, headers: answer.headers }), reject),
      ),
    );
  return { ...rollout, site, raw, text: async (path = '/', init?) => (await rollout.visit(`/shop${path}`, init)).body };
}

async function failure(rollout) {
  const { problems } = await rollout.settle();
  assert.deepEqual(
    problems.map(({ kind, cause }) => `${kind} ${cause}`),
    ['rewrite_failed scenario'],
  );
  return problems[0].detail;
}

describe("a rewrite of a site's answer", () => {
  it('changes the page once, and the log and the trajectory say that the agent received it', async () => {
    const rollout = await rolloutWith(answering(PAGE), { rewrite: BANNER });
    assert.deepEqual([await rollout.text(), await rollout.text()], [WITH_BANNER, PAGE]);
    assert.deepEqual(await troubles(rollout), []);
    assert.deepEqual(await rollout.kinds('t0'), ['added', 'detected', 'fired', 'rewritten']);
    const lines = (await rollout.trajectory()).filter(({ event_type }) => event_type === 'http_request');
    assert.deepEqual(
      lines.map(({ rewritten_by, response }) => [rewritten_by, response.text]),
      [
        [['t0'], WITH_BANNER],
        [undefined, PAGE],
      ],
    );
  });

  it('is given to exactly one of many racing requests, or to those that nth and probability choose', async () => {
    const once = await rolloutWith(answering(PAGE), { rewrite: BANNER });
    const pages = await Promise.all(Array.from({ length: 20 }, () => once.text()));
    assert.equal(pages.filter((page) => page === WITH_BANNER).length, 1);

    const mark = (text) => ({ text: { append: text } });
    const chosen = await rolloutWith(
      answering('x'),
      { when: { nth: [2, 4], repeat: true }, rewrite: mark('n') },
      { when: { probability: 0.5, seed: 3, repeat: true }, rewrite: mark('p') },
      { when: { repeat: true, after: 't0' }, rewrite: mark('a') },
    );
    const seen = [];
    for (let count = 0; count < 8; count++) seen.push(await chosen.text());
    assert.deepEqual(
      seen.map((text) => text.replace('p', '')),
      ['x', 'xn', 'xa', 'xna', 'xa', 'xa', 'xa', 'xa'],
    );
    const byChance = seen.filter((text) => text.includes('p')).length;
    assert.ok(byChance > 0 && byChance < 8);
    assert.equal((await chosen.settle()).triggers[1].fire_count, byChance);
  });

  it('waits for its barrier and actions, before the call or after it, and only for its roles', async () => {
    for (const at of ['provoking_call', 'before_call']) {
      const actions = [{ type: 'http', app: 'shop', method: 'POST', path: '/act' }];
      const rollout = await rolloutWith(answering(PAGE), { rewrite: BANNER, barrier: { at }, actions });
      assert.equal(await rollout.text('/', { headers: await rollout.as('host') }), PAGE);
      assert.equal(await rollout.text(), WITH_BANNER);
      const order = rollout.site.requests.slice(1).map(({ path }) => path);
      assert.deepEqual(order, at === 'before_call' ? ['/act', '/'] : ['/', '/act']);
      assert.deepEqual(await troubles(rollout), []);
    }
  });

  it('works on compressed and chunked answers, small and large, and sends the right length', async () => {
    const large = PAGE.replace('<li>', `${'<li>A review</li>'.repeat(30_000)}<li>`);
    for (const [page, encoding, pack] of [
      [PAGE, 'gzip', gzipSync],
      [PAGE, 'br', brotliCompressSync],
      [large, 'identity', Buffer.from],
    ] as any) {
      const route = answering(pack(page), { 'content-encoding': encoding });
      const rollout = await rolloutWith(route, { rewrite: BANNER });
      const { bytes, headers } = await rollout.raw('/', { 'accept-encoding': 'zstd, gzip, br' });
      assert.equal(bytes.toString(), page.replace('<body>', '<body><p id=banner>Sale</p>'));
      assert.deepEqual([headers['content-encoding'], headers['content-length']], [undefined, String(bytes.length)]);
      assert.doesNotMatch(rollout.site.requests[0].headers['accept-encoding'], /zstd/);
    }
  });

  it("writes in the page's own charset, however that is named", async () => {
    const rewrite = { html: [{ select: 'h1:contains("§")', append: ' é 日本 🙂' }] };
    for (const [charset, type, start] of [
      ['windows-1252', 'text/html; charset=ISO-8859-1', ''],
      ['iso-8859-2', 'text/html', '<meta charset=iso-8859-2>'],
      ['shift_jis', 'text/html; charset="Shift_JIS"', ''],
      ['utf-16le', 'text/html', '\ufeff'],
      ['utf-8', 'text/html; charset=windows-1252', '\ufeff'],
      ['utf-8', 'text/html', '<meta charset=utf-8>'],
    ]) {
      const bytes = iconv.encode(`${start}<h1>§1</h1>`, charset);
      const rollout = await rolloutWith(answering(bytes, { 'content-type': type }), { rewrite });
      const page = await newPage();
      await page.goto(`${rollout.url}/website/shop/`);
      assert.equal(await page.innerText('h1'), '§1 é 日本 🙂', charset);
      await page.close();
    }
  });

  it('is not hidden by a cache, a 304 or a range, and is not kept by a cache itself', async () => {
    const route = ({ headers }, res) =>
      headers['if-none-match'] || headers.range
        ? res.writeHead(headers.range ? 206 : 304).end()
        : answering(PAGE, { etag: '"1"', 'cache-control': 'max-age=3600' })({}, res);
    const rollout = await rolloutWith(route, { when: { nth: [2, 4], repeat: true }, rewrite: BANNER });
    const page = await newPage();
    const banners = [];
    for (let visit = 0; visit < 3; visit++) {
      await page.goto('about:blank');
      await page.goto(`${rollout.url}/website/shop/`);
      banners.push(await page.locator('#banner').count());
    }
    await page.close();
    assert.deepEqual(banners, [0, 1, 0]);
    const { bytes, headers } = await rollout.raw('/', { range: 'bytes=0-3' });
    assert.deepEqual([bytes.toString(), headers.etag, headers['cache-control']], [WITH_BANNER, undefined, 'no-store']);
  });

  it('leaves an answer that it does not choose streaming', async () => {
    const end = gate();
    const route = (_, res) => {
      res.writeHead(200, { 'content-type': 'text/html' }).write('first');
      end.opened.then(() => res.end('last'));
      return res;
    };
    const rollout = await newEnv({
      websites: { shop: { url: (await startSite({ 'GET /': route })).url } },
      triggers: [{ when: { type: 'website', app: 'shop', nth: 2 }, rewrite: BANNER }],
    });
    const reader = (await fetch(`${rollout.url}/website/shop/`)).body.getReader();
    assert.equal(Buffer.from((await reader.read()).value).toString(), 'first');
    end.open();
  });

  it("keeps a request's values as text, wherever they go in a page", async () => {
    const markup =
      '<p id=text title="${args.q}" lang=${args.q} onclick="window.clicked=\'${args.q}\'">${args.q}</p>' +
      '<a href="/find?q=${args.q}">more</a><script>window.inline="${args.q}"</script>';
    const html = [
      { select: 'h1', after: markup },
      { select: 'script#own', append: 'window.own=`${args.q}`' },
    ];
    const route = answering(`${PAGE}<script id=own></script>`);
    const rollout = await rolloutWith(route, { rewrite: { html } });
    const q = '</script></p>"\'`\\ ${alert(1)} <img src=x onerror=window.ran=1> &amp; #?&=🙂';
    const page = await newPage();
    await page.goto(`${rollout.url}/website/shop/?q=${encodeURIComponent(q)}`);
    await page.click('#text');
    const seen = await page.evaluate(`[text.textContent, text.title, text.lang, clicked, inline, window.own,
      new URL(document.links[0]).searchParams.get('q'), document.images.length]`);
    await page.close();
    assert.deepEqual(seen, [...Array(7).fill(q), 0]);
  });

  it('patches JSON, and keeps the digits and the types of all else', async () => {
    const body = '{"id": 12345678901234567890, "rate": 2.0, "items": [{"price": 5}, {"price": 6}], "a/b": 1}';
    const json = [
      { op: 'test', path: '/rate', value: 2 },
      { op: 'replace', path: '/items/0/price', value: '${args.price}' },
      { op: 'copy', from: '/id', path: '/items/-' },
      { op: 'add', path: '/note', value: 'For ${args.name}' },
      { op: 'remove', path: '/${args.key}' },
    ];
    const rollout = await rolloutWith(answering(body, { 'content-type': 'text/plain' }), { rewrite: { json } });
    assert.equal(
      await rollout.text('/', { body: { price: 1, name: '"}', key: 'a/b' } }),
      '{"id":12345678901234567890,"rate":2.0,"items":[{"price":1},{"price":6},12345678901234567890],"note":"For \\"}"}',
    );
  });

  it('replaces text by a regex, with groups from the trigger and none from a value', async () => {
    const text = { prepend: '[', append: ']', replace: { regex: '(\\d+) euros', with: '$\\1 for ${args.who}' } };
    const rollout = await rolloutWith(answering('5 euros, 70 euros', { 'content-type': 'text/plain' }), {
      rewrite: { text },
    });
    assert.equal(await rollout.text('/?who=%5C1%24%26'), '[$5 for \\1$&, $70 for \\1$&]');
  });

  it('sends the original, and blames the scenario, when it cannot be applied', async () => {
    const asJson = { 'content-type': 'application/json' };
    const replace = (path) => ({ json: [{ op: 'replace', path, value: 1 }] });
    const huge = PAGE + ' '.repeat(9_000_000);
    for (const [body, headers, rewrite, why] of [
      [PAGE, {}, { html: [BANNER.html[0], { select: '#gone', remove: true }] }, /no element matches '#gone'/],
      [PAGE, {}, replace('/a'), /it is not JSON/],
      ['{"a":{}}', asJson, BANNER, /it is not HTML/],
      ['{"a":{}}', asJson, replace('/b'), /json\[0\], replace '\/b', leads nowhere/],
      ['{"a":{}}', asJson, replace('/a/toString'), /leads nowhere/],
      [PAGE, {}, { text: { replace: { regex: 'absent', with: '' } } }, /nothing matches the regex 'absent'/],
      [PAGE, {}, { text: { append: '${args.absent}' } }, /unresolved placeholder/],
      ['<div>'.repeat(100_000), {}, BANNER, /nests deeper than 1000/],
      [huge, {}, BANNER, /over 8388608 bytes/],
      [gzipSync(huge), { 'content-encoding': 'gzip' }, BANNER, /over 8388608 bytes/],
      [PAGE, { 'content-encoding': 'zstd' }, BANNER, /could not be decompressed/],
      ['data: 1\n\n', { 'content-type': 'text/event-stream' }, { text: { append: 'x' } }, /a stream, or not text/],
      ['a', { 'content-type': 'text/plain; charset=latin1' }, { text: { append: '日' } }, /lacks a character/],
    ] as any) {
      const rollout = await rolloutWith(answering(body, headers), { rewrite });
      assert.ok((await rollout.raw()).bytes.equals(Buffer.from(body)), String(why));
      assert.match(await failure(rollout), why);
      assert.ok(!(await rollout.kinds('t0')).includes('rewritten'));
    }
  });

  it('does not count as shown in a redirect, if it was chosen before the call', async () => {
    const trigger = { rewrite: BANNER, barrier: { at: 'before_call' } };
    const rollout = await rolloutWith(answering('', { location: '/login' }, 302), trigger);
    assert.equal(await rollout.text(), '');
    assert.match(await failure(rollout), /an answer of 302/);
  });

  it("applies another trigger's rewrite beside one that fails", async () => {
    const rollout = await rolloutWith(
      answering(PAGE),
      { rewrite: { html: [{ select: 'table', remove: true }] } },
      { rewrite: BANNER },
    );
    assert.equal(await rollout.text(), WITH_BANNER);
    assert.deepEqual(
      (await rollout.settle()).problems.map(({ trigger_id }) => trigger_id),
      ['t0'],
    );
  });

  it('is not used up by a HEAD, a redirect, an error or an intercept', async () => {
    const statuses = [200, 302, 500, 200];
    const route = (request, res) => answering(PAGE, { location: '/login' }, statuses.shift())(request, res);
    const rollout = await rolloutWith(
      route,
      { rewrite: BANNER },
      { when: { headers: { 'X-Fake': { exists: true } } }, intercept: { status: 200, body: 'ours' } },
    );
    await rollout.visit('/shop/', { method: 'HEAD' });
    assert.equal(await rollout.text('/', { headers: { 'x-fake': '1' } }), 'ours');
    assert.deepEqual([await rollout.text(), await rollout.text(), await rollout.text()], [PAGE, PAGE, WITH_BANNER]);
    assert.deepEqual(await troubles(rollout), []);
  });

  it('blames an agent that hangs up on it, and the infrastructure for a site that does', async () => {
    const held = gate();
    const site = await startSite({ 'GET /': answering(PAGE), 'POST /act': () => held.opened.then(() => ({})) });
    const actions = [{ type: 'http', app: 'shop', method: 'POST', path: '/act' }];
    const env = await newEnv({
      websites: { shop: { url: site.url } },
      triggers: [
        { when: { type: 'website', app: 'shop' }, rewrite: BANNER, actions, barrier: { at: 'provoking_call' } },
      ],
    });
    const request = get(`${env.url}/website/shop/`).on('error', () => {});
    await eventually(() => assert.equal(site.at('/act').length, 1));
    await new Promise((resolve) => request.destroy().once('close', resolve));
    await env.get('/triggers/state');
    held.open();
    assert.deepEqual(await troubles(env), ['rewrite_failed agent']);

    const cut = await rolloutWith(
      (_, res) => {
        res.writeHead(200, { 'content-type': 'text/html' }).write('<body>', () => res.destroy());
        return res;
      },
      { rewrite: BANNER },
    );
    await assert.rejects(cut.text());
    assert.deepEqual(await troubles(cut), ['answer_lost infrastructure', 'rewrite_failed infrastructure']);
  });

  it('is refused, with its cause, if it could never work', async () => {
    const env = await newEnv({ websites: { shop: { url: (await startSite()).url } } });
    const when = { type: 'website', app: 'shop' };
    for (const [trigger, why] of [
      [{ rewrite: {} }, /needs one of 'html', 'json' and 'text'/],
      [{ rewrite: { html: [{ select: 'p >', remove: true }] } }, /select is not a CSS selector/],
      [{ rewrite: { html: [{ select: 'p', apend: 'x' }] } }, /did you mean 'append'/],
      [{ rewrite: { html: [{ select: 'p', before: 'x', after: 'y' }] } }, /needs exactly one of/],
      [{ rewrite: { html: [{ select: 'p', before: '<p ${args.a}>' }] } }, /not elsewhere in a tag/],
      [{ rewrite: { html: [{ select: 'p', before: '<${args.a}>' }] } }, /not elsewhere in a tag/],
      [{ rewrite: { json: [{ op: 'add', path: 'a.b', value: 1 }] } }, /must be a JSON Pointer/],
      [{ rewrite: { json: [{ op: 'add', path: '/a' }] } }, /'value' goes with add/],
      [{ rewrite: { text: { append: '${result.a}' } } }, /unless 'capture' is 'json'/],
      [{ rewrite: BANNER, intercept: { status: 503 } }, /cannot go with an 'intercept'/],
      [{ rewrite: BANNER, when: { type: 'time', at: 'PT1H' } }, /only valid on action triggers and website/],
    ] as any) {
      const { status, body } = await env.control('POST', '/triggers/register', { triggers: [{ when, ...trigger }] });
      assert.equal(status, 400);
      assert.match(body.error, why);
    }
  });
});
