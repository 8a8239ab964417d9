// One OpenEnv session, which has at most one rollout at a time.
import { endRollout, finishRollout } from '../../activities/episodes/finish.ts';
import type { Env } from '../../api/env.ts';
import type { Episode } from '../../api/episodes.ts';
import { catchUp, headOf } from '../../envs/progress.ts';
import { makeRollout } from '../../envs/rollouts.ts';
import { startFor } from '../../envs/starts.ts';
import { causeOf } from '../../lib/cause.ts';
import { isObject, nestsDeeperThan, parseOrRefuse, Refusal } from '../../lib/issues.ts';
import { readEnv, unknownEnv } from '../../store/envs/envs.ts';
import { MAX_BODY_DEPTH } from '../../triggers/matching/readings.ts';
import { problemCause } from '../../triggers/problems.ts';
import { newJar } from '../../upstreams/browser.ts';
import type { GatewayContext } from '../context.ts';
import { Player } from './player.ts';
import {
  answered,
  failed,
  labelsOf,
  type OfferedTool,
  resetRequest,
  SessionError,
  type State,
  type StepResult,
  type ToolAnswer,
  withArguments,
} from './protocol.ts';
import { chooseTask } from './tasks.ts';
import { END_TURN, endTurnArguments, toolsBeforeReset } from './tools.ts';

const ABANDONED_SETTLE_SECONDS = 0.5;

interface Attempt {
  player: Player;
  steps: number;
  episode?: Pick<Episode, 'id' | 'outcome' | 'reward' | 'problems'>;
}

/** Only the kinds of problem are named. Their details, like the checks, could give the task away. */
function requireReward({ id, reward, problems }: NonNullable<Attempt['episode']>): void {
  if (reward !== null) return;
  const kinds = [...new Set(problems.map(({ kind }) => kind))].join(', ') || 'a grader broke';
  const message = `the episode is invalid (${kinds}), and has no reward; see 'stagecue episode show ${id}'`;
  throw new SessionError('EXECUTION_ERROR', message);
}

const mayBeOutage = ({ error, result }: ToolAnswer): boolean =>
  error ? ['transport_error', 'timeout'].includes(error.error_type) : isObject(result) && Number(result.status) >= 500;

/** By the problems that are logged so far. One that the agent caused makes it a failure instead. */
async function isInvalid(gateway: GatewayContext, rollout: Env): Promise<boolean> {
  await catchUp(gateway, rollout);
  const causes = (await headOf(gateway.db, rollout)).summary?.problems.map(problemCause) ?? [];
  return causes.length > 0 && !causes.includes('agent');
}

/** Its methods are called one at a time. */
export class Session {
  private attempt?: Attempt;

  constructor(
    private readonly gateway: GatewayContext,
    private readonly gatewayUrl: string,
    readonly env: Env,
  ) {}

  async reset(data: unknown): Promise<StepResult> {
    const { gateway } = this;
    await this.abandon();
    const request = parseOrRefuse(resetRequest, data ?? {});
    const labels = labelsOf(request);
    const env = await this.currentEnv();
    const task = await chooseTask(gateway.db, env, request);
    const jar = await newJar();
    try {
      const start = await startFor(gateway, env, { task, labels });
      const rollout = await makeRollout(gateway, env, { task }, start);
      this.attempt = { player: new Player(gateway, this.gatewayUrl, rollout, jar), steps: 0 };
      const prompt = start?.task?.prompt;
      return { observation: { prompt }, reward: null, done: false, metadata: { prompt, task, episode_id: rollout.id } };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (error.status === 404) throw new SessionError('VALIDATION_ERROR', error.message);
      // What is wrong with a task may quote its expectations.
      const why = error.status === 400 ? `'stagecue task check ${task}' says why` : error.message;
      throw new SessionError('FACTORY_ERROR', `the task '${task}' could not be started: ${why}`);
    }
  }

  async listTools(): Promise<OfferedTool[]> {
    const { attempt } = this;
    if (attempt && !attempt.episode) return attempt.player.listTools();
    return toolsBeforeReset(this.gateway, await this.currentEnv());
  }

  /** Only the step that ends the episode has a reward, since some trainers add up the rewards of all steps. */
  async callTool(name: unknown, args: unknown): Promise<ToolAnswer & Pick<StepResult, 'reward' | 'done'>> {
    const { attempt } = this;
    if (!attempt) throw new SessionError('SESSION_ERROR', 'this session has no episode; send a reset first');
    if (attempt.episode) {
      requireReward(attempt.episode);
      return { ...failed('execution_error', 'the episode has ended'), reward: null, done: true };
    }
    attempt.steps++;
    const answer = await this.answer(attempt, name, args ?? {});
    return { ...answer, reward: this.attempt?.episode?.reward ?? null, done: this.state().done };
  }

  state(): State {
    const { player, steps = 0, episode } = this.attempt ?? {};
    const task = player?.rollout.setup.rollout?.task ?? null;
    return { episode_id: player?.rollout.id ?? null, step_count: steps, task, done: episode !== undefined };
  }

  /** May be called at any time. */
  hangUp(): void {
    this.attempt?.player.hangUp();
  }

  /** A rollout without an `end_turn` is kept as one that expired is: with no grade. */
  async abandon(): Promise<void> {
    const { attempt, gateway } = this;
    this.hangUp();
    this.attempt = undefined;
    if (!attempt || attempt.episode) return;
    const { rollout } = attempt.player;
    await endRollout(gateway, rollout, { by: 'expiry', timeoutSeconds: ABANDONED_SETTLE_SECONDS }).catch((error) =>
      gateway.log.debug({ env: rollout.id }, `The rollout is left to expire: ${causeOf(error)}`),
    );
  }

  private async currentEnv(): Promise<Env> {
    const env = await readEnv(this.gateway.db, this.env.ref);
    if (!env) throw unknownEnv(this.env.id);
    return env;
  }

  private async answer(attempt: Attempt, name: unknown, args: unknown): Promise<ToolAnswer> {
    if (typeof name !== 'string') return failed('tool_not_found', "the tool's name must be a string");
    if (!isObject(args) || nestsDeeperThan(args, MAX_BODY_DEPTH))
      return failed('invalid_args', `arguments must be an object of at most ${MAX_BODY_DEPTH} levels`);
    if (name === END_TURN.name)
      return withArguments(endTurnArguments, args, ({ response }) => this.finish(attempt, response ?? undefined));
    // Rejects if the rollout has expired or was deleted, which would look to the agent like an unknown tool.
    await this.gateway.envs.use(attempt.player.rollout.id);
    const answer = await attempt.player.call(name, args);
    // An agent that meets an outage may never end its turn, and its trainer would count that as a reward of 0.
    if (mayBeOutage(answer) && (await isInvalid(this.gateway, attempt.player.rollout))) await this.finish(attempt);
    return answer;
  }

  private async finish(attempt: Attempt, answer?: string): Promise<ToolAnswer> {
    const { id, outcome, reward, problems } = await finishRollout(this.gateway, attempt.player.rollout.id, { answer });
    attempt.episode = { id, outcome, reward, problems };
    requireReward(attempt.episode);
    return answered({ outcome, reward, episode_id: id });
  }
}
