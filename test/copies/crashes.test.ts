import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { envAt, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { about, assertGone, FIRST_NOTES, groupOf, notesEntry, notesOf, projectWith } from './support.ts';

describe('copies, after kill -9', function () {
  this.timeout(120_000);
  let project;
  let gateway;
  let worker;

  before(async () => {
    project = await projectWith({ websites: { notes: notesEntry() } });
    [gateway, worker] = await Promise.all([project.start(['gateway']), project.start(['worker'])]);
  });

  it('of a gateway, go on as they were', async () => {
    const { id } = await gateway.env.rollout();
    const parent = await about(gateway.env);
    const at = (running) => envAt(running.url, id);
    await at(gateway).visit('/notes/notes/2', { body: { text: 'mine' } });
    await gateway.stop('SIGKILL');
    gateway = await project.start(['gateway']);
    assert.equal((await notesOf(at(gateway))).length, 2);
    assert.equal((await about(gateway.env)).pid, parent.pid);
  });

  it('of their worker, end at once; their rollouts are marked, and another worker takes over', async () => {
    const [plain, unguarded] = [await gateway.env.rollout(), await gateway.env.rollout()];
    const apps = [await about(plain), await about(gateway.env)];
    // With its guard killed too, only the next worker can find this one.
    const left = await about(unguarded);
    for (const pid of groupOf(left.pid)) if (pid !== left.pid) process.kill(pid, 'SIGKILL');
    await worker.stop('SIGKILL');
    for (const app of apps) await eventually(() => assertGone(app));
    assert.ok(existsSync(left.cwd));

    worker = await project.start(['worker']);
    assert.deepEqual(await troubles(plain), ['site_lost_state infrastructure']);
    const fresh = await gateway.env.rollout();
    assert.deepEqual(await notesOf(fresh), FIRST_NOTES);
    assert.deepEqual(await troubles(fresh), []);
    await eventually(() => assertGone(left), 60_000);
    await eventually(() => about(gateway.env), 60_000);
    assert.ok((await troubles(gateway.env)).includes('site_lost_state infrastructure'));
  });
});
