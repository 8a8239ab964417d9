import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { transaction } from '../../store/database.ts';
import { freshAddresses } from '../support/services.ts';
import { newEnv, runGateway, runWorker, sharedStack } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

async function heldAndUnheld(gateway) {
  const { url } = await startSite();
  const when = { type: 'website', app: 'shop', path: { equals: '/' } };
  const actions = [{ type: 'http', app: 'shop', method: 'POST', path: '/fired' }];
  return Promise.all(
    [{ at: 'provoking_call' }, null].map((barrier) =>
      newEnv(
        { websites: { shop: { url, allowShared: true } }, triggers: [{ id: 'it', when, barrier, actions }] },
        gateway.url,
      ),
    ),
  );
}

async function outcomeOf(env) {
  const { triggers, problems } = await env.settle();
  return [triggers[0].fire_count, ...problems.map(({ kind }) => kind)];
}

describe('a wait behind a barrier leaves the env valid, and the same wait without one does not', () => {
  it('when Postgres is slow to store the detection', async () => {
    const { gateway, worker } = await sharedStack();
    const envs = await heldAndUnheld(gateway);
    const visits = await transaction(worker.db, async (tx) => {
      await tx.query('select from env_heads where env like any ($1) for update', [envs.map(({ id }) => `${id}.%`)]);
      const started = envs.map((env) => env.visit('/shop/'));
      await started[1];
      await sleep(2200);
      return started;
    });
    await Promise.all(visits);
    assert.deepEqual(await Promise.all(envs.map(outcomeOf)), [[1], [1, 'outage']]);
  });

  it('when no worker gets to it for over 10 s', async () => {
    const addresses = await freshAddresses();
    const gateway = await runGateway(addresses);
    const envs = await heldAndUnheld(gateway);
    const timed = (virtual_seconds_per_real_second, actions) =>
      newEnv(
        {
          clock: { virtual_time: '2030-01-01T00:00:00Z', virtual_seconds_per_real_second },
          triggers: [{ when: { type: 'time', at: 'PT0.1S' }, actions }],
        },
        gateway.url,
      );
    const [running, frozen] = [await timed(1, []), await timed(0, [{ type: 'notify', channel: 'mail', text: 'Due.' }])];
    const calls = [
      ...envs.map((env) => env.visit('/shop/')),
      frozen.put('/clock/advance', { virtual_time: '2030-01-02T00:00:00Z' }),
    ];
    // The 10 s count from when the visit and the advance are stored.
    await calls[1];
    await eventually(async () => assert.match((await frozen.get('/clock/time')).virtual_time, /^2030-01-02/));
    await sleep(10_500);

    const worker = await runWorker(addresses);
    await Promise.all(calls);
    assert.deepEqual(await Promise.all([...envs, running, frozen].map(outcomeOf)), [
      [1],
      [1, 'outage'],
      [1, 'outage'],
      [1, 'outage'],
    ]);
    await Promise.all([gateway.stop(), worker.stop()]);
  });
});

describe('the sweeper', () => {
  it('does not signal a backlog of envs again and again', async () => {
    const gateway = await runGateway(await freshAddresses());
    const triggers = [{ when: { type: 'time', at: '2030-01-01T00:00:00Z' }, actions: [] }];
    const envs = await Promise.all(Array.from({ length: 20 }, () => newEnv({ triggers }, gateway.url)));
    const signals = async () => {
      const counts = envs.map(async ({ declared }) => {
        const { events } = await gateway.temporal.workflow.getHandle(declared.workflow_id).fetchHistory();
        return events.filter((event) => event.workflowExecutionSignaledEventAttributes).length;
      });
      return (await Promise.all(counts)).reduce((sum, count) => sum + count);
    };
    const [before, startedAt] = [await eventually(signals), Date.now()];
    for (let sweep = 0; sweep < 2; sweep++) {
      await gateway.db.query(`update env_heads set due_at = now() - interval '2 s', nudged_at = 'epoch'`);
      await eventually(async () =>
        assert.equal((await gateway.db.query(`select from env_heads where nudged_at = 'epoch'`)).rowCount, 0),
      );
    }
    await eventually(async () => assert.ok((await signals()) > before));
    const sent = (await signals()) - before;
    assert.ok(sent <= 2 * ((Date.now() - startedAt) / 500 + 2), `${sent} signals`);
    await gateway.stop();
  });
});
