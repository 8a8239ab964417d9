import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { projectWith } from './support.ts';

const SITE = fileURLToPath(new URL('../../dist/examples/booking/site.js', import.meta.url));

describe('a site with a card, run for each rollout', () => {
  it('keeps its own state, clock, roles and tools', async () => {
    const cancel = { type: 'http', app: 'booking', method: 'POST', path: '/api/stays/1/cancel', as: 'host' };
    const project = await projectWith({
      websites: { booking: { command: [process.execPath, SITE], perRollout: true } },
      servers: { tools: { website: 'booking' } },
      clock: { virtual_time: '2030-05-01T00:00:00Z', virtual_seconds_per_real_second: 0 },
      triggers: [{ when: { type: 'website', app: 'booking' }, barrier: { at: 'before_call' }, actions: [cancel] }],
    });
    const up = await project.start(['up']);
    const [one, two] = [await up.env.rollout(), await up.env.rollout()];
    assert.equal((await one.visit('/booking/api/stays/1')).body.status, 'cancelled');
    assert.equal((await one.visit('/booking/go')).status, 404);
    const statusByTool = async (env) =>
      /cancelled|confirmed/.exec(JSON.stringify((await env.call('list_stays')).body))?.[0];
    assert.deepEqual([await statusByTool(one), await statusByTool(two)], ['cancelled', 'confirmed']);
    const { problems, sites } = await one.settle();
    assert.deepEqual([problems, sites.booking.changed_by.stays[0].by], [[], ['world']]);

    await one.post('/reset');
    assert.equal(await statusByTool(one), 'confirmed');
    assert.deepEqual((await one.settle()).problems, []);
    await up.stop();
  }).timeout(120_000);
});
