import { type Invitation, playOf } from '../../../api/env.ts';
import { CallTimeout, NotSent } from '../../../lib/delivery.ts';
import type { StepProgress } from '../../../store/envs/intents.ts';
import { executorOf } from '../../../triggers/config.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../../triggers/schema/trigger.ts';
import { type A2aAgent, type A2aReply, connectToEndpoint } from '../../agents/a2a.ts';
import { AgentError } from '../../agents/errors.ts';
import { type CallResult, MissingUpstream, type Prepared, type StepContext } from './kind.ts';

const LOGGED_CHARACTERS = 120;
const RETRY_NOTE =
  '\n\n(Second attempt: a check after your last one found that this has not been done. Please do it now.)';

const answerOf = ({ state, text }: A2aReply): CallResult =>
  state === 'completed' ? { result: 'ok' } : { result: 'refused', reason: `the executor's task ended ${state}`, text };

/** In words too, since a model may be shown nothing but a message's text. */
function directions({ url, mcp_url, sites, headers }: Invitation): string {
  const listed = (members: object): string[] => Object.entries(members).map(([name, value]) => `- ${name}: ${value}`);
  const websites = Object.keys(sites).length > 0 ? ['Its websites:', ...listed(sites)] : [];
  const sendHeaders = ['Send these headers with every request there:', ...listed(headers)];
  return [`Act in the environment at ${url}`, `Its tools, over MCP: ${mcp_url}`, ...websites, ...sendHeaders].join(
    '\n',
  );
}

export function prepareNl({ instruction, executor: name }: ActionOf<'nl'>, context: StepContext): Prepared {
  const { env, trigger, step } = context;
  const executor = executorOf(env.live.config, name);
  if (!executor) throw new MissingUpstream('its executor is no longer registered');
  const seconds = executor.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS;
  const endpoint = `${executor.a2a_url.replace(/\/+$/, '')}/a2a`;
  const invitation = context.invite(env, executor.role);
  const progress: StepProgress = {
    isDue: true,
    executorRole: executor.role,
    causedBy: { trigger_id: trigger.id, action_index: step.index, fire: step.fire },
  };

  async function follow(agent: A2aAgent, taskId: string, timeout: AbortSignal): Promise<CallResult> {
    try {
      return answerOf(await agent.follow(taskId, AbortSignal.any([timeout, context.signal])));
    } catch (error) {
      if (error instanceof AgentError) throw error;
      // A worker that took the step over is following the same task.
      if (timeout.aborted || (await context.isAbandoned())) await agent.cancel(taskId);
      if (!timeout.aborted) throw error;
      return { result: 'unavailable', reason: `the executor's task timed out after ${seconds} s` };
    }
  }

  async function send(resent = false): Promise<CallResult> {
    const agent = await connectToEndpoint(endpoint);
    const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000));
    await context.saveProgress({ ...progress, resent });
    await context.confirmLease();
    const message = {
      messageId: `${context.key}${resent ? '.again' : ''}`,
      contextId: `trigger-${trigger.id}.${env.ref}.${playOf(env)}`,
      text: resent ? instruction + RETRY_NOTE : instruction,
      directions: directions(invitation),
      metadata: { 'agentenv.io/env': invitation },
    };
    const sent = await agent.send(message, timeout).catch((error: AgentError) => {
      if (timeout.aborted) throw new CallTimeout(`the executor timed out after ${seconds} s`);
      if (error.delivery === 'refused') return { refusal: error.message };
      throw error.delivery === 'not-sent' ? new NotSent(error.message) : error;
    });
    if ('refusal' in sent) return { result: 'refused', reason: sent.refusal };
    if ('reply' in sent) return answerOf(sent.reply);
    await context.saveProgress({ ...progress, resent, taskId: sent.taskId });
    return follow(agent, sent.taskId, timeout);
  }

  return {
    detail: { nl: [...instruction].slice(0, LOGGED_CHARACTERS).join(''), executor: name },
    about: { executor: name },
    send,
    resendsAfterFailedVerify: true,
    isIdempotent: async () => false,
    resume: ({ taskId }) =>
      taskId === undefined
        ? undefined
        : connectToEndpoint(endpoint).then((agent) =>
            follow(agent, taskId, AbortSignal.timeout(Math.ceil(seconds * 1000))),
          ),
  };
}
