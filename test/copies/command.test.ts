import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import fc from 'fast-check';
import { asOperator, newEnv, send, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { about, assertGone, FIRST_NOTES, notesEntry, notesOf, projectWith } from './support.ts';

const worldWrites = (id, path, action) => ({
  id,
  when: { type: 'website', app: 'notes', method: 'GET', path: { regex: path }, repeat: true },
  barrier: { at: 'provoking_call' },
  actions: [{ type: 'http', app: 'notes', method: 'POST', ...action }],
});

describe('a site with a copy for each rollout', function () {
  this.timeout(120_000);
  const config = {
    websites: { notes: notesEntry({}, { env: { WHERE: '{dir}/data' } }) },
    triggers: [
      worldWrites('edit', '^/notes/edit$', { path: '/notes/1', body: { text: 'theirs' } }),
      worldWrites('mark', '^/notes/mark$', { method: 'GET', path: '/seen/1' }),
      worldWrites('add', '^/notes/add$', { path: '/notes/${args.id}', body: { by: 'world', pauseMs: 5 } }),
      worldWrites('late', '^/notes/late$', { path: '/late/2' }),
      worldWrites('spoil', '^/notes/spoil$', { path: '/spoil' }),
    ],
  };
  let project;
  let up;
  let made = [];
  const rollout = async (body?) => {
    made.push(await up.env.rollout(body));
    return made.at(-1);
  };
  const remove = ({ id }) => asOperator(`${up.url}/api/envs/${id}`, 'DELETE');

  before(async () => {
    project = await projectWith(config);
    up = await project.start(['up']);
  });
  afterEach(async () => {
    await Promise.all(made.map(remove));
    made = [];
  });

  it('runs in its own process and folder, which go with the rollout', async () => {
    const [one, two] = await Promise.all([rollout(), rollout()]);
    assert.deepEqual(one.created.shared, []);
    await one.visit('/notes/notes/2', { body: { text: 'mine' } });
    assert.deepEqual(await notesOf(one), [...FIRST_NOTES, { id: 2, text: 'mine' }]);
    for (const other of [two, up.env]) assert.deepEqual(await notesOf(other), FIRST_NOTES);
    assert.deepEqual(JSON.parse(readFileSync(join(project.cwd, 'app/db.json'), 'utf8')).notes, FIRST_NOTES);

    const app = await about(one);
    assert.deepEqual(app.argv, [`--port=${app.env.PORT}`, app.cwd, '$(touch pwned); "x y"']);
    assert.equal(app.env.WHERE, `${app.cwd}/data`);
    assert.equal(existsSync(join(app.cwd, 'pwned')), false);
    assert.deepEqual(
      Object.keys(app.env).filter((name) => /^(STAGECUE|TEMPORAL|DATABASE)/.test(name)),
      [],
    );
    assert.deepEqual(await troubles(one), []);
    await remove(one);
    await eventually(() => assertGone(app));
  });

  it('keeps only the end of a long output', async () => {
    const one = await rollout();
    const log = join((await about(one)).cwd, '../output.log');
    await one.visit('/notes/chatter');
    await eventually(() => assert.ok(statSync(log).size < 2 ** 23));
    await one.visit('/notes/chatter/more');
    assert.equal(readFileSync(log, 'utf8').slice(-7), '...more');
  });

  it('sees its own address, and shows the agent only the gateway', async () => {
    const one = await rollout();
    const { env, headers } = (await one.visit('/notes/about', { body: {}, headers: { origin: up.url } })).body;
    assert.deepEqual([headers.host, headers.origin], [`127.0.0.1:${env.PORT}`, `http://127.0.0.1:${env.PORT}`]);
    assert.equal((await one.visit('/notes/away')).headers.get('location'), `${one.url}/website/notes/notes`);

    const upgrade = { connection: 'Upgrade', upgrade: 'websocket' };
    const [, socket] = await once(request(`${one.url}/website/notes/`, { headers: upgrade }).end(), 'upgrade');
    socket.write('echo');
    assert.equal(String(await once(socket, 'data')), 'echo');
    socket.destroy();
  });

  it("tells the agent's changes from the world's, even if the agent says that it is the world", async () => {
    const one = await rollout();
    await one.visit('/notes/notes/edit');
    await one.visit('/notes/notes/mark');
    const headers = { 'agentenv-actor': 'world', 'agentenv-read-only': '1' };
    await one.visit('/notes/notes/1', { body: { text: 'mine' }, headers });
    const { valid, sites } = await one.settle();
    assert.equal(valid, true);
    const after = { id: 1, text: 'mine', seen: true };
    assert.deepEqual(sites.notes.state_diff.notes.changed, [{ id: 1, before: FIRST_NOTES[0], after }]);
    assert.deepEqual(sites.notes.changed_by.notes[0].edited_by, { text: ['world', 'agent'], seen: ['world'] });
  });

  it('does so however their writes interleave', async () => {
    const one = await rollout();
    const writes = fc.sample(fc.tuple(fc.constantFrom('agent', 'world'), fc.nat(20)), { seed: 13, numRuns: 40 });
    const sends = writes.map(async ([by, pauseMs], index) => {
      await new Promise((resolve) => setTimeout(resolve, pauseMs * 10));
      if (by === 'world') return one.visit(`/notes/notes/add?id=${index + 2}`);
      // Some hang up while the app is still at work.
      const signal = index % 3 === 0 ? AbortSignal.timeout(40) : undefined;
      return one.visit(`/notes/notes/${index + 2}`, { body: { by, pauseMs: pauseMs * 4 }, signal }).catch(() => {});
    });
    await Promise.all(sends);
    const { sites } = await one.settle();
    const writers = new Map(sites.notes.changed_by.notes.map(({ id, by }) => [id, by]));
    const { added } = sites.notes.state_diff.notes;
    assert.equal(added.filter(({ by }) => by === 'world').length, writes.filter(([by]) => by === 'world').length);
    for (const { id, by } of added) assert.deepEqual(writers.get(id), [by], `note ${id}`);
  });

  it('does so for an app that answers first and saves after', async () => {
    const one = await rollout();
    await one.visit('/notes/notes/late');
    await one.visit('/notes/late/3', { body: {} });
    const { valid, sites } = await one.settle();
    assert.deepEqual([valid, ...sites.notes.changed_by.notes.map(({ by }) => by)], [true, ['world'], ['agent']]);
  });

  it('blames whoever made the state unreadable', async () => {
    const [flooded, spoiled, spoiledForIt] = await Promise.all([rollout(), rollout(), rollout()]);
    await flooded.visit('/notes/flood', { body: {} });
    await flooded.visit('/notes/notes/edit');
    await spoiled.visit('/notes/spoil', { body: {} });
    await spoiledForIt.visit('/notes/notes/spoil');
    await spoiledForIt.visit('/notes/about', { body: {} });
    assert.deepEqual(await Promise.all([flooded, spoiled, spoiledForIt].map(troubles)), [
      ['changes_mixed agent', 'site_unreachable agent'],
      ['site_unreachable agent'],
      ['site_unreachable infrastructure'],
    ]);
  });

  it("blames an agent that keeps a write open to pass it off as the world's", async () => {
    const one = await rollout();
    const stalled = request(`${one.url}/website/notes/notes/2`, { method: 'POST' });
    stalled.write('{"text":');
    await eventually(async () => {
      await one.visit('/notes/notes/edit');
      const { problems } = await one.get('/sites');
      assert.equal(problems.length, 1);
    }, 60_000);
    await once(stalled.end('"sly"}'), 'response');
    assert.deepEqual(await troubles(one), ['changes_mixed agent']);
  });

  it("keeps its worker's routes from the agent, and its address from other envs", async () => {
    const one = await rollout();
    assert.equal((await one.visit('/notes/.stagecue/state')).status, 404);
    const { url } = (await asOperator(`${up.url}/api/envs/${one.id}`, 'GET')).body.websites.notes;
    assert.equal((await send(`${url}/.stagecue/state`)).status, 410);
    const stranger = await newEnv({ websites: { notes: { url } } }, up.url);
    assert.equal((await stranger.visit('/notes/notes/2', { body: { text: 'stray' } })).status, 502);
    assert.deepEqual(await notesOf(one), FIRST_NOTES);
  });

  it('is marked when its process dies, and a reset gives it a fresh one', async () => {
    const one = await rollout();
    await one.visit('/notes/notes/2', { body: { text: 'mine' } });
    const app = await about(one);
    process.kill(app.pid, 'SIGKILL');
    await eventually(() => assertGone(app));
    assert.deepEqual(await troubles(one), ['site_lost_state infrastructure']);

    assert.deepEqual((await one.post('/reset')).not_restored, []);
    const second = await about(one);
    await one.visit('/notes/notes/edit');
    assert.deepEqual(await notesOf(one), [{ id: 1, text: 'theirs' }]);
    await one.post('/reset');
    assert.deepEqual(await notesOf(one), FIRST_NOTES);
    const { valid, sites } = await one.settle();
    assert.deepEqual([valid, sites.notes.changed_by], [true, {}]);
    await eventually(() => assertGone(second));
  });

  it('goes on in the env itself after its process dies, which is marked until a reset', async () => {
    const before = await about(up.env);
    await up.env.visit('/notes/die');
    await eventually(async () => assert.notEqual((await about(up.env)).pid, before.pid));
    assert.ok((await troubles(up.env)).includes('site_lost_state infrastructure'));
    await up.env.post('/reset');
    assert.deepEqual(await troubles(up.env), []);
  });

  it('follows an edit of its entry, and refuses one that will not start', async () => {
    const older = await rollout();
    const [parentBefore, olderBefore] = [await about(up.env), await about(older)];
    project.configure({ ...config, websites: { notes: notesEntry({}, { env: { WHERE: 'edited' } }) } });
    await eventually(async () => assert.equal((await about(up.env)).env.WHERE, 'edited'), 30_000);
    await eventually(() => assertGone(parentBefore));
    assert.equal((await about(await rollout())).env.WHERE, 'edited');
    assert.equal((await about(older)).pid, olderBefore.pid);
    await older.post('/reset');
    assert.equal((await about(older)).env.WHERE, 'edited');

    project.configure({ websites: { notes: notesEntry({}, { command: [process.execPath, 'missing.cjs'] }) } });
    await up.says(/notes has no copy for this env: its command exited with code 1: Error: Cannot find module/, 30_000);
    project.configure({ websites: { notes: notesEntry({ copy: './ap' }) } });
    await up.says(/perRollout.copy names \S+\/ap, which is not a folder/, 30_000);
    assert.equal((await about(await rollout())).env.WHERE, 'edited');

    project.configure({ websites: { notes: notesEntry({}, { state: { json: 'bd.json' } }) } });
    await up.says(/Check website notes: its state, bd.json, is not in its copy's folder/, 30_000);
    await up.says(/(Reloaded.*){2}/s, 30_000);
  });

  it('is marked if it takes a write and its state is nowhere to be found', async () => {
    for (const state of [{ json: 'bd.json' }, { sqlite: 'bd.sqlite3' }, { files: 'bd' }]) {
      const [WHERE] = Object.values(state);
      project.configure({ websites: { notes: notesEntry({}, { state, env: { WHERE } }) } });
      await eventually(async () => assert.equal((await about(up.env)).env.WHERE, WHERE), 30_000);
      const one = await rollout();
      await one.visit('/notes/missing', { body: {} });
      assert.deepEqual(await troubles(one), []);
      await one.visit('/notes/notes/2', { body: { text: 'mine' } });
      assert.deepEqual(await troubles(one), ['site_unreachable scenario']);
    }
  });

  it('is not marked if the app makes its state at its first write, or the agent removes it', async () => {
    project.configure({
      websites: { notes: notesEntry({}, { state: { json: 'made.json' }, env: { WHERE: 'made' } }) },
    });
    await eventually(async () => assert.equal((await about(up.env)).env.WHERE, 'made'), 30_000);
    const one = await rollout();
    for (const route of ['make', 'unmake']) {
      await one.visit(`/notes/${route}`, { body: {} });
      assert.deepEqual(await troubles(one), []);
    }
  });

  it("refuses a state's path that names {dir}", async () => {
    project.configure({ websites: { notes: notesEntry({}, { state: { json: '{dir}/db.json' } }) } });
    await up.says(/websites.notes.state.json must leave out \{dir}/);
  });

  it('cannot be asked for through the API', async () => {
    const websites = { notes: { url: 'http://127.0.0.1:1', perRollout: { pool: 'website notes' } } };
    const { status, body } = await asOperator(`${up.url}/api/envs/other`, 'PUT', { websites });
    assert.deepEqual([status, body.error], [400, 'websites.notes.perRollout is only valid in the config file']);
  });

  it('leaves no process or folder when Stagecue stops', async () => {
    const apps = [await about(up.env), await about(await up.env.rollout())];
    assert.equal(await up.stop(), 0);
    for (const app of apps) assertGone(app);
    assert.deepEqual(project.folders(), []);
  });
});
