import { shellWord, webhookCurl } from '../../lib/shell.ts';
import type { AppliedAutomation } from '../../webhooks/index.ts';
import type { Config } from '../config/load.ts';
import type { Applied } from './apply.ts';
import type { Secret } from './secrets.ts';

export type Row = [label: string, value: string | undefined];

/** Written at once, so whoever waits for the title has the rows too. */
export function printRows(title: string, rows: Row[]): void {
  const shown = rows.filter(([, value]) => value !== undefined);
  const width = Math.max(0, ...shown.map(([label]) => label.length));
  const lines = shown.map(([label, value]) => `  ${label.padEnd(width)}  ${value}\n`);
  process.stdout.write(`\n${title}\n\n${lines.join('')}\n`);
}

export const siteRows = ({ env }: Applied): Row[] =>
  Object.entries(env?.sites ?? {}).map(([name, url]) => [`Site ${name}`, url]);

function callLine({ url, secret }: AppliedAutomation, isSigned: boolean): string | undefined {
  if (!url) return undefined;
  if (isSigned || !secret) return secret ? `${url} (signing secret: ${secret})` : url;
  return webhookCurl(url, secret);
}

export const automationRows = ({ automations }: Applied, config?: Config): Row[] =>
  automations.map((automation) => {
    const trigger = config?.settings.automations?.[automation.name]?.trigger;
    return [
      `Automation ${automation.name}`,
      callLine(automation, trigger?.type !== 'webhook' || Boolean(trigger.sender)),
    ];
  });

export function resetLine(url: string, { place }: Secret): string {
  const token = place === 'STAGECUE_TOKEN' ? '$STAGECUE_TOKEN' : `$(cat ${shellWord(place)})`;
  return `curl -X POST -H "Authorization: Bearer ${token}" ${shellWord(`${url}/reset`)}`;
}
