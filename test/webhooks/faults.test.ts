import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { sdkAgent } from '../activities/a2a-agents.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { freshAddresses } from '../support/services.ts';
import { eventually } from '../support/wait.ts';
import { gate, httpAgent, startGateway, startWorker } from './installation.ts';

/** A way to a local server that a test can cut and mend. */
async function cable(address) {
  const sockets = new Set<any>();
  let isCut = false;
  const server = createServer((near) => {
    if (isCut) return near.destroy();
    const far = connect(Number(address.split(':')[1]), '127.0.0.1');
    for (const socket of [near, far]) sockets.add(socket.on('error', () => {}));
    near.pipe(far).pipe(near);
  }).listen(await unusedPort(), '127.0.0.1');
  await once(server, 'listening');
  atExit(() => server.close());
  return {
    address: `127.0.0.1:${(server.address() as any).port}`,
    set(state) {
      isCut = state === 'cut';
      if (isCut) for (const socket of sockets) socket.destroy();
    },
  };
}

describe('automations under faults', () => {
  it('accept calls while Temporal is down, answer 503 while Postgres is, and lose no result', async () => {
    const direct = await freshAddresses();
    const url = new URL(direct.database.url);
    const [temporal, postgres] = [await cable(direct.temporal), await cable(url.host)];
    url.host = postgres.address;
    const { open, opened } = gate();
    const agent = await httpAgent(() => opened);
    const agents = { echo: { http: agent.url } };
    temporal.set('cut');
    const gateway = await startGateway({ temporal: temporal.address, database: { url: url.href } }, agents);
    const worker = await startWorker({ ...direct, database: { url: url.href } }, agents);
    const hook = await gateway.create();
    assert.deepEqual([(await hook.call('a')).status, (await hook.call('b')).status], [202, 202]);
    await eventually(() => assert.match(gateway.logLines.join(), /Runs wait for Temporal/));
    await hook.reach('starting', 'starting');
    temporal.set('whole');
    await eventually(() => assert.equal(agent.received.length, 2));

    postgres.set('cut');
    open('done');
    const { status, headers, body } = await hook.call('c');
    assert.deepEqual([status, headers.get('retry-after'), body.error], [503, '5', 'unavailable']);
    postgres.set('whole');
    const runs = await hook.reach('succeeded', 'succeeded');
    assert.deepEqual([runs.map(({ result }) => result), agent.received.length], [['done', 'done'], 2]);
    await Promise.all([gateway.stop(), worker.stop()]);
  });

  it('start no agent twice when a worker is killed, and pick an A2A task up again', async () => {
    const addresses = await freshAddresses();
    const { open, opened } = gate();
    const [http, a2a] = [await httpAgent(() => opened), await sdkAgent(() => opened)];
    const agents = { echo: { http: http.url }, a2a: { a2a: a2a.url } };
    const doomed = fork(new URL('worker-process.ts', import.meta.url), [JSON.stringify([addresses, agents])], {
      execArgv: ['--import=tsx'],
    });
    atExit(() => doomed.kill('SIGKILL'));
    const gateway = await startGateway(addresses, agents);
    const [plain, followed] = [await gateway.create(), await gateway.create({ agent: 'a2a' })];
    await Promise.all([plain.call(), followed.call(), followed.call()]);
    const known = async () => (await gateway.db.query('select from runs where agent_task_id is not null')).rowCount;
    await eventually(async () => assert.deepEqual([http.received.length, await known()], [1, 2]));
    doomed.kill('SIGKILL');
    await once(doomed, 'exit');
    open('done');

    // One task's id dies with the worker. Ending the workflows and leases spares the test their ten seconds.
    await gateway.db.query('update runs set agent_task_id = null where number = 2');
    for (const { workflowId } of [...(await plain.runs()), ...(await followed.runs())]) {
      await gateway.temporal.workflow.getHandle(workflowId).terminate();
    }
    await gateway.db.query('update runs set lease_until = now(); update run_slots set check_at = now()');
    const worker = await startWorker(addresses, agents);
    assert.equal((await plain.reach('failed'))[0].error.code, 'outcome-unknown');
    assert.deepEqual(
      (await followed.reach('succeeded', 'succeeded')).map(({ result }) => result),
      ['done', 'done'],
    );
    assert.deepEqual([http.received.length, a2a.received.length], [1, 2]);
    await Promise.all([gateway.stop(), worker.stop()]);
  });
});
