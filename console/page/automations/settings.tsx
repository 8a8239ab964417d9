import type { AutomationView } from '../../../api/automations/views.ts';
import { count, virtualTime } from '../format.ts';
import { Card } from '../ui/page.tsx';

type Rows = Record<string, string | false | null | undefined>;

function triggerRows({ trigger, nextRuns, paused }: AutomationView): Rows {
  if (trigger.type === 'schedule') {
    const times = nextRuns.map((time) => virtualTime(time, trigger.timezone)).join('\n');
    return { 'Next runs': times || (paused ? 'None while it is paused' : 'None'), Cron: trigger.cron };
  }
  const Group = trigger.group && `By ${trigger.group.by}, within ${trigger.group.window}`;
  if (trigger.type === 'github') return { Labels: trigger.labels?.join(', '), Branch: trigger.branch, Group };
  const clauses = Object.entries(trigger.filter ?? {}).map(([key, test]) => `${key} ${JSON.stringify(test)}`);
  return { Filter: clauses.join('\n'), Group };
}

export function SettingsCard({ automation }: { automation: AutomationView }) {
  const { prompt, task, limits, onFinish, shareResult, keepDays } = automation;
  const rows: Rows = {
    ...triggerRows(automation),
    Prompt: prompt,
    Task: task,
    Limits: `${limits.concurrency} at once, ${count(limits.perHour)} an hour, ${count(limits.backlog)} waiting`,
    'Posts to': onFinish && `${onFinish.url}${onFinish.events ? ` (${onFinish.events.join(', ')})` : ''}`,
    Results: `Kept for ${count(keepDays)} days${shareResult ? ", and shared with the webhook's secret" : ''}`,
  };
  return (
    <Card title="Settings">
      <dl>
        {Object.entries(rows).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd class="prompt lines">{value}</dd>
              </div>
            ),
        )}
      </dl>
    </Card>
  );
}
