// Serves one stdio MCP server over Streamable HTTP, to several of our gateways and workers at once.
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { CLIENT_CAPABILITIES_META_KEY, SUBSCRIPTION_ID_META_KEY } from '@modelcontextprotocol/server';
import {
  INVALID_REQUEST,
  MAY_ASK,
  METHOD_NOT_FOUND,
  messageText,
  openEventStream,
  parseMessage,
  type RpcCall,
  type RpcId,
  type RpcMessage,
  type RpcParams,
  rpcError,
  sendAnswer,
  sendEvent,
} from '../lib/json-rpc.ts';
import { BRIDGED_META } from './world.ts';

export interface StdioBridge {
  listener: RequestListener;
  /** Resolves once the process answers, and rejects if its output ends first. */
  ready: Promise<void>;
  close(): void;
}

export interface BridgeOptions {
  /** Lets clients name roots. Servers take those as leave to use any folder of this machine, so it is off by default. */
  roots?: boolean;
}

/** A client's request that the process has not answered. The process knows it by an id of ours. */
interface Pending {
  message: RpcMessage;
  session?: string;
  response: ServerResponse;
}

const SESSION_HEADER = 'mcp-session-id';
const MAX_UNDELIVERED = 100;
const NO_ROOTS = rpcError(METHOD_NOT_FOUND, "a stdio server is not given the client's roots");

/** Since Node 24, `readline` also ends a line at U+2028, which JSON leaves unescaped. */
function onEachLine(input: Readable, take: (line: string) => void): void {
  let begun = '';
  input.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = chunk.split('\n');
    lines[0] = begun + lines[0];
    begun = lines.pop() as string;
    for (const line of lines) take(line);
  });
}

const isForWorld = ({ message }: Pending): boolean => message.params?._meta?.['agentenv.io/actor'] === 'world';

class Bridge {
  readonly ready: Promise<void>;
  private readonly toServer: Writable;
  private readonly options: BridgeOptions;
  private readonly pending = new Map<unknown, Pending>();
  private readonly ownRequests = new Map<unknown, (answer?: RpcMessage) => void>();
  private readonly sessions = new Set<string>();
  private readonly listeners = new Map<ServerResponse, string | undefined>();
  /** What the process said while nobody listened. */
  private undelivered: RpcMessage[] = [];
  private opened: Promise<{ capabilities: object; answer?: RpcMessage }> = Promise.resolve({ capabilities: {} });
  private lastId = 0;
  private isClosed = false;

  constructor(toServer: Writable, fromServer: Readable, options: BridgeOptions) {
    this.toServer = toServer.on('error', () => this.close());
    this.options = options;
    onEachLine(fromServer, (line) => this.receive(line));
    fromServer.on('error', () => this.close()).on('close', () => this.close());
    // The one request that may come before `initialize`. An error is an answer too.
    this.ready = this.ask({ method: 'ping' }).then((answer) => {
      if (!answer) throw new Error('the MCP server ended before it answered on its standard output');
    });
    this.ready.catch(() => {});
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const session = request.headers[SESSION_HEADER] as string | undefined;
    const message = parseMessage(await text(request));
    if (this.isClosed) return void response.writeHead(503, { 'retry-after': '1' }).end();
    const isKnown = session === undefined ? request.method === 'POST' : this.sessions.has(session);
    if (!isKnown) return void response.writeHead(404).end();
    if (request.method === 'GET') return this.listen(response, session);
    if (request.method === 'DELETE') return this.endSession(response, session as string);
    if (!message) return sendAnswer(response, { id: null, ...rpcError(INVALID_REQUEST, 'not a message') }, 400);
    if (message.method === 'initialize') return this.initialize(message, response);
    if (message.method && message.id !== undefined) return this.forward({ message, session, response });
    if (message.method === 'notifications/cancelled') this.cancelFor(session, message.params);
    else if (message.method !== 'notifications/initialized') this.write(message);
    response.writeHead(202).end();
  }

  /** A call that is cut off may have landed, so it gets no answer that says otherwise. */
  close(): void {
    this.isClosed = true;
    for (const { response } of this.pending.values()) response.destroy();
    for (const response of this.listeners.keys()) response.end();
    for (const settle of this.ownRequests.values()) settle();
    this.pending.clear();
  }

  private write(message: RpcMessage): void {
    if (!this.isClosed) this.toServer.write(`${messageText(message)}\n`);
  }

  private ask(message: RpcMessage): Promise<RpcMessage | undefined> {
    const id = ++this.lastId;
    return new Promise<RpcMessage | undefined>((resolve) => {
      if (this.isClosed) return resolve(undefined);
      this.ownRequests.set(id, resolve);
      this.write({ ...message, id });
    }).finally(() => this.ownRequests.delete(id));
  }

  private allowed(capabilities: unknown = {}): RpcParams {
    const { roots: _, ...others } = capabilities as RpcParams;
    return this.options.roots ? (capabilities as RpcParams) : others;
  }

  /** A server may ask for roots though it was told that there are none, as the filesystem server does. */
  private asksForRoots({ method, result }: RpcMessage): boolean {
    const questions = [{ method }, ...Object.values((result?.inputRequests ?? {}) as Record<string, RpcCall | null>)];
    return !this.options.roots && questions.some((question) => question?.method === 'roots/list');
  }

