import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { cleanUp, ROLE_KEY, ROOT, spawnExample } from '../site/support.ts';
import { newEnv } from '../support/stack.ts';

describe('the booking site behind a gateway', () => {
  afterEach(cleanUp);

  it("cancels the stay in the visitor's rollout alone, on that rollout's clock", async () => {
    const site = await spawnExample('booking', { AGENTENV_CONTROL_TOKEN: 'site-token' });
    const { triggers } = parse(readFileSync(join(ROOT, 'examples/booking/stagecue.yaml'), 'utf8'));
    const booking = { url: site.url, roleKey: ROLE_KEY, controlToken: 'site-token' };
    const clock = { virtual_time: '2030-05-01T09:00:00Z', virtual_seconds_per_real_second: 0 };
    const env = await newEnv({ websites: { booking }, triggers, clock, open: true });
    const [visited, idle] = [await env.rollout(), await env.rollout()];
    const stayIn = async (where) => (await where.visit('/booking/api/stays/1?sid=own')).body;

    assert.match(
      (await visited.visit('/booking/')).body,
      new RegExp(`<base href="/envs/${visited.id}/website/booking/">`),
    );
    const { status, cancelled_at } = await stayIn(visited);
    assert.deepEqual([status, cancelled_at], ['cancelled', '2030-05-01T09:00:00.000Z']);
    assert.deepEqual([(await stayIn(idle)).status, (await stayIn(env)).status], ['confirmed', 'confirmed']);
  });
});
