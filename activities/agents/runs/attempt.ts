import { AGENT_DEFAULTS, type Agents } from '../../../api/automations/agents.ts';
import type { RunError } from '../../../api/automations/views.ts';
import { Refusal } from '../../../lib/issues.ts';
import {
  type HeldRun,
  type Hold,
  markSent,
  type Outcome,
  type RunRollout,
  readJoinedCalls,
  saveAgentTask,
} from '../../../store/automations/attempts.ts';
import { saveFiles } from '../../../store/automations/files.ts';
import type { Database } from '../../../store/database.ts';
import type { Agent, AgentCall, AgentResult, StopReason } from '../agent.ts';
import { AgentError, toAgentError } from '../errors.ts';
import { linkTo } from '../index.ts';
import type { Backstage } from '../sandbox/backstage.ts';
import { type AgentEnd, withGrade } from './grades.ts';
import { type Rollout, type RunEnvs, rolloutRequestOf, withReport } from './rollouts.ts';
import { buildTask, taskTooLong } from './task.ts';

export interface AttemptTools {
  db: Database;
  agents(): Agents;
  envs: RunEnvs;
  /** Asked at the start of each sandboxed agent. */
  backstage(): Promise<Backstage>;
  /** Repeats a statement through an outage of Postgres. */
  persist<T>(statement: () => Promise<T>): Promise<T>;
  /** Aborts with a `StopReason`. */
  stop: AbortController;
  shutdown: AbortSignal;
}

/** The run is left to a later attempt. `why` goes into workflow history, so it is never the agent's or caller's text. */
export interface Postponed {
  why: string;
  unsent: boolean;
  /** For the run to show in place of `why`. */
  cause?: string;
}

const failed = (code: RunError['code'], message: string): Outcome => ({ status: 'failed', error: { code, message } });
const unknown = (cause: string): Outcome =>
  failed('outcome-unknown', `${cause}; the agent may have run, so it was not called again`);

