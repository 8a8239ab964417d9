import assert from 'node:assert/strict';
import fc from 'fast-check';
import { newEnv, sharedStack } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';

const T0 = Date.UTC(2030, 0, 1);
const page = fc.constantFrom('a', 'b', 'c');
const operation = fc.oneof(
  {
    weight: 2,
    arbitrary: fc.record({ kind: fc.constant('watch'), page, repeat: fc.boolean(), barrier: fc.boolean() }),
  },
  {
    weight: 1,
    arbitrary: fc.record({
      kind: fc.constant('schedule'),
      every: fc.integer({ min: 5, max: 60 }),
      count: fc.integer({ min: 1, max: 6 }),
    }),
  },
  { weight: 8, arbitrary: fc.record({ kind: fc.constant('visit'), page }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('advance'), minutes: fc.nat(20) }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('remove'), pick: fc.nat() }) },
);

describe('a random scenario', () => {
  it('loses, doubles and reorders no fire, across continue-as-new', async () => {
    const site = await startSite();
    const clock = { virtual_time: new Date(T0).toISOString(), virtual_seconds_per_real_second: 0 };
    const env = await newEnv({ websites: { shop: { url: site.url } }, clock });
    const workflow = (await sharedStack()).gateway.temporal.workflow.getHandle(env.declared.workflow_id);
    const actions = (id, n) =>
      ['first', 'second'].map((step) => ({
        type: 'http',
        app: 'shop',
        method: 'POST',
        path: `/${id}`,
        query: { step, n },
      }));
    const model = [];
    const runs = new Set();
    let minutes = 0;

    const play = {
      watch: (id, { page, repeat, barrier }) =>
        env.register({
          id,
          when: { type: 'website', app: 'shop', path: { equals: `/${page}` }, repeat },
          barrier: barrier ? { at: 'provoking_call' } : null,
          actions: actions(id, '${args.n}'),
        }),
      schedule: (id, { every, count }) =>
        env.register({ id, when: { type: 'time', every: `PT${every}M`, count }, actions: actions(id, 'mark') }),
      visit(n, { page }) {
        for (const trigger of model)
          if (trigger.page === page && !trigger.removed && (trigger.repeat || trigger.fires.length === 0))
            trigger.fires.push(n);
        return env.visit(`/shop/${page}?n=${n}`);
      },
      advance(_, step) {
        minutes += step.minutes;
        return env.put('/clock/advance', { virtual_time: new Date(T0 + minutes * 60_000).toISOString() });
      },
      async remove(_, { pick }) {
        const trigger = model[pick % model.length];
        if (!trigger) return;
        // Removal cancels a queue, so what has been promised must land first.
        await env.settle();
        trigger.removed = true;
        await env.post('/triggers/remove', { ids: [trigger.id] });
      },
    };
    for (const [index, step] of fc.sample(operation, { seed: 2030, numRuns: 2000 }).entries()) {
      const id = `t${index}`;
      if (step.kind === 'watch' || step.kind === 'schedule') model.push({ ...step, id, fires: [] });
      await play[step.kind](id, step);
      for (const trigger of model.filter(({ every, removed }) => every && !removed)) {
        trigger.fires = Array(Math.min(Math.floor(minutes / trigger.every), trigger.count)).fill('mark');
      }
      if (index % 20 === 19 && runs.add((await workflow.describe()).runId).size > 1 && index > 150) break;
    }

    assert.ok(runs.size > 1, 'the workflow never continued as new');
    assert.deepEqual((await env.settle()).problems, []);
    for (const { id, fires } of model) {
      const received = site.at(`/${id}`).map(({ query }) => `${query.n} ${query.step}`);
      assert.deepEqual(
        received,
        fires.flatMap((n) => [`${n} first`, `${n} second`]),
        id,
      );
    }
  }).timeout(120_000);
});
