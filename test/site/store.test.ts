import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { Conflict, z } from '../../site/index.ts';
import { cleanUp, EXT, folderWith, inRollout, seedFile, spawnSite, startSite, WORLD } from './support.ts';

const SEED = {
  current_user: 'u1',
  items: [
    { id: 1, n: 0 },
    { id: 2, n: 1 },
  ],
};

function declare(api) {
  api.post('/api/items/:call', { body: z.unknown().array() }, (c) => c.store('items')[c.params.call](...c.body));
  api.post('/api/slow', async (c) => sleep(20, c.store('items').insert({})));
  api.post('/api/second', (c) => {
    if (!c.store('items').get(3)) throw new Conflict();
  });
}

async function start(options = {}, deployment = {}) {
  const site = await startSite({ data: seedFile(SEED), ...options }, declare, deployment);
  return {
    ...site,
    items: async (call, args = [], headers = {}) => (await site.post(`/api/items/${call}`, args, headers)).json,
  };
}

describe('site store', () => {
  afterEach(cleanUp);

  it('reports the initial and current states, their diff, and who made each change', async () => {
    const site = await start();
    await site.items('update', [1, { n: 5 }], WORLD);
    await site.items('update', [1, { seen: true }]);
    await site.items('delete', [2], WORLD);
    await site.items('insert', [{ n: 9 }]);
    const after = { id: 1, n: 5, seen: true };
    const { generation, ...state } = await site.state();
    assert.deepEqual(state, {
      initial_state: SEED,
      current_state: { current_user: 'u1', items: [after, { id: 3, n: 9 }] },
      state_diff: {
        items: {
          added: [{ id: 3, n: 9 }],
          removed: [SEED.items[1]],
          changed: [{ id: 1, before: SEED.items[0], after }],
        },
      },
      changed_by: {
        items: [
          {
            id: 1,
            by: ['world', 'agent'],
            fields: { n: 'world', seen: 'agent' },
            edited_by: { n: ['world'], seen: ['agent'] },
          },
          { id: 2, by: ['world'], removed_by: 'world' },
          { id: 3, by: ['agent'], added_by: 'agent' },
        ],
      },
      changed_sessions: [],
    });
    assert.deepEqual((await site.get('/go')).json, { ...state, generation });
    const { initial_state, current_state, ...diffOnly } = state;
    assert.deepEqual(await site.state({}, '?only=diff'), { ...diffOnly, generation });
  });

  it('behaves as a plain list that never reuses an id, across restarts', async () => {
    const step = fc.tuple(
      fc.constantFrom('insert', 'update', 'delete', 'restart'),
      fc.integer({ min: 1, max: 5 }),
      fc.nat(2),
    );
    const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 20 }), async (steps) => {
      const deployment = { dataDir: folderWith() };
      let site = await start({}, deployment);
      let [model, nextId] = [SEED.items, 3];
      for (const [call, id, n] of steps) {
        if (call === 'restart') site = await site.close().then(() => start({}, deployment));
        else await site.items(call, call === 'insert' ? [{ n }] : [id, { n }]);
        if (call === 'insert') model = [...model, { id: nextId++, n }];
        if (call === 'update') model = model.map((item) => (item.id === id ? { id, n } : item));
        if (call === 'delete') model = model.filter((item) => item.id !== id);
        assert.deepEqual(
          await site.items('find', [{ n }]),
          model.filter((item) => item.n === n),
        );
      }
      assert.deepEqual((await site.exported()).items, model);
    });
    await fc.assert(property, { seed: 1, numRuns: 10 });
  });

  it('loads data, text, bytes and files, then takes them as the initial state', async () => {
    const site = await start();
    assert.deepEqual(await site.rpc('data/reset'), { jsonrpc: '2.0', id: 1, result: {} });
    assert.deepEqual(await site.exported(), {});
    const text = (id) => `\uFEFF{"items":[{"id":${id}}]}\r\n`;
    const uri = pathToFileURL(join(folderWith({ 'a b.json': text(4) }), 'a b.json'));
    const parts = [
      { kind: 'data', data: { items: [{ id: 1 }] } },
      { kind: 'text', text: text(2) },
      { kind: 'file', file: { bytes: Buffer.from(text(3)).toString('base64') } },
      { kind: 'file', file: { uri } },
    ];
    await site.rpc('data/add', { parts });
    assert.deepEqual((await site.state()).initial_state, { items: [1, 2, 3, 4].map((id) => ({ id })) });
  });

  it('changes nothing on a bad load, and names the record', async () => {
    const site = await start({ collections: { items: z.object({ n: z.int() }) } });
    const causes = [
      [
        {
          items: [
            { id: 8, n: 0 },
            { id: 9, n: 'x' },
          ],
        },
        /^parts\[1\]: items\[1\] \(id 9\): n: /,
      ],
      [{ items: [{ id: 2, n: 0 }] }, /items\[0\] \(id 2\): its id is already taken/],
      [{ items: [null] }, /items\[0\]: a record must be an object/],
      [{ items: {} }, /items must be an array/],
    ] as const;
    for (const [bad, cause] of causes) {
      const { error } = await site.add({ current_user: 'u2', items: [{ id: 7, n: 0 }] }, bad);
      assert.deepEqual([error.code, error.data.code], [-32000, 'add_failed']);
      assert.match(error.message, cause);
      assert.deepEqual(await site.exported(), SEED);
    }
    await assert.rejects(start({ data: seedFile({ items: [1] }) }), /seed\.json: items\[0\]/);
  });

  it('answers malformed calls with JSON-RPC errors', async () => {
    const site = await start();
    const requests = [
      '{',
      '',
      [],
      { jsonrpc: '2.0', method: 'x' },
      { jsonrpc: '2.0', method: 'data/add', params: { parts: [] } },
    ];
    const answers = await Promise.all(requests.map((request) => site.post('/agentenv', request)));
    assert.deepEqual(
      answers.map(({ json }) => json.error.code),
      [-32700, -32600, -32600, -32601, -32602],
    );
  });

  it('keeps a copy per sid, which a browser behind the gateway cannot choose', async () => {
    const site = await start();
    const { headers } = await site.post('/api/items/delete?sid=a!1', [1]);
    const cookie = headers['set-cookie'][0].split(';')[0];
    assert.equal(cookie, 'agentenv_sid_shop=a1');
    assert.equal(await site.items('get', [1], { cookie }), null);
    const { state_diff, changed_sessions } = await site.state();
    assert.deepEqual([state_diff, changed_sessions], [{}, ['a1']]);

    await site.post('/api/items/delete?sid=a1', [2], { cookie, 'agentenv-gateway': '1' });
    assert.deepEqual((await site.exported()).items, [SEED.items[0]]);
    assert.deepEqual((await site.state({}, '?sid=a1')).current_state.items, [SEED.items[1]]);
  });

  it('isolates, restores and releases a rollout', async () => {
    const site = await start();
    const [one, two] = [inRollout('one'), inRollout('two')];
    await site.items('delete', [1]);
    await site.items('delete', [2], two);
    const keyed = { ...one, 'idempotency-key': 'k' };
    await site.items('insert', [{ n: 7 }], keyed);
    const before = await site.state(one);
    assert.deepEqual(before.current_state.items, [...SEED.items, { id: 3, n: 7 }]);

    const { generation } = (await site.post(`${EXT}/restore`, {}, one)).json;
    assert.notEqual(generation, before.generation);
    assert.deepEqual([(await site.state(one)).generation, await site.exported(one)], [generation, SEED]);
    assert.deepEqual(await site.items('insert', [{ n: 8 }], keyed), { id: 3, n: 8 });
    await site.post(`${EXT}/release`, {}, one);
    assert.notEqual((await site.state(one)).generation, generation);
    assert.deepEqual(
      [(await site.exported()).items, (await site.exported(two)).items],
      [[SEED.items[1]], [SEED.items[0]]],
    );
    assert.equal((await site.get('/go', inRollout('a/b'))).status, 400);
  });

  it('runs a write once per Idempotency-Key, even when the repeats overlap', async () => {
    const site = await start();
    const key = { 'idempotency-key': 'k' };
    assert.equal((await site.post('/api/second', {}, key)).status, 409);
    const answers = await Promise.all([1, 2, 3].map(() => site.post('/api/slow', {}, key)));
    answers.push(await site.post('/api/slow', {}, key));
    assert.deepEqual(
      answers.map(({ json }) => json.id),
      [3, 3, 3, 3],
    );
    assert.equal((await site.post('/api/second', {}, key)).status, 200, 'a refusal that wrote nothing is not kept');
    assert.equal(
      (await site.post('/api/slow', {}, { ...key, ...WORLD })).json.id,
      4,
      "the agent can't use up the world's key",
    );
  });

  it('holds 1,000 changed copies of a 10 MB seed in under 200 MB', async () => {
    const items = Array.from({ length: 50_000 }, (_, id) => ({ id, n: 0, text: `${id}`.padEnd(180, '.') }));
    const script = `import { createSite } from 'stagecue/site';
      const { api, listen } = createSite({ name: 'big', data: process.env.SEED });
      api.post('/api/{id:int}', ({ store, params }) => store('items').update(params.id, { n: 1 }));
      api.get('/api/memory', () => process.memoryUsage.rss());
      console.log((await listen()).url);`;
    const site = await spawnSite(['--input-type=module', '-e', script], { SEED: seedFile({ items }) });
    for (let id = 0; id < 1000; id++) await site.post(`/api/${id}?sid=s${id}`);
    assert.equal((await site.state({}, '?only=diff')).changed_sessions.length, 1000);
    const { json: bytes } = await site.get('/api/memory');
    assert.ok(bytes < 200e6, `${bytes} bytes`);
  });
});
