import assert from 'node:assert/strict';
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';
import { eventually } from '../support/wait.ts';
import { cleanUp, folderWith, inRollout, seedFile, spawnSite, startClock, startSite } from './support.ts';

const SCRIPT = `import { createSite } from 'stagecue/site';
  const { api, listen } = createSite({ name: 'shop' });
  api.post('/api/items', ({ store, now }) => store('items').insert({ at: now() }));
  api.post('/api/stuck', ({ store }) => new Promise(() => store('items').insert({})));
  console.log((await listen()).url);`;

const declare = (api) => api.post('/api/items', ({ store }) => store('items').insert({ text: 'x'.repeat(100_000) }).id);

describe('a site with a data folder', () => {
  afterEach(cleanUp);

  it('comes back from kill -9 with its loads, copies, clocks and idempotency keys', async () => {
    const env = { WEBSITE_DATA_DIR: folderWith() };
    const start = () => spawnSite(['--input-type=module', '-e', SCRIPT], env);
    const [rollout, key] = [inRollout('one'), { 'idempotency-key': 'k' }];
    const states = (site) => Promise.all([site.state(), site.state(rollout), site.state({}, '?sid=a')]);
    const first = await start();
    await first.add({ items: [{ id: 5 }] });
    await first.sync((await startClock('2031-01-01T00:00:00Z')).url, rollout);
    await first.post('/api/items?sid=a');
    first.post('/api/stuck', {}, key).catch(() => {});
    await eventually(async () => assert.equal((await first.exported()).items.length, 2));
    const written = await first.post('/api/items', {}, { ...rollout, ...key });
    const before = await states(first);
    await first.kill();

    const second = await start();
    assert.deepEqual((await second.post('/api/items', {}, { ...rollout, ...key })).json, written.json);
    assert.equal((await second.post('/api/stuck', {}, key)).json.code, 'outcome_unknown');
    assert.deepEqual(await states(second), before);
    assert.deepEqual((await second.post('/api/items', {}, rollout)).json, { id: 7, at: '2031-01-01T00:00:00.000Z' });
  });

  it('survives compaction, and ignores a line that a crash cut off', async () => {
    const dataDir = folderWith();
    const first = await startSite({}, declare, { dataDir });
    for (let count = 0; count < 15; count++) await first.post('/api/items');
    await first.close();
    appendFileSync(join(dataDir, 'site-store/main.jsonl'), '[{"type":"wri');
    const second = await startSite({}, declare, { dataDir });
    assert.equal((await second.post('/api/items')).json, 16);
    assert.equal((await second.exported()).items.length, 16);
  });

  it('starts a new generation when the seed changes, and keeps the earlier store', async () => {
    const dataDir = folderWith();
    const first = await startSite({ data: seedFile({ items: [] }) }, declare, { dataDir });
    await first.post('/api/items');
    const { generation } = await first.state();
    await first.close();
    const warned = mock.method(console, 'warn', () => {});
    const second = await startSite({ data: seedFile({ other: [] }) }, declare, { dataDir });
    warned.mock.restore();
    assert.deepEqual(await second.exported(), { other: [] });
    assert.notEqual((await second.state()).generation, generation);
    assert.ok(existsSync(join(/\S+$/.exec(warned.mock.calls[0].arguments[0])[0], 'main.jsonl')));
  });
});
