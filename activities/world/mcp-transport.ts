import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { JSONRPCRequest } from '@modelcontextprotocol/sdk/types.js';
import type { Upstream } from '../../triggers/schema/env.ts';
import type { AwaitRoom } from '../../triggers/world.ts';
import type { HttpClient } from './http.ts';

const LONGEST_CALL_MS = 3600_000;

/** By the `params` of a request whose answer must wait for room before it is parsed. */
export const roomByParams: WeakMap<object, AwaitRoom> = new WeakMap();

/** The SDK gives `fetch` only the text of a request, which ends with its id. */
const idOf = (body: string): number => Number(/"id":(\d+)}$/.exec(body.slice(-30))?.[1]);

/** The SDK lets a call whose stream breaks wait out its timeout. Reading each answer whole makes that call fail at once. */
export function createTransport(upstream: Upstream, http: HttpClient): StreamableHTTPClientTransport {
  const { url, controlToken, roleKey } = upstream;
  const roomById = new Map<unknown, AwaitRoom>();

  async function fetchWhole(to: string | URL, init: RequestInit = {}): Promise<Response> {
    if (init.method !== 'POST') return fetch(to, init);
    const [headers, body] = [Object.fromEntries(new Headers(init.headers)), init.body as string];
    const answer = await http.send(String(to), '', { method: 'POST', headers, body, timeoutMs: LONGEST_CALL_MS });
    await roomById.get(idOf(body))?.(answer.body.length);
    return new Response(answer.body.length > 0 ? answer.body : null, {
      status: answer.status,
      headers: answer.headers as Record<string, string>,
    });
  }

  const headers = {
    ...(controlToken && { authorization: `Bearer ${controlToken}` }),
    ...(roleKey && { 'agentenv-role-key': roleKey }),
  };
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers }, fetch: fetchWhole });
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    const { id, params } = message as JSONRPCRequest;
    const awaitRoom = params && roomByParams.get(params);
    if (!awaitRoom) return send(message, options);
    roomById.set(id, awaitRoom);
    return send(message, options).finally(() => roomById.delete(id));
  };
  return transport;
}
