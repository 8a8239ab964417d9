// An episode is what a trainer does: make an env, let an agent use it through either gateway, and settle it.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from 'random-js';
import type { SettleReport } from '../../api/shapes.ts';
import { asOperator, envAt } from '../../test/support/stack.ts';
import { eventually } from '../../test/support/wait.ts';
import type { Cluster } from './cluster.ts';
import type { World } from './world.ts';

export interface AgentRequest {
  id: string;
  trigger: 'plain' | 'held' | 'tool';
  gateway: string;
  from: number;
  until: number;
  /** The status, or why there was none. */
  status: number | string;
}

export interface Episode {
  env: string;
  requests: AgentRequest[];
  report?: SettleReport;
  settledAt?: number;
}

export const TIMER_MARKS = 3;
/** How many actions each trigger has. */
export const STEPS = { plain: 2, held: 2, tool: 1, once: 2 };
export const PATIENCE_MS = 900_000;
const THINKING_MS = 400;
/** One request in this many has a barrier. The rest follow each other at once, so that fires queue. */
const BURST = 12;

function documentOf(env: string, { siteUrl, toolsUrl }: World): object {
  const about = (trigger: string, step: number) => ({ env, trigger, step: String(step), id: '${args.id}' });
  const act = (query: object) => ({ type: 'http', app: 'site', method: 'POST', path: '/act', query });
  const verified = (query: object) => ({
    ...act(query),
    verify: { http: { app: 'site', path: '/landed', query }, extract: 'landed', predicate: { equals: true } },
  });
  const on = (path: string, repeat: boolean) => ({ type: 'website', app: 'site', path: { equals: path }, repeat });
  const barrier = { at: 'provoking_call', timeout_seconds: 6 };
  return {
    // Whatever an env sends there names it, so envs do not get in each other's way.
    websites: { site: { url: siteUrl, allowShared: true } },
    servers: { tools: { url: toolsUrl, allowShared: true } },
    clock: { virtual_time: '2030-01-07T09:00:00Z', virtual_seconds_per_real_second: 1 },
    triggers: [
      { id: 'plain', when: on('/plain', true), actions: [act(about('plain', 0)), act(about('plain', 1))] },
      { id: 'once', when: on('/plain', false), actions: [verified(about('once', 0)), act(about('once', 1))] },
      { id: 'held', when: on('/held', true), barrier, actions: [verified(about('held', 0)), act(about('held', 1))] },
      {
        id: 'tool',
        when: { type: 'action', tool: 'ask', repeat: true },
        barrier,
        actions: [{ type: 'tool', tool: 'act', args: about('tool', 0) }],
      },
      {
        id: 'timer',
        when: { type: 'time', every: 'PT2S', count: TIMER_MARKS },
        actions: [act({ env, trigger: 'timer', step: '0' })],
      },
    ],
  };
}

/** Repeats a control call, through either gateway, until it works. */
export const insist = <T>(cluster: Cluster, random: Random, call: (gatewayUrl: string) => Promise<T>): Promise<T> =>
  eventually(() => call(random.pick(cluster.gateways).url), PATIENCE_MS);

export async function play(
  cluster: Cluster,
  world: World,
  random: Random,
  episode: Episode,
  goesOn: (made: number) => boolean,
): Promise<void> {
  await insist(cluster, random, (url) => envAt(url, episode.env).declare(documentOf(episode.env, world)));
  for (let number = 0; goesOn(number); number++) {
    const id = `${episode.env}.${number}`;
    const trigger = number % BURST === 0 ? random.pick(['held', 'held', 'tool'] as const) : 'plain';
    const gateway = random.pick(cluster.gateways);
    const env = envAt(gateway.url, episode.env);
    const from = performance.now();
    const answer =
      trigger === 'tool'
        ? env.call('ask', { id })
        : env.visit(`/site/${trigger}?id=${id}`, trigger === 'held' ? { body: { id } } : {});
    const status = await answer.then(
      ({ status, body }) => (status === 200 ? status : `${status} ${JSON.stringify(body)}`),
      (error) => error.cause?.code ?? error.message,
    );
    // It never left, so it is no request.
    if (status !== 'ECONNREFUSED')
      episode.requests.push({ id, trigger, gateway: gateway.name, from, until: performance.now(), status });
    if (trigger !== 'plain' || status === 'ECONNREFUSED') await sleep(random.integer(0, 2 * THINKING_MS));
  }
}

/** Takes the first report that says that nothing is under way, as a grader would, and deletes the env. */
export async function settle(cluster: Cluster, random: Random, episode: Episode): Promise<void> {
  episode.report = await insist(cluster, random, async (url) => {
    const report: SettleReport = await envAt(url, episode.env).settle();
    const timer = report.triggers.find(({ id }) => id === 'timer');
    const isOver = ['fired', 'failed'].includes(String(timer?.status)) || timer?.failure_count;
    if (!isOver) await sleep(500);
    assert.ok(isOver && !report.problems.some(({ kind }) => kind === 'not_settled'), JSON.stringify(report));
    return report;
  });
  episode.settledAt = performance.now();
  await insist(cluster, random, async (url) => {
    const { status } = await asOperator(`${url}/api/envs/${episode.env}`, 'DELETE');
    assert.ok(status < 300 || status === 404);
  });
}
