import assert from 'node:assert/strict';
import { CronExpressionParser } from 'cron-parser';
import { eventually } from '../support/wait.ts';
import { installation } from './installation.ts';

describe('a schedule', () => {
  let gateway, echo;
  before(async () => ({ gateway, echo } = await installation()));
  const handleOf = ({ id }) => gateway.temporal.schedule.getHandle(`automation-${id}`);

  it('starts runs, and follows its automation', async () => {
    const automation = await gateway.create({ trigger: { type: 'schedule', cron: '* * * * * *' } });
    await eventually(() => assert.match(echo.tasksOf(automation)[0], /because its schedule came due/));
    await automation.patch({ paused: true });
    await eventually(async () => assert.equal((await handleOf(automation).describe()).state.paused, true));
    await gateway.api('DELETE', `/${automation.id}`);
    await eventually(() => assert.rejects(handleOf(automation).describe(), { name: 'ScheduleNotFoundError' }));
  });

  it('makes up for the ticks of an outage without running each', async () => {
    const automation = await gateway.create({ trigger: { type: 'schedule', cron: '0 0 1 1 *' } });
    const outage = { start: new Date('2019-06-01'), end: new Date('2023-06-01'), overlap: 'ALLOW_ALL' };
    await eventually(() => handleOf(automation).backfill(outage));
    const runs = await eventually(async () => {
      const found = await automation.runs();
      assert.equal(
        found.reduce((ticks, { resent }) => ticks + 1 + resent, 0),
        4,
      );
      return found;
    });
    assert.ok(runs.length <= 2, 'one run, or two if the hour turned meanwhile');
  });

  for (const cron of ['30 9 13 * 5', '0 12 * JUL,DEC 7', '@monthly']) {
    it(`comes due when cron says that "${cron}" does`, async () => {
      const timezone = 'Asia/Kolkata';
      const automation = await gateway.create({ trigger: { type: 'schedule', cron, timezone } });
      const { nextActionTimes } = (await eventually(() => handleOf(automation).describe())).info;
      const expected = CronExpressionParser.parse(cron, { tz: timezone }).take(5);
      assert.deepEqual(
        nextActionTimes.slice(0, 5),
        expected.map((time) => time.toDate()),
      );
    });
  }
});
