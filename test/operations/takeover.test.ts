import assert from 'node:assert/strict';
import { Worker } from '@temporalio/worker';
import { dataConverter } from '../../cli/payload-codec.ts';
import { WORKFLOW_BUNDLE } from '../../cli/temporal-worker.ts';
import { about } from '../copies/support.ts';
import { connect } from '../support/services.ts';
import { sharedStack, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { automationAt, projectWithSlowWork } from './support.ts';

describe('long activities', function () {
  this.timeout(180_000);

  it('heartbeat once a minute, and are taken from a dead worker by their leases', async () => {
    const project = await projectWithSlowWork();
    const [gateway, doomed] = await Promise.all([project.start(['gateway']), project.start(['worker'])]);
    const { temporal, db, close } = await connect(project.addresses);
    const hook = await automationAt(gateway);
    await Promise.all([hook.call(), gateway.env.visit('/shop/wait')]);
    const [{ workflowId }] = await hook.reach('running');
    const [{ id, env }] = (await db.query('select id, env from copies where env is not null')).rows;
    const workflows = { continueAction: `env:${env}`, performRun: workflowId, runCopy: `copy:${id}` };
    const handles = {};
    for (const [activity, name] of Object.entries(workflows)) {
      await eventually(async () => {
        const { raw, runId } = await temporal.workflow.getHandle(name).describe();
        const [{ activityType, activityOptions, lastStartedTime }] = raw.pendingActivities;
        assert.deepEqual([activityType.name, Number(activityOptions.heartbeatTimeout.seconds)], [activity, 90]);
        assert.ok(lastStartedTime);
        handles[activity] = temporal.workflow.getHandle(name, runId);
      });
    }

    await doomed.stop('SIGKILL');
    const worker = await project.start(['worker']);
    await eventually(() => assert.equal(project.site.at('/slow').length, 2), 60_000);
    project.letEnd();
    await gateway.env.reaches('wait', { status: 'fired' });
    await hook.reach('outcome-unknown');
    await eventually(() => about(gateway.env), 60_000);
    assert.ok((await troubles(gateway.env)).includes('site_lost_state infrastructure'));
    assert.deepEqual([project.site.at('/slow').length, project.site.at('/task').length], [2, 1]);

    // Temporal's runtime is set up once a process, by the first of our workers.
    await sharedStack();
    for (const handle of Object.values<any>(handles)) {
      const history = await eventually(async () => {
        const fetched = await handle.fetchHistory();
        const causes = fetched.events.map((event) => event.activityTaskStartedEventAttributes?.lastFailure?.message);
        assert.ok(causes.includes('no worker holds its lease'), handle.workflowId);
        return fetched;
      });
      await Worker.runReplayHistory({ workflowBundle: { codePath: WORKFLOW_BUNDLE }, dataConverter }, history);
    }
    await Promise.all([worker.stop(), gateway.stop(), close()]);
  });
});
