import { randomInt } from 'node:crypto';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { JSONRPCRequest } from '@modelcontextprotocol/sdk/types.js';
import type { Upstream } from '../api/env-document.ts';
import type { HttpClient } from '../lib/http.ts';
import { SMALL_BYTES } from '../lib/memory.ts';
import type { AwaitMemory } from './world.ts';

const LONGEST_CALL_MS = 3600_000;

/** By the `params` of a request whose answer, if it is large, must wait for memory before it is parsed. */
export const awaitMemoryByParams: WeakMap<object, AwaitMemory> = new WeakMap();

export const headersFor = ({ controlToken, roleKey }: Upstream): Record<string, string> => ({
  ...(controlToken && { authorization: `Bearer ${controlToken}` }),
  ...(roleKey && { 'agentenv-role-key': roleKey }),
});

/** Every client counts its requests from 0, and a session's ids must not repeat. One that joins counts from elsewhere. */
function shiftIds(transport: StreamableHTTPClientTransport): void {
  const shift = randomInt(1, 2 ** 24) * 2 ** 28;
  const [send, start] = [transport.send.bind(transport), transport.start.bind(transport)];
  transport.send = (message, options) => {
    const { id, method, params } = message as JSONRPCRequest;
    if (method === 'notifications/cancelled')
      return send({ jsonrpc: '2.0', method, params: { ...params, requestId: Number(params?.requestId) + shift } });
    return send(
      method && id !== undefined ? { ...(message as JSONRPCRequest), id: Number(id) + shift } : message,
      options,
    );
  };
  transport.start = () => {
    const receive = transport.onmessage;
    transport.onmessage = (message) =>
      receive?.('method' in message ? message : { ...message, id: Number(message.id) - shift });
    return start();
  };
}

/** The SDK lets a call whose stream breaks wait out its timeout. Reading each answer whole makes that call fail at once. */
export function createTransport(
  upstream: Upstream,
  http: HttpClient,
  sessionId?: string,
): StreamableHTTPClientTransport {
  const awaitMemoryById = new Map<unknown, AwaitMemory>();

  async function fetchWhole(to: string | URL, init: RequestInit = {}): Promise<Response> {
    if (init.method !== 'POST') return fetch(to, init);
    const [headers, body] = [Object.fromEntries(new Headers(init.headers)), init.body as string];
    const answer = await http.send(String(to), '', { method: 'POST', headers, body, timeoutMs: LONGEST_CALL_MS });
    // The SDK gives `fetch` only the text of a request.
    if (answer.body.length > SMALL_BYTES) await awaitMemoryById.get(JSON.parse(body).id)?.(answer.body.length);
    return new Response(answer.body.length > 0 ? answer.body : null, {
      status: answer.status,
      headers: answer.headers as Record<string, string>,
    });
  }

  const options = { requestInit: { headers: headersFor(upstream) }, fetch: fetchWhole, sessionId };
  const transport = new StreamableHTTPClientTransport(new URL(upstream.url), options);
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    const { id, params } = message as JSONRPCRequest;
    const awaitMemory = params && awaitMemoryByParams.get(params);
    if (!awaitMemory) return send(message, options);
    awaitMemoryById.set(id, awaitMemory);
    return send(message, options).finally(() => awaitMemoryById.delete(id));
  };
  if (sessionId !== undefined) shiftIds(transport);
  return transport;
}
