// One HTTP exchange with an MCP server. Each gets an SDK transport of its own, so that what comes back is known to be its.
import type { IncomingMessage } from 'node:http';
import { type JSONRPCMessage, SdkHttpError, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import type { Upstream } from '../api/env-document.ts';
import { causeOf } from '../lib/cause.ts';
import { ANSWER_TOO_LARGE, type HttpClient, MAX_ANSWER_BYTES, readBounded } from '../lib/http.ts';
import { parseMessage, type RpcAnswer, type RpcError, type RpcMessage, rpcError } from '../lib/json-rpc.ts';
import { SMALL_BYTES } from '../lib/memory.ts';
import { hideSecrets } from '../triggers/redaction.ts';
import type { AwaitMemory } from './world.ts';

export interface Endpoint {
  http: HttpClient;
  upstream: Upstream;
  sessionId?: string;
  protocolVersion?: string;
}

export interface Exchange {
  signal: AbortSignal;
  /** It may change data. */
  isWrite?: boolean;
  forWorld?: boolean;
  headers?: Record<string, string>;
  awaitMemory?: AwaitMemory;
  /** Gets all that the server sends but the answer. */
  onMessage?(message: RpcMessage): void;
}

/** The server answered with a status of 300 or more. */
export class HttpRefusal extends Error {
  readonly status: number;
  /** Its body, if that is a JSON-RPC message. */
  readonly answer: RpcMessage | undefined;

  constructor(status: number, text: string) {
    super(`the MCP server answered ${status}${text && `: ${text.slice(0, 1000)}`}`);
    this.status = status;
    this.answer = parseMessage(text);
  }
}

/** On a live session, these say that the call itself is bad. Its arguments may be repeated in headers. */
const BAD_CALL = [400, 413, 422, 431];

export const isBadCall = (error: unknown): boolean => error instanceof HttpRefusal && BAD_CALL.includes(error.status);

/** A server should end a request's stream with its answer. */
const LINGER_MS = 1000;
/** A value this short would be found in any text, and is no secret by itself. */
const SHORTEST_SECRET = 6;
const NEWLINE = 10;
const NO_ANSWER = 'the answer was cut off, or was not an MCP answer';

/** For a stream that its server lets us resume. */
const RESUMING = {
  initialReconnectionDelay: 100,
  maxReconnectionDelay: 1000,
  reconnectionDelayGrowFactor: 4,
  maxRetries: 2,
};

export function headersFor({ controlToken, roleKey, headers = {} }: Upstream): Record<string, string> {
  return {
    ...(controlToken && { authorization: `Bearer ${controlToken}` }),
    ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
    ...(roleKey && { 'agentenv-role-key': roleKey }),
  };
}

/** A server's errors may repeat the address and the headers that it was called with. */
export function withoutSecrets(upstream: Upstream, text: string): string {
  const query = URL.parse(upstream.url)?.search.slice(1) ?? '';
  const pairs = query.split('&').filter((pair) => pair.includes('='));
  const values = [
    query,
    ...pairs.map((pair) => pair.slice(pair.indexOf('=') + 1)),
    ...new URLSearchParams(query).values(),
    ...Object.values(headersFor(upstream)).flatMap((value) => [value, value.replace(/^\S+ /, '')]),
  ];
  return hideSecrets(text, [...pairs, ...values.filter(({ length }) => length >= SHORTEST_SECRET)]);
}

/** Its `data` is left out if that holds a secret. */
export function errorWithoutSecrets(upstream: Upstream, { code, message, data }: RpcError): RpcAnswer {
  const text = JSON.stringify(data) ?? '';
  return rpcError(code, withoutSecrets(upstream, message), withoutSecrets(upstream, text) === text ? data : undefined);
}

/** Passes a stream on by whole lines, so that a large message waits for memory before it is parsed. */
async function* linesOf(response: IncomingMessage, awaitMemory?: AwaitMemory): AsyncGenerator<Buffer> {
  const held: Buffer[] = [];
  let [heldBytes, messageBytes] = [0, 0];
  for await (const chunk of response as AsyncIterable<Buffer>) {
    held.push(chunk);
    heldBytes += chunk.length;
    messageBytes += chunk.length;
    if (messageBytes > MAX_ANSWER_BYTES) throw new Error(ANSWER_TOO_LARGE);
    if (!chunk.includes(NEWLINE)) continue;
    if (chunk.includes('\n\n') || chunk.includes('\n\r\n')) messageBytes = 0;
    if (heldBytes > SMALL_BYTES) await awaitMemory?.(heldBytes);
    heldBytes = 0;
    yield Buffer.concat(held.splice(0));
  }
}

const isEventStream = (response?: IncomingMessage): boolean =>
  response?.statusCode === 200 && /^text\/event-stream/i.test(response.headers['content-type'] ?? '');

async function webResponseOf(response: IncomingMessage, awaitMemory?: AwaitMemory): Promise<Response> {
  const head = { status: response.statusCode, headers: response.headers as Record<string, string> };
  if (isEventStream(response)) return new Response(ReadableStream.from(linesOf(response, awaitMemory)), head);
  const body = await readBounded(response).catch((error) => {
    response.destroy();
    throw error;
  });
  if (body.length > SMALL_BYTES) await awaitMemory?.(body.length);
  // As a web stream, the body would cost more than all the rest of the exchange.
  const text = new TextDecoder().decode(body);
  return Object.assign(new Response(null, head), { text: async () => text, json: async () => JSON.parse(text) });
}

function createTransport(
  { http, upstream, sessionId, protocolVersion }: Endpoint,
  { isWrite, forWorld, headers, awaitMemory }: Exchange,
  onResponse: (response: IncomingMessage) => void,
  isListening = false,
): StreamableHTTPClientTransport {
  const ours = {
    ...headers,
    ...headersFor(upstream),
    ...(upstream.roleKey && forWorld && { 'agentenv-actor': 'world' }),
    ...(upstream.roleKey && !isWrite && { 'agentenv-read-only': '1' }),
  };
  // Not Node's `fetch`, which gives up on an answer after five minutes.
  async function fetch(url: string | URL, init: RequestInit = {}): Promise<Response> {
    // After some messages the SDK opens the session's one stream by itself, which would keep `listen` from it.
    if (!isListening && init.method === 'GET' && !(init.headers as Headers).has('last-event-id'))
      return new Response(null, { status: 405 });
    const response = await http.open(new URL(url), {
      method: init.method as string,
      headers: { ...ours, ...Object.fromEntries(init.headers as Headers) },
      body: init.body as string | undefined,
      signal: init.signal ?? undefined,
    });
    onResponse(response);
    return webResponseOf(response, awaitMemory);
  }
  const reconnectionOptions = isListening ? { ...RESUMING, maxRetries: 0 } : RESUMING;
  const options = { fetch, sessionId, protocolVersion, reconnectionOptions };
  const transport = new StreamableHTTPClientTransport(new URL(upstream.url), options);
  void transport.start();
  return transport;
}

/** Sends one message. For a request it resolves with the answer, and rejects as soon as none can come. */
export function post(
  endpoint: Endpoint,
  message: RpcMessage,
  exchange: Exchange,
): Promise<{ answer: RpcAnswer; sessionId?: string }> {
  const { signal, onMessage } = exchange;
  const isRequest = message.method !== undefined && message.id !== undefined;
  let response: IncomingMessage | undefined;
  const transport = createTransport(endpoint, exchange, (latest) => {
    response = latest;
  });
  let abort: () => void;
  return new Promise<{ answer: RpcAnswer; sessionId?: string }>((resolve, reject) => {
    signal.throwIfAborted();
    abort = () => {
      reject(signal.reason);
      void transport.close();
    };
    signal.addEventListener('abort', abort);
    let fault: string | undefined;
    let isAnswered = false;
    transport.onerror = ({ message, cause }) => {
      fault ??= cause ? causeOf(cause) : message;
    };
    transport.onmessage = (received) => {
      const { id, method, result, error } = received as RpcMessage;
      if (method) return onMessage?.(received as RpcMessage);
      if (id !== message.id) return;
      isAnswered = true;
      resolve({ answer: (error ? { error } : { result }) as RpcAnswer, sessionId: transport.sessionId });
      if (!response?.complete) setTimeout(() => void transport.close(), LINGER_MS).unref();
    };
    // With no `cause`: a connection that is refused on resuming must not pass for a call that was never sent.
    const onRequestStreamEnd = (): void => {
      if (!isAnswered) reject(new Error(fault === ANSWER_TOO_LARGE ? fault : NO_ANSWER));
    };
    transport.send({ jsonrpc: '2.0', ...message } as JSONRPCMessage, { onRequestStreamEnd }).then(
      () => {
        if (!isRequest) resolve({ answer: { result: {} } });
        else if (!isEventStream(response)) onRequestStreamEnd();
      },
      (error) => {
        if (!(error instanceof SdkHttpError)) return reject(error);
        reject(new HttpRefusal(error.status, withoutSecrets(endpoint.upstream, String(error.data.text ?? ''))));
      },
    );
  }).finally(() => signal.removeEventListener('abort', abort));
}

/** Holds the stream on which a server speaks outside any call. Resolves when that ends; with its status if it had one. */
export function listen(endpoint: Endpoint, exchange: Exchange): Promise<number | undefined> {
  return new Promise((resolve) => {
    const onResponse = (response: IncomingMessage): void => {
      const isRedirect = response.headers.location !== undefined;
      if (!isRedirect) response.once('close', () => resolve(response.statusCode));
    };
    const transport = createTransport(endpoint, exchange, onResponse, true);
    exchange.signal.addEventListener('abort', () => void transport.close());
    transport.onmessage = (message) => exchange.onMessage?.(message as RpcMessage);
    transport.resumeStream('').catch((error) => resolve(error instanceof SdkHttpError ? error.status : undefined));
  });
}
