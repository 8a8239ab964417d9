import assert from 'node:assert/strict';
import { cpSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { z } from '../../site/index.ts';
import { cleanUp, folderWith, inEnv, inRollout, ROOT, startSite, WORLD } from './support.ts';

const AGENT = {};

async function start(dataDir = folderWith()) {
  const declare = (api) =>
    api.post('/api/:call', { body: z.unknown().array() }, (c) => c.store('items')[c.params.call](...c.body));
  const site = await startSite({}, declare, { dataDir });
  return {
    ...site,
    write: (actor, call, ...args) => site.post(`/api/${call}`, args, actor),
    restart: () => site.close().then(() => start(dataDir)),
    journalBytes: () => statSync(join(dataDir, 'site-store/main.jsonl')).size,
  };
}

function startFromFixture(name) {
  const dataDir = folderWith();
  cpSync(join(ROOT, 'test/fixtures', name), dataDir, { recursive: true });
  return start(dataDir);
}

describe("a site's report of who did what", () => {
  afterEach(cleanUp);

  it('has records with no net change and tells who deleted, also after a restart and a compaction', async () => {
    let site = await start();
    await site.add({ items: [1, 2, 3].map((id) => ({ id, n: 0 })) });
    for (const n of [1, 0]) await site.write(AGENT, 'update', 1, { n });
    for (const [id, deleter] of [
      [2, AGENT],
      [3, WORLD],
    ]) {
      await site.write(WORLD, 'update', id, { n: 1 });
      await site.write(AGENT, 'update', id, { n: 2 });
      await site.write(deleter, 'delete', id);
    }
    await site.write(WORLD, 'insert', {});
    await site.write(AGENT, 'delete', 4);
    const both = { by: ['world', 'agent'], edited_by: { n: ['world', 'agent'] } };
    const state = await site.state();
    assert.deepEqual(state.changed_by.items, [
      { id: 1, by: ['agent'], fields: {}, edited_by: { n: ['agent'] } },
      { id: 2, ...both, removed_by: 'agent' },
      { id: 3, ...both, removed_by: 'world' },
      { id: 4, by: ['world', 'agent'], added_by: 'world', removed_by: 'agent' },
    ]);
    assert.deepEqual(state.state_diff, {
      items: { added: [], changed: [], removed: [2, 3].map((id) => ({ id, n: 0 })) },
    });

    site = await site.restart();
    assert.deepEqual(await site.state(), state);
    // The first write after a restart compacts the journal.
    await site.get('/api/session?sid=a');
    assert.deepEqual(await (await site.restart()).state(), state);
  });

  it('leaves a collection with no net change out of the diff, and lists a record that is added again last', async () => {
    const site = await start();
    await site.write(WORLD, 'insert', { id: 'a' });
    await site.write(AGENT, 'delete', 'a');
    const { state_diff, changed_by } = await site.state();
    assert.deepEqual([state_diff, Object.keys(changed_by)], [{}, ['items']]);
    for (const id of ['b', 'a']) await site.write(AGENT, 'insert', { id });
    assert.deepEqual((await site.exported()).items, [{ id: 'b' }, { id: 'a' }]);
  });

  it('does not grow with the number of writes to a record', async () => {
    let site = await start();
    await site.write(WORLD, 'insert', { id: 1 });
    const sizes = [];
    for (const rounds of [1, 10]) {
      for (let round = 0; round < rounds; round++) {
        await site.write(AGENT, 'update', 1, { n: 1 });
        await site.write(WORLD, 'update', 1, { n: 2 });
      }
      site = await site.restart();
      await site.write(AGENT, 'update', 1, { n: 3 });
      sizes.push(site.journalBytes());
    }
    assert.equal(sizes[1], sizes[0]);
  });

  it('is read from a store of format 1, which then takes envs', async () => {
    const first = await startFromFixture('site');
    assert.deepEqual((await first.state()).changed_by, { items: [{ id: 6, by: ['agent'], added_by: 'agent' }] });
    await first.write(WORLD, 'delete', 6);
    await first.write(inEnv('a'), 'insert', {});
    const site = await first.restart();
    const { generation, changed_by } = await site.state();
    assert.equal(generation, 'd4ae829e-7f6e-489a-b12f-da9d7083002f');
    assert.deepEqual(changed_by.items, [{ id: 6, by: ['agent', 'world'], added_by: 'agent', removed_by: 'world' }]);
    assert.deepEqual((await site.exported(inRollout('one'))).items, [{ id: 5 }, { id: 6 }]);
    assert.deepEqual((await site.exported(inEnv('a'))).items, [{ id: 1 }]);
  });

  it('is read from a store of format 2', async () => {
    const site = await startFromFixture('site-format-2');
    assert.deepEqual((await site.state(inEnv('a'))).changed_by.items, [
      { id: 5, by: ['agent'], fields: { n: 'agent' }, edited_by: { n: ['agent'] } },
      { id: 6, by: ['world', 'agent'], added_by: 'world', removed_by: 'agent' },
    ]);
    assert.deepEqual((await site.exported(inRollout('one'))).items, [{ id: 5 }, { id: 6 }]);
  });
});
