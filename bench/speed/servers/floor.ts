// Temporal with nothing stored, logged or checked. Like `stagecue up`, one process is the client and the worker.
//   /local/<id>     a signal, two local activities and a query
//   /ordinary/<id>  a signal, two ordinary activities, and a query every 50 ms
//   /episode        the first, on a new workflow, and a signal that ends it
//   /run            a workflow of one activity, to its end
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection, type WorkflowHandle } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { UntimedWorker } from '../../../cli/untimed-worker.ts';
import { request } from '../measure.ts';
import { serverFile } from '../peers.ts';

const { TEMPORAL_ADDRESS: address, SITE: site = '', PORT: port } = process.env;
const taskQueue = randomUUID();
Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
const { workflow } = new Client({ connection: await Connection.connect({ address }) });
const workflowsPath = serverFile('floor-workflows.ts');
const worker = await UntimedWorker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  workflowsPath,
  bundlerOptions: { preloadModules: [workflowsPath] },
  maxCachedWorkflows: 2500,
  activities: { call: async (method: string) => void (await request(site, { method })) },
});
void worker.run();

const signals = new Map<string, number>();

async function barrier(kind: string, id: string): Promise<WorkflowHandle> {
  const workflowId = `${taskQueue}-${kind}-${id}`;
  const turn = (signals.get(workflowId) ?? 0) + 1;
  signals.set(workflowId, turn);
  const handle = await workflow.signalWithStart('bareBarrier', {
    workflowId,
    taskQueue,
    args: [kind],
    signal: 'fire',
    signalArgs: [],
  });
  while ((await handle.query<number>('done')) < turn) if (kind === 'ordinary') await sleep(50);
  return handle;
}

createServer(async ({ url = '' }, response) => {
  const [, kind = '', id] = url.split('/');
  if (kind === 'run') await workflow.execute('bareRun', { workflowId: randomUUID(), taskQueue });
  else if (kind === 'episode') await (await barrier('local', randomUUID())).signal('end');
  else if (id) await barrier(kind, id);
  response.end();
}).listen(Number(port), '127.0.0.1');
