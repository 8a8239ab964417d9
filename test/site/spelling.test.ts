import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { z } from '../../site/index.ts';
import { cleanUp, startSite } from './support.ts';

const UUID = '0a1b2c3d-0000-4000-8000-00000000abcd';
const ROUTES = {
  '/mail/{v:int}': undefined,
  '/price/{v:float}': undefined,
  '/user/{v:uuid}': undefined,
  '/number/:v': z.number(),
  '/coerced/:v': z.coerce.number(),
  '/big/:v': z.bigint(),
  '/flag/:v': z.boolean(),
  '/day/:v': z.date(),
  '/either/:v': z.union([z.int(), z.literal('me')]),
  '/name/:v': z.string().trim().toLowerCase(),
  '/page/:v': z.int().transform((page) => page - 1),
  '/café/{v:path}': undefined,
};

const start = () =>
  startSite({}, (api) => {
    for (const [path, v] of Object.entries(ROUTES)) {
      api.get(path, { params: v && { v } }, ({ params }) => [path, params.v?.toJSON?.() ?? String(params.v)]);
    }
    api.get('/mail/:other', () => 'later route');
    api.get('/user/:other', () => 'later route');
    api.post('/echo', { body: z.unknown(), query: { q: z.string().optional() } }, (c) => c.query.q ?? c.body);
  });

const percent = (character) => Buffer.from(character).toString('hex').replace(/../g, '%$&');

