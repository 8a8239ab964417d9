import assert from 'node:assert/strict';
import { Worker } from '@temporalio/worker';
import { envWorkflowId } from '../../api/env.ts';
import { dataConverter } from '../../cli/payload-codec.ts';
import { WORKFLOW_BUNDLE } from '../../cli/temporal-worker.ts';
import { transaction } from '../../store/database.ts';
import { appendEntry } from '../../store/envs/journal.ts';
import { newEnv, sharedStack } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

describe('an env workflow', () => {
  it('replays after a turn that outlasted its task', async () => {
    const { db, temporal } = (await sharedStack()).gateway;
    const site = await startSite();
    const when = { type: 'website', app: 'shop', repeat: true };
    const triggers = [{ id: 'each', when, actions: [{ type: 'http', app: 'shop', method: 'POST', path: '/got' }] }];
    const env = await newEnv({ websites: { shop: { url: site.url } }, triggers });
    await env.settle();
    const { rows } = await db.query('select ref from envs where id = $1', [env.id]);
    const handle = temporal.workflow.getHandle(envWorkflowId(rows[0].ref));
    const kinds = async () => (await handle.fetchHistory()).events.map((event: any) => event.attributes).join();

    const before = (await kinds()).length;
    await transaction(db, async (tx) => {
      await tx.query('lock table events in exclusive mode');
      await env.visit('/shop/');
      // The worker completes the task with nothing done and asks for another, and a replay joins the two.
      await eventually(async () =>
        assert.match((await kinds()).slice(before), /TaskCompletedEventAttributes,workflowTaskScheduled/),
      );
      // This waits for the turn's commit, and makes sure that another turn follows in the same task.
      void appendEntry(db, rows[0].ref, { type: 'tick', at: Date.now() });
    });
    await env.reaches('each', { fire_count: 1 });
    await env.visit('/shop/');
    await env.reaches('each', { fire_count: 2 });
    const options = { workflowBundle: { codePath: WORKFLOW_BUNDLE }, dataConverter };
    await Worker.runReplayHistory(options, await handle.fetchHistory());
  });
});