/** One worker's try at a run that it holds. */
export class Attempt {
  /** Whether the agent may have the task, from this attempt or an earlier one. */
  private sent: boolean;
  private resumable = false;
  private agentEnd: AgentEnd = 'cut-off';
  private rollout: RunRollout | null;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly tools: AttemptTools,
    private readonly hold: Hold,
    private readonly run: HeldRun,
  ) {
    this.sent = run.secondsSinceSent !== null;
    this.rollout = run.rollout;
  }

  async perform(): Promise<Outcome | Postponed> {
    const { agents, envs, stop, shutdown } = this.tools;
    if (this.run.cancelRequested) stop.abort('cancelled' satisfies StopReason);
    const configured = Object.hasOwn(agents(), this.run.agent) ? agents()[this.run.agent] : undefined;
    const end = configured ? await this.reach({ ...AGENT_DEFAULTS, ...configured }) : this.withoutAgent();
    if ('why' in end || this.rollout === null) return end;
    if (this.rollout.task) return this.grade(end, this.rollout);
    return end.status === 'cancelled' || !this.sent ? end : withReport(end, envs, this.rollout, shutdown);
  }

  private grade(end: Outcome, rollout: RunRollout): Promise<Outcome | Postponed> {
    const { envs, shutdown } = this.tools;
    return withGrade(end, this.agentEnd, envs.admin, rollout, shutdown).catch((error) => {
      if (shutdown.aborted) return { why: 'the worker shut down', unsent: !this.sent };
      if (this.agentEnd !== 'ended') return end;
      return { ...end, ...failed('rollout-failed', `could not finish the rollout: ${error.message}`) };
    });
  }

  private reach(agent: Agent): Promise<Outcome | Postponed> {
    return (this.sent ? this.resume(agent) : this.start(agent))
      .catch((error) => this.explain(error, agent))
      .finally(() => clearTimeout(this.timer));
  }

  /** A gateway may have loaded a new config before this worker. */
  private withoutAgent(): Outcome | Postponed {
    const { agent, secondsSinceSent, cancelRequested } = this.run;
    const message = `the worker's config names no agent '${agent}'`;
    const why = "the worker's config does not name the agent";
    if (secondsSinceSent === null) return this.retryOr(failed('unknown-agent', message), AGENT_DEFAULTS, why);
    const mayReturn = secondsSinceSent < AGENT_DEFAULTS.timeoutSeconds + AGENT_DEFAULTS.retrySeconds;
    return mayReturn && !cancelRequested ? { why, unsent: false } : unknown(message);
  }

  private async start(agent: Agent): Promise<Outcome | Postponed> {
    const { db, envs, persist, stop } = this.tools;
    const { id, env } = this.run;
    const link = await linkTo(agent, this.tools.backstage);
    await link.check?.();
    let rollout: Rollout | undefined;
    if (env !== null) {
      if (!(await persist(() => envs.exists(env)))) return failed('rollout-failed', `there is no env '${env}'`);
      try {
        rollout = await envs.createRollout(env, id, rolloutRequestOf(this.run, agent));
      } catch (error) {
        const outcome = failed('rollout-failed', `could not create a rollout: ${(error as Error).message}`);
        const isTaskWrong = this.run.task !== null && error instanceof Refusal && [400, 404].includes(error.status);
        return isTaskWrong ? outcome : this.retryOr(outcome, agent, 'could not create a rollout');
      }
    }
    this.rollout = rollout ? { id: rollout.id, shared: rollout.shared ?? [], task: this.run.task } : null;
    const joined = this.run.calls > 1 ? await persist(() => readJoinedCalls(db, id)) : [];
    const task = buildTask({ ...this.run, joined, rollout }, agent.maxTaskChars);
    if (task === undefined) return failed('task-too-long', taskTooLong(agent.maxTaskChars));
    stop.signal.throwIfAborted();
    if (!(await persist(() => markSent(db, this.hold, this.rollout)))) {
      return { why: 'the run was cancelled or passed to another worker', unsent: true };
    }
    if (rollout && this.run.attempts > 1) {
      // Its clock has run since an earlier attempt. Only past `markSent` can no other attempt's agent be at work in it.
      try {
        await envs.reset(rollout.id);
      } catch (error) {
        const outcome = failed('rollout-failed', `could not reset the rollout: ${(error as Error).message}`);
        return this.retryOr(outcome, agent, 'could not reset the rollout');
      }
      stop.signal.throwIfAborted();
    }
    this.sent = true;
    this.resumable = link.resume !== undefined;
    return this.outcomeOf(await link.start(task, this.call(agent.timeoutSeconds)));
  }

  private async resume(agent: Agent): Promise<Outcome | Postponed> {
    const secondsLeft = agent.timeoutSeconds - (this.run.secondsSinceSent ?? 0);
    const link = await linkTo(agent, this.tools.backstage).catch(toAgentError);
    if (link instanceof Error) {
      const mayReturn = secondsLeft > 0 && !this.run.cancelRequested;
      return mayReturn ? { why: "could not read the agent's card", unsent: false } : unknown(link.message);
    }
    if (!link.resume) return unknown('a worker stopped during the run');
    this.resumable = true;
    // Even past its time the task gets a look, since it may have ended while no worker followed it.
    return this.outcomeOf(await link.resume(this.run.agentTaskId, this.call(Math.max(secondsLeft, 5))));
  }

  private call(seconds: number): AgentCall {
    const { db, persist, stop } = this.tools;
    this.timer = setTimeout(() => stop.abort('timeout' satisfies StopReason), seconds * 1000);
    return {
      runId: this.run.id,
      automationId: this.run.automationId,
      signal: stop.signal,
      remember: (taskId) => persist(() => saveAgentTask(db, this.hold, taskId)),
    };
  }

  private explain(error: unknown, agent: Agent): Outcome | Postponed {
    const reason: StopReason | undefined = this.tools.stop.signal.reason;
    if (reason === 'cancelled') return { status: 'cancelled' };
    if (reason === 'timeout') {
      this.agentEnd = 'ended';
      return failed('agent-timeout', `the agent took over ${agent.timeoutSeconds} seconds`);
    }
    if (reason === 'shutdown') {
      const why = 'the worker shut down';
      return this.sent && !this.resumable ? unknown(`${why} during the run`) : { why, unsent: !this.sent };
    }
    const { delivery, withWords: message } = toAgentError(error);
    if (delivery === 'refused') {
      this.agentEnd = 'refused';
      return failed('agent-failed', message);
    }
    // Only the agent's own link, and only of this attempt's call, can tell that the task did not arrive.
    const isOfOwnCall = error instanceof AgentError && this.run.secondsSinceSent === null;
    if (this.sent && !(isOfOwnCall && delivery === 'not-sent')) {
      // An agent that is a server crashes by dropping the connection.
      if (isOfOwnCall) this.agentEnd = 'ended';
      return unknown(message);
    }
    this.sent = false;
    return this.retryOr(failed('agent-unreachable', message), agent, 'the agent is unreachable or busy');
  }

  private retryOr(outcome: Outcome, agent: Pick<Agent, 'retrySeconds'>, why: string): Outcome | Postponed {
    return this.run.secondsSinceStart < agent.retrySeconds
      ? { why, unsent: true, cause: outcome.error?.message }
      : outcome;
  }

  private async outcomeOf({ text, files = [], truncated, failure, refused }: AgentResult): Promise<Outcome> {
    // The agent has answered, so its time must not run out while its files are stored.
    clearTimeout(this.timer);
    if (files.length > 0) await this.tools.persist(() => saveFiles(this.tools.db, this.run.id, files));
    this.agentEnd = refused ? 'refused' : 'ended';
    return { ...(failure ? failed('agent-failed', failure) : { status: 'succeeded' }), result: text, truncated };
  }
}
