import { type A2aReply, connectByCard } from './a2a.ts';
import { type Agent, type AgentCall, type AgentLink, type AgentResult, boundedOutput } from './agent.ts';
import { AgentError, quoting } from './errors.ts';

const MAX_FILES = 100;
/** What a 4xx is from an `http` agent. */
const TURNED_DOWN: A2aReply['state'][] = ['rejected', 'auth-required'];

/** A2A agents don't de-duplicate, so a task whose answer was lost is looked for, never sent again. */
export async function a2aLink(url: string, agent: Agent): Promise<AgentLink> {
  const remote = await connectByCard(url, agent.headers);

  function resultOf({ state, text, files: given = [] }: A2aReply): AgentResult {
    const files = given.slice(0, MAX_FILES);
    const output = boundedOutput(agent.maxOutputBytes);
    // An empty result would pass for an agent that did nothing.
    output.add(Buffer.from(text || files.map(({ name }) => `File: ${name}`).join('\n')));
    const failure = state === 'completed' ? undefined : quoting(`the agent's task ended as ${state}`, text);
    const read = output.read();
    const truncated = read.truncated || given.length > MAX_FILES;
    return { ...read, files, truncated, failure, ...(TURNED_DOWN.includes(state) && { refused: true }) };
  }

  async function follow(taskId: string, { signal, remember }: AgentCall): Promise<AgentResult> {
    await remember(taskId);
    try {
      return resultOf(await remote.follow(taskId, signal));
    } catch (error) {
      if (signal.aborted && signal.reason !== 'shutdown') await remote.cancel(taskId);
      throw error;
    }
  }

  async function recover(call: AgentCall, failure: AgentError): Promise<AgentResult> {
    // Without the call's signal: a task that was cancelled while it was being sent must be found to be stopped.
    const taskId = await remote.find(call.runId);
    if (taskId === undefined) throw failure;
    return follow(taskId, call);
  }

  return {
    async start(text, call) {
      const sent = await remote.send({ messageId: call.runId, text }, call.signal).catch((error: AgentError) => error);
      if (sent instanceof AgentError) return sent.delivery === 'unknown' ? recover(call, sent) : Promise.reject(sent);
      return 'reply' in sent ? resultOf(sent.reply) : follow(sent.taskId, call);
    },
    resume: (taskId, call) =>
      taskId === null
        ? recover(call, new AgentError('a worker stopped while it sent the task, and the agent lists none', 'unknown'))
        : follow(taskId, call),
  };
}
