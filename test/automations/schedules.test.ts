import assert from 'node:assert/strict';
import { calendarsOf } from '../../api/automations/cron.ts';
import { nextTicks } from '../../api/automations/ticks.ts';
import { requestSync } from '../../store/automations/syncs.ts';
import { eventually } from '../support/wait.ts';
import { installation } from '../webhooks/installation.ts';

describe("a schedule's next runs", () => {
  let gateway;
  before(async () => ({ gateway } = await installation()));
  const scheduled = (cron, timezone = 'UTC') => gateway.create({ trigger: { type: 'schedule', cron, timezone } });
  const handleOf = ({ id }) => gateway.temporal.schedule.getHandle(`automation-${id}`);
  const after = (time, cron, zone = 'UTC') =>
    nextTicks(cron, zone, 3, Date.parse(`${time}Z`)).map((tick) => tick.toISOString().slice(5, 16));

  it('need both day fields if one begins with a star, and otherwise either', () => {
    assert.deepEqual(after('2024-01-01T00:00', '0 0 */2 * 1'), ['01-15T00:00', '01-29T00:00', '02-05T00:00']);
    assert.deepEqual(after('2024-01-01T00:00', '0 0 13 * */5'), ['09-13T00:00', '10-13T00:00', '12-13T00:00']);
    assert.deepEqual(after('2024-01-06T00:00', '0 0 1-31/2 * 1'), ['01-07T00:00', '01-08T00:00', '01-09T00:00']);
  });

  it('leave out a time that the clocks skip, and the second reading of a named hour', () => {
    const zone = 'America/New_York';
    assert.deepEqual(after('2024-03-09T00:00', '30 2 * * *', zone), ['03-09T07:30', '03-11T06:30', '03-12T06:30']);
    assert.deepEqual(after('2024-11-03T00:00', '30 1 * * *', zone), ['11-03T05:30', '11-04T06:30', '11-05T06:30']);
    assert.deepEqual(after('2024-11-03T05:00', '30 * * * *', zone), ['11-03T05:30', '11-03T06:30', '11-03T07:30']);
  });

  it("are Temporal's own, and come with the schedule in words", async () => {
    const lines = ['0 0 */2 * 1', '15,45 9-10 13 * 5', '@yearly', '10,20 0 0 29 2 *', '0 9 * * 1-5'];
    const words = await Promise.all(
      lines.map(async (cron) => {
        const automation = await scheduled(cron, 'Asia/Kathmandu');
        return eventually(async () => {
          const { nextRunAt, nextRuns, scheduleInWords } = await automation.view();
          const due = (await handleOf(automation).describe()).info.nextActionTimes.map((time) => time.toISOString());
          assert.deepEqual([nextRunAt, nextRuns], [due[0], due.slice(0, 3)], cron);
          return scheduleInWords;
        });
      }),
    );
    assert.match(words[0], /every 2 days.*only on Monday/);
    assert.match(words[1], /day 13 of the month, and on Friday/);
    assert.equal(words[4], 'At 09:00, Monday through Friday');
    assert.equal((await (await scheduled('@daily')).patch({ paused: true })).body.automation.nextRunAt, null);
  });

  it('are put right in a schedule that an earlier version wrote', async () => {
    const automation = await scheduled('0 0 */2 * 1');
    const earlier = {
      spec: { calendars: [{ dayOfWeek: 'MONDAY' }, { dayOfMonth: 1 }] },
      state: { note: '0 0 */2 * 1 (UTC)' },
    };
    await eventually(() => handleOf(automation).update((schedule) => ({ ...schedule, ...earlier })));
    const calendars = (count) =>
      eventually(async () => assert.equal((await handleOf(automation).describe()).spec.calendars.length, count));
    await calendars(2);
    await requestSync(gateway.db, automation.id);
    await calendars(1);
  });

  it('are refused in words that name the field', () => {
    for (const [cron, message] of [
      ['61 * * * *', /minutes from 0 to 59.*not '61'/],
      ['0 9 * * monday', /days of the week.*not 'monday'/],
      ['0 9-5 * * *', /hours from 0 to 23/],
      ['*/0 0 0 * * *', /seconds/],
      ['0 0 31 2 *', /a day that its month does not have/],
      ['@reboot', /one of @yearly/],
    ] as any)
      assert.throws(() => calendarsOf(cron), { message });
  });
});