  /** All sessions are the process's one. It is initialized again only for a client that can do more than those before. */
  private async initialize({ id, method, params }: RpcMessage, response: ServerResponse): Promise<void> {
    this.opened = this.opened.then(async (before) => {
      const capabilities = { ...this.allowed(params?.capabilities), ...before.capabilities };
      const isNews = Object.keys(capabilities).length > Object.keys(before.capabilities).length;
      if (before.answer?.result && !isNews) return before;
      const answer = await this.ask({ method, params: { ...params, capabilities } });
      if (!answer?.result) return before.answer?.result ? before : { ...before, answer };
      this.write({ method: 'notifications/initialized' });
      return { capabilities, answer };
    });
    const { answer } = await this.opened;
    if (!answer) return void response.destroy();
    if (answer.result) {
      const session = randomUUID();
      this.sessions.add(session);
      response.setHeader(SESSION_HEADER, session);
    }
    sendAnswer(response, {
      ...answer,
      id,
      result: answer.result && { ...answer.result, _meta: { [BRIDGED_META]: true } },
    });
  }

  private endSession(response: ServerResponse, session: string): void {
    this.sessions.delete(session);
    for (const [listener, its] of this.listeners) if (its === session) listener.end();
    response.writeHead(204).end();
  }

  private listen(response: ServerResponse, session?: string): void {
    // The processes that share a session tell each other what they hear, so a second stream would double it.
    if ([...this.listeners.values()].includes(session)) return void response.writeHead(409).end();
    this.listeners.set(response, session);
    response.once('close', () => this.listeners.delete(response));
    openEventStream(response);
    for (const message of this.undelivered.splice(0)) sendEvent(response, message);
  }

  private forward(pending: Pending): void {
    const { message, session, response } = pending;
    const id = ++this.lastId;
    const { params } = message;
    this.pending.set(id, pending);
    // Revision 2026-07-28 has no sessions, and cancels a request by hanging up.
    response.once('close', () => (session === undefined ? this.cancel(id) : this.pending.delete(id)));
    const _meta = params?._meta && { ...params._meta };
    if (_meta?.progressToken !== undefined) _meta.progressToken = id;
    if (_meta?.[CLIENT_CAPABILITIES_META_KEY])
      _meta[CLIENT_CAPABILITIES_META_KEY] = this.allowed(_meta[CLIENT_CAPABILITIES_META_KEY]);
    this.write({ ...message, id, params: params && { ...params, _meta } });
  }

  private cancelFor(session: string | undefined, params?: RpcParams): void {
    for (const [id, each] of this.pending)
      if (each.session === session && each.message.id === params?.requestId) this.cancel(id as RpcId, params);
  }

  private cancel(requestId: RpcId, params?: RpcParams): void {
    const response = this.pending.get(requestId)?.response;
    if (!response) return;
    this.pending.delete(requestId);
    this.write({ method: 'notifications/cancelled', params: { ...params, requestId } });
    openEventStream(response);
    response.end();
  }

  private receive(line: string): void {
    // What a server prints without a newline comes in front of its next message.
    const message = parseMessage(line) ?? parseMessage(line.slice(line.indexOf('{"')));
    if (!message) return;
    const { id, method } = message;
    const isRefused = this.asksForRoots(message);
    if (method === 'ping') this.write({ id, result: {} });
    else if (method && isRefused) this.write({ id, ...NO_ROOTS });
    else if (method) this.pass(message);
    else {
      this.ownRequests.get(id)?.(message);
      const pending = this.pending.get(id);
      this.pending.delete(id);
      if (pending) sendAnswer(pending.response, { ...(isRefused ? NO_ROOTS : message), id: pending.message.id });
    }
  }

  private pass(message: RpcMessage): void {
    const { method, params } = message;
    const isProgress = method === 'notifications/progress';
    const namedId = isProgress ? params?.progressToken : params?._meta?.[SUBSCRIPTION_ID_META_KEY];
    if (namedId === undefined) return void this.passUnnamed(message);
    const named = this.pending.get(namedId);
    if (!named) return;
    const restored = isProgress
      ? { progressToken: named.message.params?._meta?.progressToken }
      : { _meta: { ...params?._meta, [SUBSCRIPTION_ID_META_KEY]: named.message.id } };
    sendEvent(named.response, { ...message, params: { ...params, ...restored } });
  }

  /** Stdio does not say which call a question or a log line belongs to, so it goes with the agent's newest. */
  private passUnnamed(message: RpcMessage): void {
    const isQuestion = message.id !== undefined;
    const calls = [...this.pending.values()].filter((each) => MAY_ASK.includes(each.message.method as string));
    const call = calls.findLast((each) => !isForWorld(each)) ?? calls.at(-1);
    const isForCall = isQuestion || message.method === 'notifications/message';
    if (isForCall && call && sendEvent(call.response, message)) return;
    const listeners = [...this.listeners.keys()];
    if (listeners.length === 0) this.undelivered = [...this.undelivered, message].slice(-MAX_UNDELIVERED);
    for (const listener of isQuestion ? listeners.slice(-1) : listeners) sendEvent(listener, message);
  }
}

export function bridgeStdio(toServer: Writable, fromServer: Readable, options: BridgeOptions = {}): StdioBridge {
  const bridge = new Bridge(toServer, fromServer, options);
  return {
    listener: (request, response) => void bridge.serve(request, response).catch(() => response.destroy()),
    ready: bridge.ready,
    close: () => bridge.close(),
  };
}
