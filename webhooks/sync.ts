import {
  type CalendarSpec,
  DAYS_OF_WEEK,
  MONTHS,
  ScheduleAlreadyRunning,
  ScheduleNotFoundError,
  type ScheduleOptions,
} from '@temporalio/client';
import { calendarsOf, fieldsOf, ianaName, needsBothDays } from '../api/automations/cron.ts';
import { type Automation, readAutomations } from '../store/automations/automations.ts';
import { endSync, type PendingSync, purgeRuns, takeSyncs } from '../store/automations/syncs.ts';
import { SCHEDULE_WORKFLOW } from '../workflows/run-messages.ts';
import type { WebhookOptions } from './context.ts';

const DEADLINE_MS = 3000;
/** Longer than the deadline, so that two gateways never write one schedule at once. */
const LEASE_MS = 6000;

/** Does the syncs that are due. One that fails comes round again when its lease ends. */
export async function syncAutomations(tools: WebhookOptions): Promise<void> {
  for (;;) {
    const deadline = Date.now() + DEADLINE_MS;
    const syncs = await takeSyncs(tools.db, LEASE_MS);
    if (syncs.length === 0) return;
    await Promise.all(syncs.map((sync) => syncAutomation(tools, sync, deadline)));
  }
}

async function syncAutomation(tools: WebhookOptions, sync: PendingSync, deadline: number): Promise<void> {
  const { db, temporal } = tools;
  const { automationId } = sync;
  const [automation] = await readAutomations(db, [automationId]);
  const done = automation !== undefined || (await purgeRuns(db, automationId));
  if (done) await temporal.withDeadline(deadline, () => syncSchedule(tools, automationId, automation));
  await endSync(db, sync, done);
}

/** Earlier versions took either day field where a step follows the star. Their note differs, so they are written anew. */
function noteOf(cron: string, timezone: string): string {
  const fields = fieldsOf(cron);
  const limitsBoth = needsBothDays(fields) && ![fields[3], fields[5]].some((field) => field === '*' || field === '?');
  return `${cron} (${timezone})${limitsBoth ? ', on days that match both day fields' : ''}`;
}

async function syncSchedule(
  { temporal, taskQueue }: WebhookOptions,
  id: string,
  automation?: Automation,
): Promise<void> {
  const scheduleId = `automation-${id}`;
  const handle = temporal.schedule.getHandle(scheduleId);
  if (automation?.trigger.type !== 'schedule') {
    return handle.delete().catch((error) => {
      if (!(error instanceof ScheduleNotFoundError)) throw error;
    });
  }
  const { cron, timezone } = automation.trigger;
  const calendars = calendarsOf(cron).map(({ month, dayOfWeek, ...rest }) => ({
    ...rest,
    month: month.map((number) => MONTHS[number - 1]),
    dayOfWeek: dayOfWeek.map((number) => DAYS_OF_WEEK[number]),
  })) as CalendarSpec[];
  const schedule = {
    spec: { calendars, timezone: ianaName(timezone) },
    action: { type: 'startWorkflow', workflowType: SCHEDULE_WORKFLOW, workflowId: `tick-${id}`, taskQueue, args: [id] },
    // A tick only joins the queue, so none is skipped for the one before it.
    policies: { overlap: 'ALLOW_ALL', catchupWindow: '7 days' },
    state: { paused: automation.paused, note: noteOf(cron, timezone) },
  } satisfies Omit<ScheduleOptions, 'scheduleId'>;
  try {
    await temporal.schedule.create({ scheduleId, ...schedule });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    // An update can drop ticks that Temporal has yet to make up, so a schedule that is right is left alone.
    const { paused, note } = (await handle.describe()).state;
    if (paused !== schedule.state.paused || note !== schedule.state.note) await handle.update(() => schedule);
  }
}
