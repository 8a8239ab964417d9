import assert from 'node:assert/strict';
import { renameSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { mock } from 'node:test';
import { Conflict } from '../../site/index.ts';
import { eventually } from '../support/wait.ts';
import {
  cleanUp,
  EXT,
  folderWith,
  inEnv,
  inRollout,
  isWallTime,
  seedFile,
  spawnSite,
  startClock,
  startSite,
} from './support.ts';

const KEY = { 'idempotency-key': 'k' };

/** A site whose data folder can be taken away, and whose handlers can be held between two steps. */
async function start() {
  const [dataDir, data] = [folderWith(), seedFile({ items: [{ id: 1, n: 0 }] })];
  const held = [];
  const hold = () => new Promise((resume) => held.push(resume));
  const writeAll = (store) => [store('items').update(1, { n: 1 }), store('items').insert({}), store('log').insert({})];
  const refuse = () => {
    throw new Conflict();
  };
  const declare = (api) => {
    api.get('/api/items', (c) => c.store('items').all());
    api.post('/api/items', { name: 'add', tool: true }, (c) => c.store('items').insert({}).id);
    api.post('/api/other', (c) => c.store('other').insert({}).id);
    api.post('/api/nothing', () => 'done');
    api.post('/api/throw', (c) => writeAll(c.store) && refuse());
    api.post('/api/reject', async (c) => writeAll(c.store) && refuse());
    api.post('/api/answer-400', (c) => writeAll(c.store) && new Response('no', { status: 400 }));
    api.post('/api/held', (c) => writeAll(c.store) && hold().then(() => c.store('items').insert({})));
    api.post('/api/held-throw', (c) => writeAll(c.store) && hold().then(refuse));
    api.post('/api/later', (c) => void hold().then(() => writeAll(c.store)));
    api.post('/api/throw-later', (c) => hold().then(() => writeAll(c.store)) && refuse());
  };
  const site = await startSite({ data }, declare, { dataDir });
  const [store, away] = [join(dataDir, 'site-store'), join(dataDir, 'away')];
  return {
    ...site,
    breakDisk: () => renameSync(store, away),
    mendDisk: () => renameSync(away, store),
    whenHeld: () => eventually(() => held.shift() ?? assert.fail('no handler is held')),
    restart: () => site.close().then(() => startSite({ data }, declare, { dataDir })),
  };
}

async function assertState(site, wanted) {
  assert.deepEqual(await site.state(), wanted);
  assert.deepEqual(await (await site.restart()).state(), wanted);
}

describe('a write to a site that fails', () => {
  beforeEach(() => mock.method(console, 'error', () => {}));
  afterEach(() => cleanUp().then(() => mock.restoreAll()));

  it('is not kept when it cannot be stored, whatever its kind', async () => {
    const [site, clock] = [await start(), await startClock('2031-01-01T00:00:00Z')];
    await site.post('/api/items');
    const before = await site.state();
    const rpc = (method, params?) => site.post('/agentenv', { jsonrpc: '2.0', id: 1, method, params });
    site.breakDisk();
    for (const change of [
      () => site.post('/api/items'),
      () => site.post('/api/other', {}, KEY),
      () => site.post('/api/nothing', {}, KEY),
      () => site.post('/api/items?sid=a'),
      () => site.post('/api/items', {}, inRollout('r1')),
      () => site.post('/api/items', {}, inEnv('e1')),
      () => site.post(`${EXT}/restore`),
      () => site.sync(clock.url),
      () => rpc('data/reset'),
      () => rpc('data/add', { parts: [{ kind: 'data', data: { items: [{ id: 9 }] } }] }),
    ]) {
      const { status, text } = await change();
      assert.deepEqual([status, /nothing has changed/.test(text)], [500, true], String(change));
      assert.deepEqual(await site.state(), before, String(change));
    }
    assert.match((await site.callTool('add')).json.result.content[0].text, /not_stored/);
    assert.ok(isWallTime((await site.get('/api/items')).headers['x-universe-now']));
    site.mendDisk();
    await assertState(site, before);
  });

  it('can be sent again under its key once the disk is back', async () => {
    const site = await start();
    site.breakDisk();
    assert.equal((await site.post('/api/items', {}, KEY)).json.code, 'not_stored');
    site.mendDisk();
    assert.equal((await site.post('/api/items', {}, KEY)).json, 2);
    await assertState(site, await site.state());
  });

  it('leaves exactly the acknowledged writes when the disk fills midway through a line', async () => {
    const script = `import { createSite } from 'stagecue/site';
      const { api, listen } = createSite({ name: 'shop' });
      console.error = () => {};
      api.post('/api/{id:int}', async (c) => c.store('items').insert({ id: c.params.id, text: 'x'.repeat(700) }));
      console.log((await listen()).url);`;
    const [env, args] = [{ WEBSITE_DATA_DIR: folderWith() }, ['--input-type=module', '-e', script]];
    const full = await spawnSite(['-c', 'ulimit -f 16; exec "$@"', 'sh', process.execPath, ...args], env, 'sh');
    // Requests that share a reading of the clock run together.
    await full.sync((await startClock('2031-01-01T00:00:00Z')).url);
    const answers = await Promise.all(Array.from({ length: 40 }, (_, id) => full.post(`/api/${id}`)));
    assert.deepEqual([...new Set(answers.map(({ status }) => status))].sort(), [200, 500]);
    const before = await full.state();
    const acknowledged = answers.filter(({ status }) => status === 200).map(({ json }) => json.id);
    assert.deepEqual(new Set(before.current_state.items.map(({ id }) => id)), new Set(acknowledged));
    await full.kill();
    assert.deepEqual(await (await spawnSite(args, env)).state(), before);
  });

  it('fails a handler whose write was lost while it awaited, and drops its later ones', async () => {
    const site = await start();
    const before = await site.state();
    site.breakDisk();
    const answer = site.post('/api/held');
    const resume = await site.whenHeld();
    assert.deepEqual((await site.get('/api/items')).json, before.current_state.items);
    site.mendDisk();
    resume();
    assert.equal((await answer).json.code, 'not_stored');
    await assertState(site, before);
  });

  it('drops a write from a timer that cannot be stored', async () => {
    const site = await start();
    const before = await site.state();
    await site.post('/api/later');
    site.breakDisk();
    (await site.whenHeld())();
    assert.deepEqual(await site.state(), before);
    site.mendDisk();
    await assertState(site, before);
  });

  it('says that the outcome is unknown when stored writes cannot be taken off the disk', async () => {
    const site = await start();
    const answer = site.post('/api/held');
    const resume = await site.whenHeld();
    const midway = await site.state();
    site.breakDisk();
    resume();
    assert.equal((await answer).json.code, 'outcome_unknown');
    site.mendDisk();
    await assertState(site, midway);
  });

  it('is acknowledged only after the disk has confirmed it', async () => {
    const site = await start();
    const handle = await open(process.execPath);
    await handle.close();
    mock.method(Object.getPrototypeOf(handle), 'datasync', async () => {
      site.breakDisk();
      throw new Error('EIO');
    });
    const { status, json } = await site.post('/api/items');
    assert.deepEqual([status, json.code], [500, 'outcome_unknown']);
  });

  it('is not kept when its handler answers with an error', async () => {
    const site = await start();
    await site.sync((await startClock('2031-01-01T00:00:00Z')).url);
    const before = await site.state();
    const paths = ['throw', 'reject', 'reject', 'reject', 'answer-400', 'throw-later'];
    const answers = await Promise.all(paths.map((path) => site.post(`/api/${path}`)));
    assert.deepEqual(
      answers.map(({ status }) => status),
      [409, 409, 409, 409, 400, 409],
    );
    (await site.whenHeld())();
    await assertState(site, before);
  });

  it('is taken back after an await, and frees its key, if nobody else has used the collection', async () => {
    const site = await start();
    const answer = site.post('/api/held-throw', {}, KEY);
    const resume = await site.whenHeld();
    await site.post('/api/other');
    resume();
    assert.equal((await answer).status, 409);
    const again = site.post('/api/held-throw', {}, KEY);
    (await site.whenHeld())();
    assert.equal((await again).status, 409);
    const state = await site.state();
    assert.deepEqual(state.current_state, { items: [{ id: 1, n: 0 }], other: [{ id: 1 }] });
    await assertState(site, state);
  });

  for (const [other, use] of Object.entries({
    request: (site) => site.post('/api/items'),
    load: (site) => site.add({ other: [] }),
  })) {
    it(`stays, and is no refusal, once a ${other} has built on it`, async () => {
      const site = await start();
      const answer = site.post('/api/held-throw', {}, KEY);
      const resume = await site.whenHeld();
      await use(site);
      const midway = await site.state();
      resume();
      for (const { status, json } of [await answer, await site.post('/api/held-throw', {}, KEY)]) {
        assert.deepEqual([status, json.code], [500, 'outcome_unknown']);
      }
      await assertState(site, midway);
    });
  }
});
