import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { type Agent, type AgentLink, boundedOutput } from './agent.ts';
import { statusError, toAgentError } from './errors.ts';

/** Not `fetch`, which gives up on an answer after five minutes. */
export const httpLink = (url: string, agent: Agent): AgentLink => ({
  async start(task, { runId, automationId, signal }) {
    const request = (new URL(url).protocol === 'https:' ? https : http).request(url, {
      method: 'POST',
      headers: { ...agent.headers, 'content-type': 'application/json', 'idempotency-key': runId },
      // On a reused connection, a reset would leave it open whether the agent got the task.
      agent: false,
      signal,
    });
    const output = boundedOutput(agent.maxOutputBytes);
    let response: IncomingMessage;
    try {
      // Later errors also end the response, and are handled there.
      request.on('error', () => {}).end(JSON.stringify({ runId, automationId, task }));
      [response] = await once(request, 'response');
      for await (const chunk of response) output.add(chunk);
    } catch (error) {
      throw toAgentError(error);
    }
    const { statusCode = 0, headers } = response;
    if (statusCode < 300) return output.read();
    const error = statusError(statusCode, 'retry-after' in headers);
    if (error.delivery === 'not-sent') throw error;
    return { ...output.read(), failure: error.message };
  },
});
