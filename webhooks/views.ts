// An automation as the API shows it.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { emitterEventNames } from '@octokit/webhooks';
import cronstrue from 'cronstrue';
import { fieldsOf, needsBothDays } from '../api/automations/cron.ts';
import { SENDER_NAMES } from '../api/automations/names.ts';
import { receiverOf } from '../api/automations/receivers.ts';
import { nextTicks } from '../api/automations/ticks.ts';
import type { AutomationView } from '../api/automations/views.ts';
import { suggestion } from '../lib/issues.ts';
import type { Automation } from '../store/automations/automations.ts';
import { type Health, readHealth } from '../store/automations/failures.ts';
import type { Parts } from './context.ts';
import { addressOf, awaitsSecret, rotationRefusal } from './settings.ts';

const NEXT_RUNS = 3;
const GITHUB_EVENTS: readonly string[] = emitterEventNames;

function inWords(cron: string): string {
  const fields = fieldsOf(cron);
  const options = { use24HourTimeFormat: true, logicalAndDayFields: needsBothDays(fields) };
  return cronstrue.toString(fields.join(' '), { ...options, throwExceptionOnParseError: false });
}

/** An unknown event is not refused, since GitHub adds new ones. */
export function warningsOf({ agents, receivers }: Parts, automation: Automation): string[] {
  const { trigger, agent, onFinish } = automation;
  const warnings: string[] = [];
  if (trigger.type === 'webhook' && trigger.sender && awaitsSecret(automation)) {
    const sender = SENDER_NAMES[trigger.sender];
    warnings.push(`Waiting for ${sender}'s secret: its calls are refused until that is set as the signing secret.`);
  }
  if (trigger.type === 'github' && !GITHUB_EVENTS.includes(trigger.event))
    warnings.push(`GitHub is not known to send '${trigger.event}'${suggestion(trigger.event, GITHUB_EVENTS) || '.'}`);
  if (!Object.hasOwn(agents(), agent)) warnings.push(`The config no longer names the agent '${agent}'.`);
  if (onFinish && !receiverOf(receivers(), onFinish.url))
    warnings.push('The address for its results is no longer under any receiver in the config.');
  return warnings;
}

function viewOf(parts: Parts, automation: Automation, health?: Health): AutomationView {
  const { id, name, prompt, agent, trigger, limits, env, task, shareResult, onFinish, keepDays, paused } = automation;
  const schedule = trigger.type === 'schedule' ? trigger : undefined;
  const ticks = schedule && !paused ? nextTicks(schedule.cron, schedule.timezone, NEXT_RUNS) : [];
  const nextRuns = ticks.map((tick) => tick.toISOString());
  return {
    ...{ id, name, prompt, agent, trigger, limits, env, task, shareResult, onFinish, keepDays, paused },
    waiting: automation.waiting,
    managed: automation.origin === 'config',
    rotatable: trigger.type === 'github' || !rotationRefusal(automation),
    webhookUrl: addressOf(automation, parts.publicUrl()),
    scheduleInWords: schedule ? inWords(schedule.cron) : null,
    nextRunAt: nextRuns[0] ?? null,
    nextRuns,
    awaitsSecret: awaitsSecret(automation),
    warnings: warningsOf(parts, automation),
    refused: health?.refused ?? null,
    failure: health?.failure ?? null,
    createdAt: automation.createdAt.toISOString(),
    updatedAt: automation.updatedAt.toISOString(),
  };
}

export async function viewsOf(parts: Parts, automations: Automation[]): Promise<AutomationView[]> {
  const ids = automations.map(({ id }) => id);
  const health = await readHealth(parts.db, ids);
  const views: AutomationView[] = [];
  for (const automation of automations) {
    views.push(viewOf(parts, automation, health.get(automation.id)));
    // A schedule takes a millisecond or two, and a page of them must not hold up other requests.
    if (automation.trigger.type === 'schedule') await nextTurn();
  }
  return views;
}
