// What is counted. Each scenario has an installation of its own, with the demo's config.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { asOperator, envAt, send } from '../../test/support/stack.ts';
import { startSite } from '../../test/support/upstreams.ts';
import { eventually } from '../../test/support/wait.ts';

export interface Scenario {
  name: string;
  /** How many times it is played. Its figures are the means. */
  times: number;
  hasCopies?: boolean;
  /** What this does itself is not counted. */
  prepare(gatewayUrl: string): Promise<() => Promise<unknown>>;
}

const READS = 28;
const STAY = { listing_id: 2, check_in: '2030-05-14', check_out: '2030-05-18', guests: 2 };
const WAIT_MS = 180_000;

export const outsiders = await startSite({ 'POST /hang': () => new Promise(() => {}) });

const episode =
  (ending: 'settle' | 'finish'): Scenario['prepare'] =>
  async (url) =>
  async () => {
    const rollout = await envAt(url, 'default').rollout(ending === 'finish' ? { task: 'rebook/0' } : {});
    await rollout.visit('/booking/');
    for (let read = 0; read < READS; read++) await rollout.visit('/booking/api/stays');
    assert.equal((await rollout.visit('/booking/api/stays', { body: STAY })).status, 201);
    if (ending === 'finish') return assert.equal((await rollout.post('/finish', {})).outcome, 'pass');
    assert.equal((await rollout.settle()).valid, true);
    await asOperator(`${url}/api/envs/${rollout.id}`, 'DELETE');
  };

const run =
  (settings: object, status = 'succeeded'): Scenario['prepare'] =>
  async (url) => {
    const given = { name: 'counted', prompt: 'Do it.', trigger: { type: 'webhook' }, ...settings };
    const { automation, webhookSecret } = (await asOperator(`${url}/api/automations`, 'POST', given)).body;
    return async () => {
      await send(automation.webhookUrl, { body: 'Hello', headers: { authorization: `Bearer ${webhookSecret}` } });
      await eventually(async () => {
        const { runs } = (await asOperator(`${url}/api/automations/${automation.id}/runs`, 'GET')).body;
        assert.equal(runs[0].status, status);
      });
    };
  };

async function envThatPosts(url: string, path: string, more: object) {
  const env = envAt(url, 'posting');
  const actions = [{ type: 'http', app: 'shop', method: 'POST', path, timeout_seconds: 600 }];
  const when = { type: 'website', app: 'shop', method: 'GET', repeat: true };
  await env.declare({ websites: { shop: { url: outsiders.url } }, triggers: [{ when, actions, ...more }] });
  return () => env.visit('/shop/');
}

/** Each playing is a minute of the wait, once it is well under way. */
const waiting = (begin: (url: string) => Promise<unknown>): Pick<Scenario, 'times' | 'prepare'> => ({
  times: WAIT_MS / 60_000,
  async prepare(url) {
    await begin(url);
    await sleep(15_000);
    return () => sleep(60_000);
  },
});

export const SCENARIOS: Scenario[] = [
  { name: 'An episode: settle and delete', times: 20, prepare: episode('settle') },
  { name: '… with `finish`', times: 20, prepare: episode('finish') },
  { name: '… with `finish` and a copy', times: 20, hasCopies: true, prepare: episode('finish') },
  { name: 'A run', times: 20, prepare: run({ agent: 'quick' }) },
  {
    name: '… whose agent plays a task',
    times: 20,
    prepare: run({ agent: 'booker', env: 'default', task: 'rebook/0' }),
  },
  {
    name: 'One more barrier in an env',
    times: 300,
    prepare: (url) => envThatPosts(url, '/', { barrier: { at: 'provoking_call' } }),
  },
  { name: 'A minute of a waiting action', ...waiting(async (url) => (await envThatPosts(url, '/hang', {}))()) },
  { name: 'A minute of a run', ...waiting(async (url) => (await run({ agent: 'hanging' }, 'running')(url))()) },
  { name: "A minute of an env's copy and one spare", hasCopies: true, ...waiting(async () => {}) },
];
