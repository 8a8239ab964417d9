import assert from 'node:assert/strict';
import { asOperator, newEnv, sharedStack } from '../support/stack.ts';

describe('GET /api/envs', () => {
  it('filters, orders and pages, and counts all that match', async () => {
    const { gateway } = await sharedStack();
    const list = (query) => asOperator(`${gateway.url}/api/envs?${query}`, 'GET');
    const page = async (query) => {
      const { envs, total } = (await list(query)).body;
      return [envs.map(({ id }) => id), total];
    };
    const env = await newEnv();
    const [first, second, third] = [await env.rollout(), await env.rollout(), await env.rollout()].map(({ id }) => id);

    assert.deepEqual(await page(`parent=${env.id}`), [[first, second, third], 3]);
    assert.deepEqual(await page(`parent=${env.id}&order=newest&limit=2`), [[third, second], 3]);
    assert.deepEqual(await page(`parent=${env.id}&order=newest&offset=2`), [[first], 3]);
    assert.deepEqual(await page(`parent=${env.id}&offset=5`), [[], 3]);
    assert.deepEqual(await page(`kind=rollout&search=${second.slice(-12).toUpperCase()}`), [[second], 1]);
    assert.deepEqual(await page(`kind=env&search=${second}`), [[], 0]);
    assert.deepEqual(await page('search=%25'), [[], 0]);
    assert.equal((await list(`kind=env&search=${env.id}`)).body.envs[0].rollouts, 3);
    for (const bad of ['kind=both', 'limit=0', 'search=%00']) assert.equal((await list(bad)).status, 400, bad);
  });
});
