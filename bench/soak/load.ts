import assert from 'node:assert/strict';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { asOperator, newEnv, send } from '../../test/support/stack.ts';

const count = { type: 'http', app: 'counter', method: 'POST', path: '/count' };
const barrier = { at: 'provoking_call' };
const onPage = { type: 'website', app: 'counter', path: { equals: '/page' }, repeat: true };
const triggers = [
  { id: 'page', when: onPage, barrier, actions: [{ ...count, query: { n: '${args.n}' } }] },
  { id: 'tool', when: { type: 'action', tool: 'count', repeat: true }, barrier, actions: [count] },
  { id: 'timer', when: { type: 'time', every: 'PT5S' }, actions: [count] },
];

export type Activity = [name: string, everyMs: number, act: () => Promise<void>];

/** What goes on during the soak. Each activity throws if its answer is wrong. */
export async function prepareLoad(gatewayUrl: string, siteUrl: string): Promise<Activity[]> {
  const document = {
    websites: { counter: { url: siteUrl } },
    servers: { counter: { url: `${siteUrl}/mcp` } },
    clock: { virtual_time: '2030-01-07T09:00:00Z', virtual_seconds_per_real_second: 1 },
    triggers,
    // It is played while it has rollouts.
    open: true,
  };
  const env = await newEnv(document, gatewayUrl);
  const { body: created } = await asOperator(`${gatewayUrl}/api/automations`, 'POST', {
    name: 'soak',
    prompt: 'Answer.',
    agent: 'mock',
    trigger: { type: 'webhook' },
    limits: { perHour: 1_000_000 },
  });
  const headers = { authorization: `Bearer ${created.webhookSecret}` };

  async function mcpSession(): Promise<void> {
    const client = new Client({ name: 'soak', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${env.url}/mcp`)));
    assert.ok(!(await client.callTool({ name: 'count' }).finally(() => client.close())).isError);
  }

  async function rollout(): Promise<void> {
    const copy = await env.rollout();
    await copy.visit('/counter/page?n=1');
    await copy.call('count');
    assert.ok((await copy.visit('/counter/page?n=2')).body.count >= 3);
    await copy.settle();
    assert.ok((await asOperator(`${gatewayUrl}/api/envs/${copy.id}`, 'DELETE')).status < 300);
  }

  async function webhook(): Promise<void> {
    const answer = await send(created.automation.webhookUrl, { body: { at: Date.now() }, headers });
    const { body } = await send(`${gatewayUrl}${answer.headers.get('location')}?wait=60`, { headers });
    assert.equal(body.run.status, 'succeeded');
  }

  /** A barrier that times out still answers 200, so only the log shows an env that has stopped. */
  async function readLog(): Promise<void> {
    const { events } = await env.get('/timeline');
    assert.ok(!events.some(({ kind }: { kind: string }) => /timeout|failed/.test(kind)), 'a barrier or a fire failed');
  }

  return [
    ['reads of the log', 5000, readLog],
    ['barriers', 300, async () => assert.equal((await env.visit('/counter/page?n=1')).status, 200)],
    ['unmatched requests', 100, async () => assert.equal((await env.visit('/counter/api/health')).status, 200)],
    ['MCP sessions with a tool call', 1000, mcpSession],
    ['rollouts', 2000, rollout],
    ['webhook runs', 1000, webhook],
  ];
}
