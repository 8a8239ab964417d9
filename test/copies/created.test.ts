import assert from 'node:assert/strict';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { asOperator, TOKEN, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { about, FIRST_NOTES, groupOf, notesOf, projectWith } from './support.ts';

// As a container would, the app runs out of its worker's reach.
const CREATE = `
const { cpSync, existsSync, readFileSync, writeFileSync } = require('node:fs');
const { ROLLOUT_ID, DATABASE } = process.env;
const PORT = existsSync('port') ? readFileSync('port', 'utf8') : process.env.PORT;
const cwd = 'made/' + ROLLOUT_ID;
cpSync('app', cwd, { recursive: true });
while (existsSync('wait')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
if (existsSync('broken')) throw new Error('the database refused ' + new URL(DATABASE).password);
const app = require('node:child_process').spawn(process.execPath, ['app.cjs'], { cwd, detached: true, stdio: 'ignore' });
app.unref();
writeFileSync(cwd + '/pid', String(app.pid));
console.log('4f2a9c\\n' + JSON.stringify({ url: 'http://127.0.0.1:' + PORT }));`;

const DESTROY = `
const { readFileSync, rmSync } = require('node:fs');
const cwd = 'made/' + process.env.ROLLOUT_ID;
try { process.kill(Number(readFileSync(cwd + '/pid', 'utf8'))); } catch {}
rmSync(cwd, { recursive: true, force: true });`;

describe("copies made by the user's own programs", function () {
  this.timeout(120_000);
  const PASSWORD = { PASSWORD: 'hunter2-hunter2', DEBUG: '1' };
  let project;
  let up;
  let notes;
  const made = () => readdirSync(join(project.cwd, 'made'));
  const ask = () => asOperator(`${up.url}/api/envs/default/rollouts`, 'POST', {});
  const remove = ({ id }) => asOperator(`${up.url}/api/envs/${id}`, 'DELETE');

  before(async () => {
    const node = process.execPath;
    notes = {
      perRollout: { create: [node, 'create.cjs'], destroy: [node, 'destroy.cjs'], max: 3 },
      env: { DATABASE: 'postgres://app:${PASSWORD}@db', DEBUG: '${DEBUG}' },
      state: { command: ['sh', '-c', 'cat "made/$ROLLOUT_ID/db.json"'] },
    };
    project = await projectWith({ websites: { notes } }, { 'create.cjs': CREATE, 'destroy.cjs': DESTROY });
    up = await project.start(['up'], PASSWORD);
  });

  it("are made under the rollout's id, report their state, and are destroyed", async () => {
    const rollout = await up.env.rollout();
    assert.ok(made().includes(rollout.id));
    await rollout.visit('/notes/notes/2', { body: { text: 'mine' } });
    const { valid, sites } = await rollout.settle();
    assert.deepEqual([valid, sites.notes.state_diff.notes.added], [true, [{ id: 2, text: 'mine' }]]);

    await rollout.post('/reset');
    await eventually(() => assert.ok(!made().includes(rollout.id)));
    assert.deepEqual(await notesOf(rollout), FIRST_NOTES);
    const { pid } = await about(rollout);
    process.kill(pid);
    await eventually(() => assert.deepEqual(groupOf(pid), []));
    assert.deepEqual(await troubles(rollout), ['site_lost_state infrastructure']);
    await remove(rollout);
    await eventually(() => assert.equal(made().length, 1));
  });

  it('say why one failed, without its secrets, and destroy what it had begun', async () => {
    writeFileSync(join(project.cwd, 'broken'), '');
    const { status, body } = await ask();
    rmSync(join(project.cwd, 'broken'));
    assert.equal(status, 502);
    assert.match(body.error, /notes has no copy .* create exited with code 1: Error: the database refused \[secret]/);
    assert.equal(made().length, 1);
    assert.doesNotMatch(up.stdout + up.stderr, /hunter2/);
  });

  it("are refused at another copy's address", async () => {
    writeFileSync(join(project.cwd, 'port'), (await about(up.env)).env.PORT);
    const { status, body } = await ask();
    rmSync(join(project.cwd, 'port'));
    assert.equal(status, 502);
    assert.match(body.error, /its create printed the address of another copy/);
  });

  it('are not kept for a caller that has hung up', async () => {
    await eventually(() => assert.equal(made().length, 1));
    writeFileSync(join(project.cwd, 'wait'), '');
    const headers = { authorization: `Bearer ${TOKEN}` };
    const asking = request(`${up.url}/api/envs/default/rollouts`, { method: 'POST', headers }).on('error', () => {});
    asking.end();
    await eventually(() => assert.equal(made().length, 2));
    asking.destroy();
    rmSync(join(project.cwd, 'wait'));
    await eventually(() => assert.equal(made().length, 1));
  });

  it('have callers past the cap wait for a place, and then refuse them', async () => {
    const [one, two] = await Promise.all([up.env.rollout(), up.env.rollout()]);
    const waiting = [ask(), ask()];
    await two.post('/reset');
    await remove(one);
    const [served, refused] = (await Promise.all(waiting)).sort((a, b) => a.status - b.status);
    assert.deepEqual([served.status, refused.status], [201, 429]);
    assert.match(refused.body.error, /all 3 copies stayed in use for 30 s; .* raise perRollout.max/);
    await remove(served.body);
  });

  it('are destroyed after kill -9, once a config file has their destroy, and by a stop', async () => {
    const before = made();
    await up.stop('SIGKILL');
    project.configure({});
    up = await project.start(['up'], PASSWORD);
    await up.says(/of website notes was not destroyed: the config file no longer has its destroy/, 60_000);
    project.configure({ websites: { notes } });
    await eventually(async () => assert.deepEqual(await notesOf(up.env), FIRST_NOTES));
    await eventually(
      () =>
        assert.deepEqual(
          made().filter((name) => before.includes(name)),
          [],
        ),
      60_000,
    );
    await up.stop();
    assert.deepEqual([made(), project.folders()], [[], []]);
  });
});
