import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { AgentCard, Task, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import express from 'express';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';

export async function listen(handler, port = 0) {
  const server = createServer(handler).listen(port || (await unusedPort()), '127.0.0.1');
  await once(server, 'listening');
  const close = () => server.close().closeAllConnections();
  atExit(close);
  return { url: `http://127.0.0.1:${(server.address() as any).port}`, close };
}

/** An A2A 1.0 agent on the official SDK. `work` gives the text that the task completes with. */
export async function sdkAgent(work, protocolBinding = 'JSONRPC') {
  const app = express();
  const { url } = await listen(app);
  const agent = { url, received: [], cancelled: [] };
  const update = (taskId, contextId, state, text) =>
    AgentEvent.statusUpdate(
      TaskStatusUpdateEvent.fromJSON({
        taskId,
        contextId,
        status: { state, message: { messageId: 'reply', role: 'ROLE_AGENT', parts: [{ text }] } },
      }),
    );
  const card = AgentCard.fromJSON({
    name: 'sample',
    capabilities: {},
    supportedInterfaces: [{ url: `${url}/a2a`, protocolBinding, protocolVersion: '1.0' }],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), {
    async execute({ taskId, contextId, userMessage }, bus) {
      const text = userMessage.parts[0].content.value;
      agent.received.push(text);
      bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } })));
      bus.publish(update(taskId, contextId, 'TASK_STATE_COMPLETED', await work(text)));
      bus.finished();
    },
    async cancelTask(taskId, bus) {
      agent.cancelled.push(taskId);
      bus.publish(update(taskId, '', 'TASK_STATE_CANCELED', 'stopped'));
      bus.finished();
    },
  });
  const serve = protocolBinding === 'JSONRPC' ? jsonRpcHandler : restHandler;
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use('/a2a', serve({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  return agent;
}

/** An A2A 0.3 agent written from the wire format. `answer` gives `{result}` or `{error}` for a call. */
export async function legacyAgent(answer) {
  const calls = [];
  const { url } = await listen(async (request, response) => {
    response.setHeader('content-type', 'application/json');
    if (request.method === 'GET') {
      const about = { name: 'sample', description: '', version: '1', skills: [], capabilities: {} };
      const modes = { defaultInputModes: ['text'], defaultOutputModes: ['text'] };
      return response.end(JSON.stringify({ ...about, ...modes, protocolVersion: '0.3.0', url: `${url}/a2a` }));
    }
    const call: any = await json(request);
    calls.push(call);
    const answered = await answer(call, response);
    if (answered) response.end(JSON.stringify({ jsonrpc: '2.0', id: call.id, ...answered }));
  });
  return { url, calls };
}

export const legacyTask = (state, artifacts = []) => ({
  result: { kind: 'task', id: 't1', contextId: 'c1', status: { state }, artifacts },
});
