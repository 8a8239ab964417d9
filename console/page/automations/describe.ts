import { SENDER_NAMES } from '../../../api/automations/names.ts';
import type { AutomationView, RunView } from '../../../api/automations/views.ts';
import { shellWord } from '../../../lib/shell.ts';
import { dateAndTime, plural } from '../format.ts';

export function triggerText({ trigger, scheduleInWords }: AutomationView): string {
  if (trigger.type === 'schedule') return `${scheduleInWords} (${trigger.timezone})`;
  if (trigger.type === 'github') return `GitHub ${trigger.event} in ${trigger.repo}`;
  return trigger.sender ? `Webhook signed by ${SENDER_NAMES[trigger.sender]}` : 'Webhook';
}

/** Only for a webhook that takes its secret as a bearer. */
export function curlExample({ trigger, webhookUrl }: AutomationView, secret?: string): string | undefined {
  if (trigger.type !== 'webhook' || trigger.sender || !webhookUrl) return undefined;
  return [
    `curl ${shellWord(webhookUrl)}`,
    `-H ${secret ? shellWord(`Authorization: Bearer ${secret}`) : '"Authorization: Bearer $WEBHOOK_SECRET"'}`,
    `-d '{"text": "Hello"}'`,
  ].join(' \\\n  ');
}

export const nextTryText = (at: string | null): string => (at ? ` Next try ${dateAndTime(at)}.` : '');

export const waitText = ({ wait }: RunView): string | null =>
  wait && `Waiting: ${wait.message}.${nextTryText(wait.nextTryAt)}`;

export function causeText({ cause, replayOf, replayOfNumber, calls, resent }: RunView): string {
  const replay = replayOf && `replay of ${replayOfNumber ? `run ${replayOfNumber}` : 'an old run'}`;
  const parts = [
    replay ?? cause,
    calls > 1 && plural(calls, 'call'),
    resent > 0 && `re-sent ${plural(resent, 'time')}`,
  ];
  return parts.filter(Boolean).join(', ');
}
