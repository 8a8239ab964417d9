import assert from 'node:assert/strict';
import { CronExpressionParser } from 'cron-parser';
import { repeatedLocalTime } from '../../api/automations/cron.ts';
import { eventually } from '../support/wait.ts';
import { installation, startGateway } from './installation.ts';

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

  it('takes a zone in any spelling, and comes back when a gateway starts and Temporal lacks it', async () => {
    const zones = { utc: 'UTC', 'europe/oslo': 'Europe/Oslo', PST: 'America/Los_Angeles' };
    const made = await Promise.all(
      Object.keys(zones).map((timezone) =>
        gateway.create({ trigger: { type: 'schedule', cron: '@yearly', timezone } }),
      ),
    );
    const held = () => Promise.all(made.map(async (one) => (await handleOf(one).describe()).spec.timezone));
    assert.deepEqual(await eventually(held), Object.values(zones));
    await handleOf(made[0]).delete();
    const { addresses, agents } = await installation();
    const started = await startGateway(addresses, agents);
    assert.deepEqual(await eventually(held), Object.values(zones));
    await started.stop();
  });

  it('runs once for a local time that comes twice, unless it runs every hour', async () => {
    const [cron, timezone] = ['30 1 * * *', 'America/New_York'];
    const automation = await gateway.create({ trigger: { type: 'schedule', cron, timezone } });
    const nights = { start: new Date('2023-11-04'), end: new Date('2023-11-06'), overlap: 'ALLOW_ALL' };
    await eventually(() => handleOf(automation).backfill(nights));
    await eventually(async () =>
      assert.deepEqual((await automation.runs()).map(({ resent }) => resent).sort(), [0, 1]),
    );
    const at = (line, time) => repeatedLocalTime(line, timezone, Date.parse(`2023-11-05T${time}Z`));
    assert.deepEqual(
      [...['04:59', '05:30', '06:30', '07:00'].map((time) => at('* 0-2 * * *', time)), at('30 * * * *', '06:30')],
      [undefined, '2023-11-05T01:30:00', '2023-11-05T01:30:00', undefined, undefined],
    );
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
