// Revision 2026-07-28, whose requests each say who sends them. The SDK checks them and writes the answers.
import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import {
  createMcpHandler,
  InMemoryServerEventBus,
  LOG_LEVEL_META_KEY,
  type LoggingLevel,
  type ServerContext,
  type ServerEvent,
} from '@modelcontextprotocol/server';
import { isObject } from '../../lib/issues.ts';
import {
  INVALID_PARAMS,
  MAX_UNREAD_BYTES,
  MAY_ASK,
  type RpcCall,
  type RpcMessage,
  rpcError,
  sendAnswer,
} from '../../lib/json-rpc.ts';
import { passOnChanges } from './changes.ts';
import { serveOffer } from './offers.ts';
import { beginCall, continueCall } from './rounds.ts';
import { createServer, type RunCall } from './server.ts';
import type { Visit } from './visit.ts';

const MAX_URIS = 100;

const EVENTS = new Map([
  ['notifications/tools/list_changed', 'tools_list_changed'],
  ['notifications/prompts/list_changed', 'prompts_list_changed'],
  ['notifications/resources/list_changed', 'resources_list_changed'],
  ['notifications/resources/updated', 'resource_updated'],
]);

const isReading = ({ open, takesEvents }: Visit): boolean =>
  takesEvents && open.response.writableLength <= MAX_UNREAD_BYTES;

/** The SDK leaves out the log lines that the request did not ask for. */
async function notifyIn({ mcpReq }: ServerContext, { method, params = {} }: RpcCall): Promise<void> {
  if (method === 'notifications/message')
    await mcpReq.log(params.level as LoggingLevel, params.data, params.logger as string | undefined);
  const progressToken = mcpReq._meta?.progressToken;
  if (method === 'notifications/progress' && progressToken !== undefined)
    await mcpReq.notify({ method, params: { ...params, progressToken } });
}

const runCall =
  (visit: Visit): RunCall =>
  ({ method, params }, context, work) => {
    const { signal, envelope, inputResponses = {}, requestState } = context.mcpReq;
    const notify = (notification: RpcCall): void => {
      if (isReading(visit)) notifyIn(context, notification).catch(() => {});
    };
    if (requestState() !== undefined) return continueCall(visit, { signal, notify }, requestState(), inputResponses);
    const logLevel = (envelope as Record<string, string> | undefined)?.[LOG_LEVEL_META_KEY];
    const capabilities = MAY_ASK.includes(method) ? visit.capabilities : {};
    const requester = { capabilities: visit.capabilities, meta: params?._meta, logLevel };
    return beginCall({ ...visit, capabilities }, { signal, notify }, requester, work);
  };

function urisIn(body: unknown): unknown[] {
  const filter = isObject(body) && isObject(body.params) && body.params.notifications;
  return isObject(filter) && Array.isArray(filter.resourceSubscriptions) ? filter.resourceSubscriptions : [];
}

async function relay(answer: Response, response: ServerResponse): Promise<void> {
  if (response.destroyed) return answer.body?.cancel();
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  if (!answer.body || answer.headers.get('content-type') !== 'text/event-stream') {
    response.end(await answer.text());
    return;
  }
  // Without waiting for the client, so that one that does not read shows in the response's backlog.
  const write = async (chunks: AsyncIterable<Uint8Array>): Promise<void> => {
    for await (const chunk of chunks) response.write(chunk);
  };
  await pipeline(answer.body, write).catch(() => {});
  response.end();
}

/** `body` may also be no valid message of any revision, which gets the SDK's error. */
export async function serveStateless(visit: Visit, body: unknown): Promise<void> {
  const { request, response } = visit.open;
  const { id, method = '' } = (isObject(body) ? body : {}) as RpcMessage;
  const uris = method === 'subscriptions/listen' ? urisIn(body) : undefined;
  if (uris && uris.length > MAX_URIS)
    return sendAnswer(response, {
      id,
      ...rpcError(INVALID_PARAMS, `one stream follows at most ${MAX_URIS} resources`),
    });

  const bus = new InMemoryServerEventBus();
  function notify({ method: told, params }: RpcCall): void {
    if (EVENTS.has(told) && isReading({ ...visit, takesEvents: true }))
      bus.publish({ kind: EVENTS.get(told), uri: params?.uri, params } as ServerEvent);
  }
  // It is called once the request is known to be sound.
  async function factory(): ReturnType<typeof createServer> {
    if (uris) await passOnChanges(visit, { notify }, () => void handler.close());
    for (const uri of uris ?? [])
      if (typeof uri === 'string') await serveOffer(visit, { method: 'resources/subscribe', params: { uri } });
    return createServer(visit, [method], runCall(visit));
  }
  const handler = createMcpHandler(factory, { legacy: 'reject', bus });
  const leaving = new AbortController();
  response.once('close', () => response.writableEnded || leaving.abort());
  if (response.closed) return;
  const told = Object.entries(request.headers).filter(([name]) => /^(mcp-|content-type$)/.test(name));
  const init = { method: 'POST', headers: told as [string, string][], signal: leaving.signal };
  await relay(await handler.fetch(new Request('http://gateway/mcp', init), { parsedBody: body }), response);
}
