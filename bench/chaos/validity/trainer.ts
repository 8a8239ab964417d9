// What a trainer does: make a rollout, let an agent play it, settle it and delete it.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { Random } from 'random-js';
import type { SettleReport } from '../../../api/shapes.ts';
import { asOperator, envAt } from '../../../test/support/stack.ts';
import type { ProblemCause } from '../../../triggers/problems.ts';
import type { Cluster } from '../cluster.ts';
import { insist } from '../episodes.ts';
import { Agent, type Call } from './agent.ts';
import type { Mocks } from './mocks.ts';
import { documentOf, type WrongKind } from './scenario.ts';
import { now } from './sites/deeds.ts';

export const PARENT = 'parent';

/** What a script has to play with. */
export interface Stage {
  cluster: Cluster;
  mocks: Mocks;
  random: Random;
  /** A run in a new rollout. */
  begin(parent?: string): Promise<Agent>;
  /** Ends a run ungraded, and begins the next in the same rollout. */
  reset(agent: Agent): Promise<Agent>;
  /** Gives a new env's id. */
  declare(document: object): Promise<string>;
}

export interface Script {
  name: string;
  /** Who does anything amiss in it. With nobody, its runs must be valid. */
  culprits: ProblemCause[];
  /** What the evidence must show, or the script has tested nothing. */
  provokes?: WrongKind;
  play(stage: Stage): Promise<unknown>;
}

export interface Run {
  name: string;
  rollout: string;
  script: Script;
  calls: Call[];
  from: number;
  until: number;
  report: SettleReport;
}

export class Trainer {
  /** Those that have been settled. */
  readonly runs: Run[] = [];
  private count = 0;
  private readonly cluster: Cluster;
  private readonly mocks: Mocks;

  constructor(cluster: Cluster, mocks: Mocks) {
    this.cluster = cluster;
    this.mocks = mocks;
  }

  async start(): Promise<this> {
    await envAt(this.cluster.gateways[0].url, PARENT).declare(documentOf(this.mocks));
    return this;
  }

  async play(script: Script, random: Random): Promise<void> {
    const { cluster, mocks } = this;
    const control = <T>(call: (gatewayUrl: string) => Promise<T>): Promise<T> => insist(cluster, random, call);
    const startedAt = new Map<Agent, number>();
    const agentIn = (rollout: string): Agent => {
      const agent = new Agent(`run${this.count++}`, rollout, cluster, random);
      startedAt.set(agent, now());
      return agent;
    };
    await script.play({
      cluster,
      mocks,
      random,
      begin: async (parent = PARENT) => agentIn((await control((url) => envAt(url, parent).rollout())).id),
      async reset(agent) {
        startedAt.delete(agent);
        await control((url) => envAt(url, agent.rollout).post('/reset'));
        return agentIn(agent.rollout);
      },
      async declare(document) {
        const id = `env-${randomUUID().slice(0, 8)}`;
        await control((url) => envAt(url, id).declare(document));
        return id;
      },
    });
    for (const [{ run: name, rollout, calls }, from] of startedAt) {
      const report = await control(async (url) => {
        const report: SettleReport = await envAt(url, rollout).settle();
        assert.ok(!report.problems.some(({ kind }) => kind === 'not_settled'), JSON.stringify(report));
        return report;
      });
      this.runs.push({ name, rollout, script, calls, from, until: now(), report });
      await control(async (url) => {
        const { status } = await asOperator(`${url}/api/envs/${rollout}`, 'DELETE');
        assert.ok(status < 300 || status === 404);
      });
    }
  }
}
