import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from 'random-js';
import type { RunView } from '../../api/automations/views.ts';
import { asOperator, send } from '../../test/support/stack.ts';
import type { Cluster } from './cluster.ts';
import { insist } from './episodes.ts';

export interface Hook {
  path: string;
  secret: string;
}

export interface WebhookCall {
  id: string;
  /** The run that each 202 named. */
  runIds: string[];
  /** How many of those said that they had queued it. */
  queued: number;
}

const LIMITS = { concurrency: 32, perHour: 1_000_000, backlog: 200 };

export async function createHook(gatewayUrl: string, agent: string): Promise<Hook> {
  const settings = { name: agent, prompt: 'Answer.', agent, trigger: { type: 'webhook' }, limits: LIMITS };
  const { body } = await asOperator(`${gatewayUrl}/api/automations`, 'POST', settings);
  return { path: `/api/automations/${body.automation.id}`, secret: body.webhookSecret };
}

/** Sends until it gets a 202, as a sender does. One call in five goes out twice at once. */
export async function deliver(cluster: Cluster, random: Random, hook: Hook, call: WebhookCall): Promise<void> {
  const headers = { authorization: `Bearer ${hook.secret}`, 'idempotency-key': call.id };
  const once = (): Promise<void> =>
    insist(cluster, random, async (url) => {
      const answer = await send(`${url}${hook.path}/webhook`, { body: { id: call.id }, headers });
      if (answer.status !== 202) await sleep(1000);
      assert.equal(answer.status, 202);
      call.runIds.push(String(answer.headers.get('location')?.split('/').at(-1)));
      call.queued += answer.body.queued;
    });
  await Promise.all([once(), random.bool(0.2) && once()]);
}

export async function listRuns(gatewayUrl: string, hook: Hook): Promise<RunView[]> {
  const runs: RunView[] = [];
  for (let cursor = ''; ; ) {
    const { body } = await asOperator(`${gatewayUrl}${hook.path}/runs?limit=200${cursor}`, 'GET');
    runs.push(...body.runs);
    if (!body.next) return runs;
    cursor = `&cursor=${body.next}`;
  }
}
