import type { AutomationTrigger, SenderName } from '../../../api/automations/schema.ts';
import type { AutomationView } from '../../../api/automations/views.ts';
import { shellWord } from '../../../lib/shell.ts';

export const SENDER_NAMES: Record<SenderName, string> = {
  github: 'GitHub',
  gitlab: 'GitLab',
  sentry: 'Sentry',
  stripe: 'Stripe',
  slack: 'Slack',
  linear: 'Linear',
  shopify: 'Shopify',
  standard: 'Standard Webhooks',
};

export function triggerText(trigger: AutomationTrigger): string {
  if (trigger.type === 'schedule') return `Schedule ${trigger.cron} (${trigger.timezone})`;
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
