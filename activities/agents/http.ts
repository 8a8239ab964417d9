import { exchange } from '../../lib/http.ts';
import { type Agent, type AgentLink, boundedOutput } from './agent.ts';
import { statusError, toAgentError } from './errors.ts';

export const httpLink = (url: string, agent: Agent): AgentLink => ({
  async start(task, { runId, automationId, signal }) {
    const request = {
      method: 'POST',
      headers: { ...agent.headers, 'content-type': 'application/json', 'idempotency-key': runId },
      body: JSON.stringify({ runId, automationId, task }),
      // On a reused connection, a reset would leave it open whether the agent got the task.
      agent: false,
      signal,
    };
    const output = boundedOutput(agent.maxOutputBytes);
    const { status, headers } = await exchange(new URL(url), request, async (response) => {
      for await (const chunk of response) output.add(chunk);
    }).catch((error) => Promise.reject(toAgentError(error)));
    if (status < 300) return output.read();
    const error = statusError(status, 'retry-after' in headers);
    if (error.delivery === 'not-sent') throw error;
    return { ...output.read(), failure: error.message, ...(error.delivery === 'refused' && { refused: true }) };
  },
});
