import assert from 'node:assert/strict';
import fc from 'fast-check';
import { pageOf, queryBefore } from '../../console/page/timeline/pages.ts';
import { seedEvents, seedRollouts } from './seed.ts';
import { button, consoleStack, leavePage, open, shows } from './support.ts';

const MAX_NODES = 2500;
const MAX_ANSWER_BYTES = 30_000;

describe('the console with much to show', () => {
  afterEach(leavePage);

  async function staysSmall(page, work) {
    await page.evaluate(() => performance.clearResourceTimings());
    await work();
    const { nodes, sizes } = await page.evaluate(() => ({
      nodes: document.querySelectorAll('*').length,
      sizes: performance.getEntriesByType('resource').map((entry: any) => entry.decodedBodySize),
    }));
    assert.ok(nodes < MAX_NODES, `${nodes} nodes`);
    assert.ok(sizes.length > 0 && Math.max(...sizes) < MAX_ANSWER_BYTES, `answers of ${sizes} bytes`);
  }

  it('fetches and draws one page of 1,000 rollouts, and finds any of them', async () => {
    const { newEnv, gateway } = await consoleStack();
    const env = await newEnv();
    const id = await seedRollouts(gateway.db, env, 1000);
    const page = await open('/nowhere');
    await staysSmall(page, async () => {
      await open(`/envs/${env.id}/rollouts`);
      await shows(page.locator('main'), RegExp(`1,000 rollouts .*Created ${id}-999 `));
      await button(page, 'Older').click();
      await shows(page.locator('tbody'), RegExp(`^${id}-949 `));
    });
    await page.getByLabel('Find by id').fill(`${id}-123`);
    await shows(page.locator('tbody a'), RegExp(`^${id}-123$`));
  });

  it('fetches and draws one page of 100,000 events', async () => {
    const { newEnv, gateway } = await consoleStack();
    const env = await newEnv();
    await seedEvents(gateway.db, env, 100_000, 777);
    const page = await open('/nowhere');
    const triggers = page.locator('.label b');
    await staysSmall(page, async () => {
      await open(`/envs/${env.id}`);
      await shows(triggers, /^t99901 .* t100000$/);
      const newest = await triggers.last().boundingBox();
      assert.ok(newest.y < page.viewportSize().height, 'the newest row is in view');
      await button(page, 'Older').click();
      await shows(triggers, /^t99801 .* t99900$/);
      await button(page, 'Newest').click();
      await shows(triggers, /t100000$/);
      await button(page, 'Failures').click();
      await shows(triggers, /^t777$/);
    });
  });

  it('reaches every event and line exactly once by paging back, whatever their times', () => {
    const times = fc.array(fc.integer({ min: -3, max: 20 }), { maxLength: 450, size: 'max' }).map((steps) => {
      let now = 1e6;
      return steps.map((step) => {
        now += step;
        return new Date(now).toISOString();
      });
    });
    const property = fc.property(times, times, (eventTimes, lineTimes) => {
      const logs: any = {
        events: eventTimes.map((ts, seq) => ({ ts, seq })),
        lines: lineTimes.map((timestamp_utc, event_id) => ({ timestamp_utc, event_id })),
      };
      const total = { events: logs.events.length, lines: logs.lines.length };
      const seen = { events: [], lines: [] };
      let end;
      do {
        const query = queryBefore(end);
        const read = (log) => logs[log].slice(query[log] ?? -query.limit).slice(0, query.limit);
        const page = pageOf({ events: read('events'), lines: read('lines'), total }, end);
        assert.ok(!page.older || page.events.length + page.lines.length > 0);
        for (const log of ['events', 'lines']) seen[log].unshift(...page[log]);
        end = page.older;
      } while (end);
      assert.deepEqual(seen, logs);
    });
    fc.assert(property, { seed: 7, numRuns: 50 });
  });
});
