// The revisions before 2026-07-28, whose clients open a session. Its id holds all that we know of the client.

import { hash, randomUUID } from 'node:crypto';
import { type JSONRPCMessage, SUPPORTED_PROTOCOL_VERSIONS, type Transport } from '@modelcontextprotocol/server';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import {
  INVALID_REQUEST,
  openEventStream,
  type RpcAnswer,
  type RpcCall,
  type RpcMessage,
  rpcError,
  sendAnswer,
  sendEvent,
} from '../../lib/json-rpc.ts';
import { cancelledTopic } from '../../store/envs/topics.ts';
import type { Listener } from '../../upstreams/world.ts';
import { passOnChanges } from './changes.ts';
import { answerAddress, awaitAnswer, canAnswer, isQuestionId, UNANSWERED } from './questions.ts';
import { createServer, type RunCall } from './server.ts';
import type { Visit } from './visit.ts';

const MAX_BATCH = 100;

const isRequest = ({ id, method }: RpcMessage): boolean => method !== undefined && id !== undefined;

const topicOfCall = ({ served, role, session }: Visit, id: unknown): string =>
  cancelledTopic(hash('sha1', JSON.stringify([served.env.ref, role, session, id])));

/** The server was given a token of ours. */
const withToken = ({ method, params }: RpcCall, progressToken: unknown): RpcCall => ({
  method,
  params: method === 'notifications/progress' ? { ...params, progressToken } : params,
});

async function askOnStream(visit: Visit, question: RpcCall, withdrawn: AbortSignal): Promise<RpcAnswer | undefined> {
  const { response } = visit.open;
  if (!canAnswer(visit, question) || response.closed) return undefined;
  // Only these revisions need the id.
  const params =
    question.params?.mode === 'url' ? { elicitationId: randomUUID(), ...question.params } : question.params;
  let requestId: string | undefined;
  const answer = await awaitAnswer<RpcAnswer>(visit, withdrawn, (id) => {
    if (sendEvent(response, { id, method: question.method, params })) requestId = id;
    return requestId !== undefined;
  });
  if (answer || requestId === undefined) return answer;
  sendEvent(response, { method: 'notifications/cancelled', params: { requestId } });
  return UNANSWERED;
}

/** The client, as far as this response reaches it. */
const listenerOf = (visit: Visit): Listener => ({
  notify: (notification) => void sendEvent(visit.open.response, notification),
  ask: (question, signal) => askOnStream(visit, question, signal),
});

export async function serveStream(visit: Visit): Promise<void> {
  const { response } = visit.open;
  await passOnChanges(visit, listenerOf(visit), () => response.end());
  openEventStream(response);
}

/** A notification, or the answer to a question. */
async function take(visit: Visit, { id, method, params, result, error }: RpcMessage): Promise<void> {
  const { bus, world } = visit.gateway;
  if (method === 'notifications/cancelled') bus.publish(topicOfCall(visit, params?.requestId));
  if (method === 'notifications/roots/list_changed' && visit.capabilities.roots)
    await Promise.all(world.links(asAgentsSeeIt(visit.served.env)).map(([, link]) => link.notify({ method })));
  if (!method && isQuestionId(id)) await world.mail.send(answerAddress(visit, id), error ? { error } : { result });
}

/** Gives the answers of those that were not cancelled. */
async function answerAll(visit: Visit, requests: RpcMessage[]): Promise<RpcMessage[]> {
  const { gateway, open } = visit;
  const settlers = new Map<unknown, (answer?: RpcMessage) => void>();
  const answers = requests.map(({ id }) => new Promise<RpcMessage | undefined>((settle) => settlers.set(id, settle)));

  const run: RunCall = async ({ params }, { mcpReq: { id } }, work) => {
    const cancelling = new AbortController();
    const unsubscribe = gateway.bus.subscribe(topicOfCall(visit, id), () => {
      cancelling.abort();
      settlers.get(id)?.();
    });
    const { notify, ask } = visit.takesEvents ? listenerOf(visit) : ({} as Listener);
    const requester = {
      capabilities: visit.capabilities,
      meta: params?._meta,
      notify: notify && ((notification: RpcCall) => notify(withToken(notification, params?._meta?.progressToken))),
      ask,
    };
    const drop = (): void => void open.response.destroy();
    const answer = await work({ requester, cancelled: cancelling.signal, drop }).finally(unsubscribe);
    // The SDK would change the code for a resource that is not found.
    if (answer.error) settlers.get(id)?.({ id, ...answer });
    return answer;
  };
  const methods = requests.map(({ method }) => method as string);
  const server = await createServer(visit, methods, run);
  // The SDK's HTTP transport must choose JSON or a stream before it knows whether anything will precede the answer.
  const transport: Transport = {
    start: async () => {},
    close: async () => {},
    send: async (message: RpcMessage) => settlers.get(message.id)?.(message),
  };
  await server.connect(transport);
  for (const request of requests) transport.onmessage?.(request as JSONRPCMessage);
  return (await Promise.all(answers)).filter((answer) => answer !== undefined);
}

function faultOf({ open }: Visit, messages: RpcMessage[]): string | undefined {
  const version = open.request.headers['mcp-protocol-version'] as string | undefined;
  const opens = messages.some(({ method }) => method === 'initialize');
  const ids = messages.filter(isRequest).map(({ id }) => id);
  if (messages.length > MAX_BATCH) return `a batch holds at most ${MAX_BATCH} messages`;
  if (new Set(ids).size < ids.length) return 'two requests in the batch have one id';
  if (opens && messages.length > 1) return 'initialize must be sent alone';
  if (opens || version === undefined || SUPPORTED_PROTOCOL_VERSIONS.includes(version)) return undefined;
  return `MCP-Protocol-Version must be one of ${SUPPORTED_PROTOCOL_VERSIONS.join(', ')}`;
}

/** `body` is one valid message, or a batch of them. */
export async function serveInSession(visit: Visit, body: RpcMessage | RpcMessage[]): Promise<void> {
  const { request, response } = visit.open;
  const messages = [body].flat();
  const fault = faultOf(visit, messages);
  if (fault) return sendAnswer(response, { id: null, ...rpcError(INVALID_REQUEST, fault) }, 400);
  for (const message of messages) if (!isRequest(message)) await take(visit, message);
  const requests = messages.filter(isRequest);
  if (requests.length === 0) return void response.writeHead(202).end();

  const answers = await answerAll(visit, requests);
  const takesOnlyEvents = visit.takesEvents && !/json|\*\/\*/i.test(request.headers.accept ?? '');
  if (takesOnlyEvents || (visit.takesEvents && answers.length === 0)) openEventStream(response);
  sendAnswer(response, Array.isArray(body) ? answers : (answers[0] ?? []));
}