describe("a site's reading of a request", () => {
  afterEach(cleanUp);

  it('refuses a second spelling of a path parameter, and names the one that works', async () => {
    const site = await start();
    const spellings = {
      '/mail/1': ['01'],
      '/price/1.5': ['1.50', '01.5'],
      '/price/0.0000001': ['0.00000010'],
      [`/user/${UUID}`]: [UUID.replaceAll('-', ''), UUID.toUpperCase()],
      '/number/1': ['1.0', '+1', '1e0', '%201', '1.'],
      '/number/0': ['-0'],
      '/coerced/16': ['0x10'],
      '/big/7': ['007'],
      '/flag/true': ['TRUE', '1', 'on'],
      '/day/2030-01-02': ['2030-01-02T00:00:00Z', '2030-01-02T01:00:00+01:00'],
      '/day/2030-01-02T03:04:00.000Z': ['2030-01-02T03:04:00'],
      '/either/2': ['02'],
      '/name/bob': ['Bob', 'bob%20'],
      '/page/3': ['03'],
    };
    for (const [plain, others] of Object.entries(spellings)) {
      assert.equal((await site.raw('GET', plain)).status, 200, plain);
      for (const other of others) {
        const { status, json } = await site.raw('GET', plain.replace(/[^/]+$/, other));
        assert.deepEqual([status, json], [400, { error: `write this path as ${plain}`, code: 'invalid_path' }], other);
      }
    }
  });

  it('chooses the route by the decoded path, in which only a real slash divides', async () => {
    const site = await start();
    assert.deepEqual((await site.raw('GET', '/%6dail/%31')).json, ['/mail/{v:int}', '1']);
    assert.deepEqual((await site.raw('GET', '/caf%c3%a9/a%2Fb/%2541%0A')).json, ['/café/{v:path}', 'a/b/%41\n']);
    assert.equal((await site.raw('GET', '/mail%2F1')).status, 404);
    for (const path of ['/mail/%', '/mail/%E9', '/mail\\1#', '/mail/1?#', '/x/../mail/1', '/name/%2E', '/%67o']) {
      assert.equal((await site.raw('GET', path)).json.code, 'invalid_path', path);
    }
  });

  it('runs a handler with given values for one decoded path only', async () => {
    const site = await start();
    const plainPaths = ['/mail/1', '/price/1.5', '/number/10', '/big/7', '/flag/true', '/name/bob', `/user/${UUID}`];
    const pathByResult = new Map();
    for (const path of plainPaths) pathByResult.set((await site.raw('GET', path)).text, path);
    const change = fc.oneof(
      fc.constantFrom(
        percent,
        (text) => text.toUpperCase(),
        () => '',
      ),
      fc.constantFrom('0', '.0', 'e0', '+', '-', '%20', '%09', '/', '/.', '%2F', '\\', ';', '#').chain((added) =>
        fc.constantFrom(
          (text) => added + text,
          (text) => text + added,
        ),
      ),
    );
    const edits = fc.array(fc.tuple(fc.nat(5), change), { minLength: 1, maxLength: 2 });
    const statuses = new Set();
    const property = fc.asyncProperty(fc.constantFrom(...plainPaths), edits, async (plain, chosen) => {
      const characters = [...plain];
      for (const [back, edit] of chosen) characters[plain.length - 1 - back] = edit(plain.at(-1 - back));
      const sent = characters.join('');
      const { status, text } = await site.raw('GET', sent);
      statuses.add(status);
      if (status !== 200 || text === '"later route"') return;
      if (!pathByResult.has(text)) pathByResult.set(text, decodeURIComponent(sent));
      assert.equal(decodeURIComponent(sent), pathByResult.get(text));
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
    assert.deepEqual([...statuses].sort(), [200, 307, 400, 404]);
  });

  it('reads a body in its declared charset, and refuses one that is not valid in it', async () => {
    const site = await start();
    const [form, json, parts] = [
      'application/x-www-form-urlencoded',
      'application/json',
      'multipart/form-data; boundary=b',
    ];
    const part = (text, header = '') =>
      `--b\r\nContent-Disposition: form-data; name="name"${header}\r\n\r\n${text}\r\n--b--`;
    const send = (type, bytes) => site.raw('POST', '/echo', Buffer.from(bytes, 'latin1'), { 'content-type': type });
    for (const [type, bytes, name] of [
      [`${form}; charset=ISO-8859-1`, 'name=Zo%EB+B', 'Zoë B'],
      [`${form}; Charset="latin1"`, 'name=Zo\xEB', 'Zoë'],
      [`${form}; charset=windows-1252`, 'name=%80', '€'],
      [`${form}; charset=Shift_JIS`, 'name=%83A', 'ア'],
      [form, 'name=%EF%BF%BD+100%', '\uFFFD 100%'],
      [`${json}; charset=ISO-8859-1`, '{"name":"Zo\xEB"}', 'Zoë'],
      [`${json}; charset=utf-16le`, Buffer.from('\uFEFF{"name":"Zoë"}', 'utf16le').toString('latin1'), 'Zoë'],
      [`${parts}; charset=ISO-8859-1`, part('Zo\xEB'), 'Zoë'],
      [parts, part('Zo\xEB', '\r\nContent-Type: text/plain; charset=ISO-8859-1'), 'Zoë'],
    ]) {
      assert.deepEqual((await send(type, bytes)).json, { name }, type);
    }
    for (const [type, bytes, cause] of [
      [form, 'name=Zo%EB', /not valid UTF-8/],
      [form, 'Zo%EB=1', /not valid UTF-8/],
      [json, '{"name":"Zo\xEB"}', /not valid UTF-8/],
      [`${json}; charset=us-ascii`, '{"name":"Zo\xEB"}', /not valid us-ascii/],
      [`${form}; charset=none`, 'name=Zo', /unknown charset, "none"/],
      [parts, part('Zo\xEB'), /'name' is not valid in its charset/],
    ] as const) {
      const answer = await send(type, bytes);
      assert.equal(answer.status, 400, bytes);
      assert.match(answer.json.error, cause);
    }
    assert.equal((await site.raw('POST', '/echo', gzipSync('"Zoë"'), { 'content-encoding': 'gzip' })).json, 'Zoë');
    assert.match((await site.raw('POST', '/echo?q=Zo%EB')).json.error, /the query is not valid UTF-8/);
    assert.match((await site.raw('POST', '/agentenv', Buffer.from([0x22, 0xeb, 0x22]))).json.error, /not valid UTF-8/);
  });
});
