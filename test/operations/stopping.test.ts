import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { about, FIRST_NOTES, notesOf } from '../copies/support.ts';
import { connect } from '../support/services.ts';
import { asOperator, envAt, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { automationAt, projectWithSlowWork } from './support.ts';

async function terminate(running) {
  running.stop('SIGTERM');
  await running.says(/Letting runs and rollouts end/);
}

describe('SIGTERM', function () {
  this.timeout(120_000);

  it('lets the only worker end its run, with barriers and a copy, and leaves a new run to the next', async () => {
    const project = await projectWithSlowWork();
    const [gateway, worker] = await Promise.all([project.start(['gateway']), project.start(['worker'])]);
    const [hook, later] = [await automationAt(gateway, { env: 'default' }), await automationAt(gateway)];
    await hook.call();
    await eventually(() => assert.equal(project.site.at('/task').length, 1));
    await terminate(worker);

    await later.call();
    const [{ workflowId }] = await later.reach('starting');
    const services = await connect(project.addresses);
    await eventually(async () => {
      const { raw } = await services.temporal.workflow.getHandle(workflowId).describe();
      assert.equal(raw.pendingActivities[0].lastFailure.message, 'the worker is stopping');
    }).finally(services.close);
    const rollout = envAt(gateway.url, /\/envs\/([\w-]+)/.exec(project.site.at('/task')[0].text)[1]);
    await rollout.visit('/shop/hold');
    assert.equal(project.site.at('/quick').length, 1);
    // With no other worker there, it still makes a copy that is asked for.
    await rollout.post('/reset');
    assert.deepEqual(await notesOf(rollout), FIRST_NOTES);

    project.letEnd();
    assert.equal((await hook.reach('succeeded'))[0].result.valid, true);
    assert.equal(await worker.exited, 0);
    assert.equal(project.site.at('/task').length, 1);
    const next = await project.start(['worker']);
    await later.reach('succeeded');
    await Promise.all([next.stop(), gateway.stop()]);
  });

  it("keeps a rollout's copy until the rollout ends, while another worker makes the new ones", async () => {
    const project = await projectWithSlowWork();
    const [gateway, first] = await Promise.all([project.start(['gateway']), project.start(['worker'])]);
    const old = await gateway.env.rollout();
    const second = await project.start(['worker'], { WHICH: 'second' });
    await terminate(first);
    await eventually(async () => {
      const fresh = await gateway.env.rollout();
      const { env } = await about(fresh);
      await asOperator(`${gateway.url}/api/envs/${fresh.id}`, 'DELETE');
      assert.equal(env.WHICH, 'second');
    });
    assert.deepEqual([await notesOf(old), await troubles(old)], [FIRST_NOTES, []]);
    await asOperator(`${gateway.url}/api/envs/${old.id}`, 'DELETE');
    assert.equal(await first.exited, 0);
    await Promise.all([second.stop(), gateway.stop()]);
  });

  it('leaves `up` serving, and a second one stops it and its run', async () => {
    const project = await projectWithSlowWork();
    const up = await project.start(['up']);
    await (await automationAt(up)).call();
    await eventually(() => assert.equal(project.site.at('/task').length, 1));
    await terminate(up);
    // A signal within a second of the first counts as the same one.
    await sleep(1100);
    assert.deepEqual(await notesOf(up.env), FIRST_NOTES);
    assert.equal(await up.stop('SIGTERM'), 0);
    assert.match(up.stderr, /A run failed.*outcome-unknown/);
  });
});
