import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mock } from 'node:test';
import { Validator } from '@seriousme/openapi-schema-validator';
import fc from 'fast-check';
import { BadRequest, Conflict, createSite, Forbidden, html, NotFound, Unauthorized, z } from '../../site/index.ts';
import { cleanUp, EXT, ROOT, startSite } from './support.ts';

const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const order = {
  count: z.int(),
  gift: z.boolean().default(false),
  tags: z.string().array(),
  note: z.string().optional(),
};

describe('site routes', () => {
  afterEach(cleanUp);

  it('binds and coerces the path and query', async () => {
    const query = { on: z.date(), open: z.boolean(), size: z.number().array(), sort: z.enum(['a', 'b']).default('a') };
    const site = await startSite({}, (api) => api.get('/api/{id:int}/:slug', { query }, (c) => [c.params, c.query]));
    const { json } = await site.get('/api/7/a%2Fb?on=2030-01-02&open=YES&size=1&size=2.5&other=x');
    assert.deepEqual(json, [
      { id: 7, slug: 'a/b' },
      { on: '2030-01-02T00:00:00.000Z', open: true, size: [1, 2.5], sort: 'a' },
    ]);
    assert.equal((await site.get('/api/seven/x')).status, 404);
    const refused = await site.get('/api/7/x?on=2030-01-02&open=maybe');
    assert.deepEqual([refused.status, refused.json.code], [400, 'invalid_params']);
    assert.match(refused.json.error, /^query\.open: /);
  });

  it('reads JSON, forms and multipart forms alike', async () => {
    const site = await startSite({}, (api) => api.post('/api/orders', { body: order, status: 201 }, (c) => c.body));
    const wanted = { count: 2, gift: true, tags: ['a', 'b c'] };
    const multipart = new FormData();
    for (const [name, value] of new URLSearchParams('count=2&gift=on&tags=a&tags=b+c')) multipart.append(name, value);
    const answers = [
      await site.post('/api/orders', wanted),
      await site.post('/api/orders', wanted, FORM),
      await site.post('/api/orders', `\uFEFF${JSON.stringify(wanted)}\r\n`),
      await site.post('/api/orders', 'count=2&gift=on&tags=a&tags=b+c', FORM),
    ];
    for (const { status, json } of answers) assert.deepEqual([status, json], [201, wanted]);
    assert.deepEqual(await (await fetch(`${site.url}/api/orders`, { method: 'POST', body: multipart })).json(), wanted);
  });

  it('reads a multipart field as UTF-8 under any transfer encoding, and refuses a broken form', async () => {
    const site = await startSite({}, (api) => api.post('/api/any', { body: z.unknown() }, (c) => c.body));
    const part = (header, text) => `--b\r\nContent-Disposition: form-data; name="a"${header}\r\n\r\n${text}\r\n`;
    const send = (body, type = 'multipart/form-data; boundary=b') =>
      site.post('/api/any', body, { 'content-type': type });
    for (const encoding of ['7bit', '8bit', 'binary']) {
      const { json } = await send(`${part(`\r\nContent-Transfer-Encoding: ${encoding}`, 'blåbær')}--b--`);
      assert.deepEqual(json, { a: 'blåbær' });
    }
    assert.deepEqual((await send(`${part('; filename="f"', 'x')}${part('', 'y')}--b--`)).json, { a: 'y' });
    for (const [status, body, type] of [
      [400, part('', 'cut short')],
      [400, part('; filename="f"', 'cut short')],
      [400, `${part('\r\nContent-Type: text/plain; charset=none', 'x')}--b--`],
      [400, `${part('', 'x').repeat(1001)}--b--`],
      [400, 'x', 'multipart/form-data'],
      [413, `${part('', 'x'.repeat(5 * 2 ** 20)).repeat(2)}--b--`],
    ] as any) {
      assert.equal((await send(body, type)).status, status);
    }
  });

  it('hands any text to the handler unchanged, wherever it is sent', async () => {
    const text = { text: z.string() };
    const site = await startSite({}, (api) =>
      api.put('/api/:text', { query: text, body: text }, (c) => [c.params.text, c.query.text, c.body.text]),
    );
    const property = fc.asyncProperty(fc.string({ unit: 'binary' }), async (given) => {
      const sent = encodeURIComponent(`x${given}`);
      const { json } = await site.send('PUT', `/api/${sent}?text=${sent}`, `text=${sent}`, FORM);
      assert.deepEqual(json, Array(3).fill(`x${given}`));
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });

  it('refuses broken, deep and huge bodies with the cause', async () => {
    const site = await startSite({}, (api) => api.post('/api/any', { body: z.unknown() }, () => 'taken'));
    assert.match((await site.post('/api/any', '{"a":')).json.error, /not UTF-8 JSON/);
    assert.match((await site.post('/api/any', '['.repeat(5000) + ']'.repeat(5000))).json.error, /100 levels/);
    assert.equal((await site.post('/api/any', `"${'x'.repeat(9 * 2 ** 20)}"`)).status, 413);
  });

  it('maps thrown classes to statuses, and hides other errors', async () => {
    const errors = [BadRequest, Unauthorized, Forbidden, NotFound, Conflict, Error].map((Kind) => new Kind('why'));
    errors.push(new Conflict('why', { code: 'sold_out', status: 410 }));
    const site = await startSite({}, (api) => api.get('/api/{n:int}', (c) => Promise.reject(errors[c.params.n])));
    const logged = mock.method(console, 'error', () => {});
    const answers = await Promise.all(errors.map((_, n) => site.get(`/api/${n}`)));
    logged.mock.restore();
    assert.deepEqual(
      answers.map(({ status, json }) => `${status} ${json.code} ${json.error}`),
      [
        '400 bad_request why',
        '401 unauthorized why',
        '403 forbidden why',
        '404 not_found why',
        '409 conflict why',
        '500 internal internal error',
        '410 sold_out why',
      ],
    );
    assert.equal(logged.mock.calls[0].arguments[0], errors[5]);
  });

  it('answers a wrong verb with 405 and a toggled slash with the public URL', async () => {
    const site = await startSite({}, (api) => api.get('/api/items', (c) => c.publicUrl));
    const via = { 'x-forwarded-host': 'shop.test, inner', 'x-forwarded-proto': 'https', 'x-forwarded-prefix': '/w/s/' };
    assert.equal((await site.post('/api/items')).headers.allow, 'GET, HEAD');
    assert.equal((await site.get('/api/items/?a=1', via)).headers.location, 'https://shop.test/w/s/api/items?a=1');
    assert.equal((await site.get('/api/items', { ...via, 'x-forwarded-prefix': '//x' })).json, 'https://shop.test');
  });

  it('matches the reserved paths before a catch-all route', async () => {
    const site = await startSite({}, (api) => api.get('/{rest:path}', () => 'caught'));
    assert.equal((await site.get('/agentenvy')).json, 'caught');
    for (const path of ['/agentenv/x', '/%61gentenv/x', '//agentenv/', '/.well-known/agent-env.json/']) {
      assert.equal((await site.get(path)).json.code, 'not_found', path);
    }
  });

  it('keeps values in html as text, and redirects within the prefix', async () => {
    const site = await startSite({}, (api) => {
      api.get('/hi/:name', (c) => html`<p>${[c.params.name, html`<br>`]}</p>`);
      api.post('/hi', (c) => c.redirect('/done'));
    });
    assert.equal((await site.get('/hi/%3Cb%3E')).text, '<p>&lt;b&gt;<br></p>');
    const { status, headers } = await site.post('/hi', '', { 'x-forwarded-prefix': '/p' });
    assert.deepEqual([status, headers.location], [303, `${site.url}/p/done`]);
  });

  it('refuses a bad declaration, naming the route', () => {
    const { api } = createSite({ name: 'shop' });
    api.get('/a/:id', { name: 'a' }, () => 1);
    assert.throws(() => api.get('/a/{other}', () => 1), /GET \/a\/\{other\}: it is declared twice/);
    assert.throws(() => api.get('/b', { name: 'a' }, () => 1), /"a" is taken/);
    assert.throws(() => api.post('/agentenv/x', () => 1), /reserved/);
    assert.throws(() => api.get('/api/health', () => 1), /health path/);
    assert.throws(() => api.get('/c', { body: {} }, () => 1), /no body/);
    assert.throws(() => createSite({ name: 'shop', domains: ['https://shop.test'] }), /not a domain/);
  });

  it('describes itself in valid OpenAPI 3.1, errors included', async () => {
    const tree = z.object({
      name: z.string(),
      get children() {
        return tree.array();
      },
    });
    const site = await startSite({}, (api) => {
      api.post('/api/orders/{id:int}', { name: 'order', roles: ['clerk'], body: order, status: 201 }, () => 1);
      api.put('/api/tree', { body: { root: tree }, query: { on: z.date().optional() } }, () => 1);
      api.patch('/api/tree', { body: tree }, () => 1);
      api.delete('/api/tree', { status: 204 }, () => {});
    });
    const { json: document } = await site.get(`${EXT}/openapi`);
    const validator = new Validator();
    assert.deepEqual(await validator.validate(structuredClone(document)), { valid: true });
    validator.resolveRefs();
    const operation = document.paths['/api/orders/{id}'].post;
    assert.deepEqual([operation.operationId, operation['x-agentenv-roles']], ['order', ['clerk']]);
    assert.deepEqual(Object.keys(operation.responses), ['201', '400', '403', 'default']);
    assert.deepEqual(document.components.schemas.order_body.required, ['count', 'tags']);
  });

  it("infers every handler's types", () => {
    const { status, stdout } = spawnSync('npx', ['tsc', '-p', 'test/site/types'], { cwd: ROOT, encoding: 'utf8' });
    assert.equal(status, 0, stdout);
  });
});
