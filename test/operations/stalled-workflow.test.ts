import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { NativeConnection } from '@temporalio/worker';
import { UntimedWorker } from '../../cli/untimed-worker.ts';
import { sharedTemporal } from '../support/services.ts';
import { sharedStack } from '../support/stack.ts';

const workflowsPath = fileURLToPath(new URL('stalling-workflow.ts', import.meta.url));
const taskQueue = 'stalls';

describe('a worker', () => {
  it("lets workflow code stand still for longer than the SDK's 5 s, as in a paused process", async function () {
    this.timeout(120_000);
    const { workflow } = (await sharedStack()).gateway.temporal;
    const connection = await NativeConnection.connect({ address: (await sharedTemporal()).address });
    const worker = await UntimedWorker.create({ connection, taskQueue, workflowsPath });
    const options = { taskQueue, workflowId: 'stalls', workflowTaskTimeout: '1m', workflowRunTimeout: '1m' };
    assert.equal(await worker.runUntil(workflow.execute('stalls', options)), 'timed-out');
    await connection.close();
  });
});
