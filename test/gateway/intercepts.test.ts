import assert from 'node:assert/strict';
import { each, shop } from './shop.ts';

describe('intercepts', () => {
  it('answer the chosen calls in place of the site', async () => {
    const intercept = { status: 503, body: { error: 'busy' }, headers: { 'retry-after': '1' } };
    const { site, env } = await shop({}, { triggers: [{ ...each('flaky', { nth: [2, 3] }), intercept }] });
    const answers = [];
    for (let n = 0; n < 4; n++) answers.push(await env.visit('/shop/pay', { body: { n } }));
    assert.deepEqual(
      answers.map(({ status }) => status),
      [200, 503, 503, 200],
    );
    assert.deepEqual([answers[1].body, answers[1].headers.get('retry-after')], [{ error: 'busy' }, '1']);
    assert.deepEqual(
      site.requests.map(({ text }) => text),
      ['{"n":0}', '{"n":3}'],
    );
  });

  it('choose the same calls by probability on every run', async () => {
    const { env } = await shop(
      {},
      { triggers: [{ ...each('flaky', { probability: 0.5, seed: 4 }), intercept: { status: 500 } }] },
    );
    const play = async (target) => {
      const statuses = [];
      for (let n = 0; n < 12; n++) statuses.push((await target.visit('/shop/')).status);
      return statuses;
    };
    const [first, second] = [await play(env), await play(await env.rollout())];
    assert.deepEqual(first, second);
    assert.deepEqual([...new Set(first)].sort(), [200, 500]);
  });

  it('add latency, or let the call land and drop its answer', async () => {
    const { site, env } = await shop(
      {},
      {
        triggers: [
          { ...each('slow', { path: { equals: '/slow' } }), intercept: { latency_ms: 150 } },
          { ...each('lost', { path: { equals: '/pay' } }), intercept: { drop: true } },
        ],
      },
    );
    const startedAt = performance.now();
    assert.equal((await env.visit('/shop/slow')).status, 200);
    assert.ok(performance.now() - startedAt >= 149);
    await assert.rejects(env.visit('/shop/pay', { body: { cents: 5 } }), /fetch failed/);
    assert.deepEqual([site.at('/pay').length, (await env.settle()).valid], [1, true]);
  });
});
