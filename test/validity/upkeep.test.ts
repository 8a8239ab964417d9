// Outages and housekeeping lose nothing, and say what they cost.
import assert from 'node:assert/strict';
import { each, shop } from '../gateway/shop.ts';
import { freshAddresses } from '../support/services.ts';
import { asOperator, envAt, newEnv, runGateway, runWorker, sharedStack, troubles } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

describe('time with no gateway', () => {
  it('marks the rollouts that had begun and is not their idle time, while a handover marks none', async () => {
    const addresses = await freshAddresses();
    const [first, worker, site] = await Promise.all([runGateway(addresses), runWorker(addresses), startSite()]);
    const env = await newEnv({ websites: { shop: { url: site.url } }, record: false }, first.url);
    const [begun, waiting] = await Promise.all([env.rollout(), env.rollout()]);
    await begun.visit('/shop/');
    const second = await runGateway(addresses);
    await first.stop();
    assert.deepEqual(await troubles(envAt(second.url, begun.id)), []);
    await second.stop();

    // Two hours pass, which is twice their ttl.
    await worker.db.query(`update uptime set seen_at = seen_at - interval '2 h';
                           update env_heads set expires_at = expires_at - interval '2 h'`);
    const third = await runGateway(addresses);
    await eventually(async () =>
      assert.equal((await worker.db.query(`select from uptime where seen_at > now() - interval '1 h'`)).rowCount, 1),
    );
    const [after, unharmed] = [begun, waiting].map(({ id }) => envAt(third.url, id));
    await unharmed.visit('/shop/');
    assert.deepEqual([await troubles(after), await troubles(unharmed)], [['gateway_down infrastructure'], []]);
    await after.post('/reset');
    await after.visit('/shop/');
    assert.deepEqual(await troubles(after), []);
    await Promise.all([third.stop(), worker.stop()]);
  });
});

describe('housekeeping', () => {
  const count = async (table, { id }) =>
    (await (await sharedStack()).worker.db.query(`select from ${table} where env like $1`, [`${id}.%`])).rowCount;

  it('keeps a rollout whose call outlasts its ttl', async () => {
    const { gateway } = await sharedStack();
    const answered = gate();
    const { env } = await shop({ 'GET /': () => answered.opened.then(() => ({})) });
    const busy = await env.rollout({ ttl: 3 });
    const visit = busy.visit('/shop/');
    const idle = await env.rollout({ ttl: 3 });
    await eventually(async () =>
      assert.equal((await asOperator(`${gateway.url}/api/envs/${idle.id}`, 'GET')).status, 404),
    );
    answered.open();
    assert.deepEqual([(await visit).status, await troubles(busy)], [200, []]);
  });

  it('moves every rollout with its upstream, while others are made and deleted', async () => {
    const { gateway } = await sharedStack();
    const [{ env }, moved] = await Promise.all([shop({}), startSite()]);
    const rollouts = await Promise.all(Array.from({ length: 8 }, () => env.rollout()));
    const [made] = await Promise.all([
      Promise.all(Array.from({ length: 4 }, () => env.rollout())),
      ...rollouts.splice(0, 4).map(({ id }) => asOperator(`${gateway.url}/api/envs/${id}`, 'DELETE')),
      env.declare({ websites: { shop: { url: moved.url } } }),
    ]);
    await Promise.all([...rollouts, ...made].map((rollout) => rollout.visit('/shop/')));
    assert.equal(moved.requests.length, 8);
  });

  it("frees the site's copy of a rollout that was never finished", async () => {
    const { gateway, worker } = await sharedStack();
    const methods = { restore: { endpoint: '/restore' }, release: { endpoint: '/release' } };
    const params = { methods, stagecue: { rollouts: true } };
    const stuck = gate();
    const { site, env } = await shop({
      'GET /.well-known/agent-env.json': () => ({
        capabilities: { extensions: [{ uri: 'urn:agentenv:website/v1', params }] },
      }),
      'POST /restore': () => stuck.opened.then(() => ({ generation: 1 })),
    });
    const creating = asOperator(`${gateway.url}/api/envs/${env.id}/rollouts`, 'POST');
    const id = await eventually(() => site.at('/restore')[0].headers['agentenv-rollout']);
    // Its maker is never heard from again.
    await worker.db.query(`update envs set deleted_at = now() - interval '1 min' where id = $1`, [id]);
    assert.equal(await eventually(() => site.at('/release')[0].headers['agentenv-rollout']), id);
    stuck.open();
    assert.equal((await creating).status, 504);
  });

  it('empties the journal at a reset, and a workflow that starts anew goes on from there', async () => {
    const { worker } = await sharedStack();
    const { env, counts } = await shop({}, { triggers: [each('t', {})] });
    for (let n = 0; n < 10; n++) await env.visit('/shop/');
    await env.post('/reset');
    await env.visit('/shop/');
    await env.settle();
    await eventually(async () => assert.equal(await count('journal', env), 4));
    await worker.temporal.workflow.getHandle(env.declared.workflow_id).terminate();
    await env.visit('/shop/');
    assert.deepEqual(
      [await counts(), await env.kinds()],
      [{ t: 2 }, ['added', 'detected', 'fired', 'detected', 'fired']],
    );
  });

  it('loses only what Postgres refuses for good, marks the env, and goes on', async () => {
    const { gateway, worker } = await sharedStack();
    const { env, counts } = await shop({}, { triggers: [each('t', {})] });
    await worker.db.query(
      `alter table journal add constraint refuses check (entry::text not like '%/refused-path%') not valid`,
    );
    try {
      await Promise.all(['a', 'refused-path', 'b'].map((path) => env.visit(`/shop/${path}`)));
      await env.visit('/shop/c');
      assert.deepEqual([await counts(), await troubles(env)], [{ t: 3 }, ['detections_lost infrastructure']]);
    } finally {
      await worker.db.query('alter table journal drop constraint refuses');
    }
    assert.ok(gateway.logLines.some((line) => line.includes('Postgres refused it with error 23514')));
  });
});
