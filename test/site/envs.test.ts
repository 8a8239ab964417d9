import assert from 'node:assert/strict';
import { cleanUp, EXT, folderWith, inEnv, inRollout, isWallTime, seedFile, startClock, startSite } from './support.ts';

const [A, B] = [inEnv('a'), inEnv('b')];

function declare(api) {
  api.post('/api/items', { name: 'add', tool: true }, (c) => c.store('items').insert({ id: 'written' }));
  api.post('/api/sign-in', (c) => c.signIn('u2'));
}

async function start(dataDir = folderWith()) {
  const site = await startSite({ data: seedFile({ items: [{ id: 'seed' }] }) }, declare, { dataDir });
  return {
    ...site,
    load: (id, headers?) => site.rpc('data/add', { parts: [{ kind: 'data', data: { items: [{ id }] } }] }, headers),
    ids: async (headers?) => (await site.exported(headers)).items.map(({ id }) => id).join(),
    restart: () => site.close().then(() => start(dataDir)),
  };
}

describe("an env's copy of a site", () => {
  afterEach(cleanUp);

  it('starts from the seed, and gives its own loads to its own rollouts', async () => {
    const first = await start();
    await first.load('main');
    await first.load('a', A);
    await first.post('/api/items', {}, A);
    const before = await first.state(A);
    const site = await first.restart();
    assert.deepEqual(await site.state(A), before);
    const places = [{}, A, { ...A, ...inRollout('ra') }, { ...B, ...inRollout('rb') }, B, inRollout('a')];
    const found = [];
    for (const place of places) found.push(await site.ids(place));
    assert.deepEqual(found, ['seed,main', 'seed,a,written', 'seed,a', 'seed', 'seed', 'seed,main']);
  });

  it('has its own clock, sessions and generation', async () => {
    const site = await start();
    await site.sync((await startClock('2031-01-01T00:00:00Z')).url, A);
    const cookie = (await site.post('/api/sign-in', {}, A)).headers['set-cookie'][0].split(';')[0];
    const others = [{}, B, inRollout('a'), { ...A, ...inRollout('r') }];
    const generations = () => Promise.all(others.map(async (place) => (await site.state(place)).generation));
    const before = await generations();
    await site.post(`${EXT}/restore`, {}, A);
    assert.deepEqual(await generations(), before);
    const own = await site.get('/api/session', { ...A, cookie });
    assert.deepEqual([own.json.user, own.headers['x-universe-now']], ['u2', '2031-01-01T00:00:00.000Z']);
    for (const place of others) {
      const { json, headers } = await site.get('/api/session', { ...place, cookie });
      assert.deepEqual([json.user, isWallTime(headers['x-universe-now'])], [null, true]);
    }
  });

  it('is released without harm to its rollouts', async () => {
    const first = await start();
    const [kept, freed] = ['kept', 'freed'].map((id) => ({ ...A, ...inRollout(id) }));
    await first.load('a', A);
    for (const rollout of [kept, freed]) await first.post('/api/items', {}, rollout);
    await first.post(`${EXT}/release`, {}, freed);
    assert.equal(await first.ids(A), 'seed,a');
    await first.post(`${EXT}/release`, {}, A);
    const site = await first.restart();
    assert.deepEqual(await Promise.all([kept, freed, A].map(site.ids)), ['seed,a,written', 'seed', 'seed']);
  });

  it('is named in a tool call, offered on the card, and refused under a malformed key', async () => {
    const site = await start();
    const key = { 'agentenv-role-key': A['agentenv-role-key'] };
    await site.load('a', A);
    await site.callTool('add', { 'agentenv.io/env': 'a', 'agentenv.io/rollout': 'r' }, key);
    await site.callTool('add', { 'agentenv.io/env': 'b' }, key);
    const found = await Promise.all([inRollout('r'), A, B, {}].map(site.ids));
    assert.deepEqual(found, ['seed,a,written', 'seed,a', 'seed,written', 'seed']);
    const { json: card } = await site.get('/.well-known/agent-env.json');
    assert.equal(card.capabilities.extensions[0].params.stagecue.envs, true);
    for (const headers of [inEnv('../a'), { ...inEnv('A'), ...inRollout('r') }]) {
      assert.match((await site.get('/go', headers)).json.error, /an env key is 1 to 128/);
    }
  });
});
