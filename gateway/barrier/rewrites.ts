// What becomes of the rewrites that were chosen for a call: each is either logged as received, or marks the env.
import type { Env } from '../../api/env.ts';
import { shorten } from '../../triggers/labels.ts';
import type { Call } from '../../triggers/matching/calls.ts';
import type { ProblemCause } from '../../triggers/problems.ts';
import type { Change, Rewritten } from '../../triggers/rewrites/texts.ts';
import type { Rewrite } from '../../triggers/schema/rewrite.ts';
import type { GatewayContext } from '../context.ts';
import type { Match } from './detections.ts';
import { reportBriefly } from './hold.ts';
import { STORE_WAIT_MS } from './recorder.ts';
import { REWRITE_SECONDS } from './threads.ts';
import { nameOf } from './unserved.ts';

/** Why no rewrite at all can be applied to an answer. */
export interface Obstacle {
  why: string;
  cause?: ProblemCause;
}

export const HUNG_UP: Obstacle = { why: 'its caller hung up before it had the answer', cause: 'agent' };
export const NO_ANSWER: Obstacle = { why: 'its upstream gave no answer', cause: 'infrastructure' };
export const INTERCEPTED: Obstacle = { why: "another trigger's intercept took the answer's place" };

const obstacleOf = ({ name }: Error): Obstacle =>
  name === 'AbortError'
    ? { why: `it took over ${REWRITE_SECONDS} s` }
    : { why: `the gateway met a ${name}`, cause: 'infrastructure' };

const changeOf = ({ watcher, values }: Match): Change => ({
  rewrite: watcher.trigger.rewrite as Rewrite,
  values: JSON.parse(`{${values[0]}}`),
});

export class Rewriting {
  /** The ids of the triggers whose rewrites are in the answer. */
  applied: string[] = [];

  constructor(
    private readonly gateway: GatewayContext,
    private readonly env: Env,
    private readonly call: Call,
    private readonly matches: Match[],
  ) {}

  /** Gives the new answer, or nothing if the original is to be sent. It never rejects. */
  async apply<T>(work: (changes: Change[]) => Promise<Rewritten<T> | Obstacle>): Promise<T | undefined> {
    if (this.matches.length === 0) return undefined;
    const matches = this.matches.toSorted((a, b) => a.watcher.key - b.watcher.key);
    const ids = matches.map(({ watcher }) => watcher.trigger.id);
    const outcome = await work(matches.map(changeOf)).catch(obstacleOf);
    if ('why' in outcome) return void (await this.report(outcome, ids));
    await Promise.all(outcome.faults.map((why, index) => why && this.report({ why }, ids.slice(index, index + 1))));
    this.applied = ids.filter((_, index) => outcome.faults[index] === undefined);
    return this.applied.length > 0 ? outcome.answer : undefined;
  }

  /** Call just before the answer goes out. */
  log(): Promise<unknown> | undefined {
    if (this.applied.length === 0) return undefined;
    const { recorder } = this.gateway;
    const entry = { type: 'rewritten', label: nameOf(this.call), triggers: this.applied, at: Date.now() } as const;
    return recorder.briefly(this.env, STORE_WAIT_MS, recorder.record(this.env, { entry }));
  }

  /** Resolves once the answer has left whole, or the env is marked. */
  async confirm(served: () => Promise<void>): Promise<void> {
    if (this.applied.length === 0) return;
    await served().catch(() => this.report(HUNG_UP, this.applied));
  }

  private report({ why, cause }: Obstacle, ids: string[]): Promise<unknown> {
    const detail = shorten(`the agent did not get the rewrite of ${nameOf(this.call)}: ${why}`, 300);
    return reportBriefly(this.gateway.recorder, this.env, { kind: 'rewrite_failed', cause, detail }, ids);
  }
}
