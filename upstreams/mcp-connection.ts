// This process's part in an env's session with an MCP server: its requests, and what the server says back.
import { hash } from 'node:crypto';
import { SUBSCRIPTION_ID_META_KEY } from '@modelcontextprotocol/client';
import { CallCancelled, CallTimeout } from '../lib/delivery.ts';
import {
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  type RpcAnswer,
  type RpcCall,
  type RpcMessage,
  type RpcParams,
  rpcError,
} from '../lib/json-rpc.ts';
import { coalesced, within } from '../lib/timing.ts';
import {
  type Capabilities,
  changeSettings,
  type Handshake,
  readSettings,
  type SessionKey,
  type Settings,
} from '../store/envs/remembered.ts';
import type { News, Source } from './mcp-news.ts';
import { CONNECT_TIMEOUT_MS, newRequestId, type Opened, postBriefly, type SessionPlace } from './mcp-session.ts';
import { envelope, requestInRounds, STATELESS_REVISION } from './mcp-stateless.ts';
import { type Endpoint, type Exchange, HttpRefusal, listen, post } from './mcp-transport.ts';
import type { CallOptions, Requester } from './world.ts';

export type RequestOptions = CallOptions & Pick<Exchange, 'isWrite' | 'forWorld' | 'headers'>;

/** Ours, between processes. */
export const SETTINGS_CHANGED = 'agentenv.io/settings_changed';

const MAX_SUBSCRIPTIONS = 1000;
const MAX_URI_LENGTH = 2000;
const RELISTEN_MS = 1000;
const NOBODY_TO_ASK = rpcError(METHOD_NOT_FOUND, 'no client is there that can answer this request');
const ANSWER_REFUSED = rpcError(INVALID_PARAMS, "the client's answer was not accepted");
const CALL_ENDED = new Error('the call has ended');

/** These concern every client, on whichever stream they come. */
const CHANGE = /^notifications\/(\w+\/list_changed|resources\/updated)$/;

/** The requests that set what a session would remember. */
const SETTERS = new Map<string, (params: Record<string, string>) => Parameters<typeof changeSettings>[2]>([
  ['logging/setLevel', ({ level }) => ({ logLevel: level })],
  ['resources/subscribe', ({ uri }) => ({ add: uri })],
  ['resources/unsubscribe', ({ uri }) => ({ remove: uri })],
]);

export const sourceOf = ([ref, , address]: SessionKey): Source => [ref, hash('sha1', `${address}`)];

export class Connection {
  readonly sessionId: string | undefined;
  readonly handshake: Handshake;
  readonly isStateless: boolean;
  /** Those of the clients that have come, for our own requests. */
  capabilities: Capabilities = {};
  private readonly place: SessionPlace;
  private readonly endpoint: Endpoint;
  private readonly news: News;
  private readonly source: Source;
  /** The server's questions that are still open, by their ids. */
  private readonly questions = new Map<unknown, AbortController>();
  private settings: Settings = { subscriptions: [] };
  private stream: AbortController | undefined;
  private mayListen = true;

  constructor(place: SessionPlace, news: News, { id, opened }: Opened) {
    this.place = place;
    this.news = news;
    this.sessionId = id;
    this.handshake = opened;
    this.isStateless = opened.protocolVersion === STATELESS_REVISION;
    this.source = sourceOf(place.key);
    this.endpoint = { ...place, sessionId: id, protocolVersion: opened.protocolVersion };
  }

  /** Aborting `ending` ends the call, with that reason. */
  async request(call: RpcCall, options: RequestOptions, ending: AbortController): Promise<RpcAnswer> {
    const { timeoutMs, signal, requester, forWorld } = options;
    if (this.isStateless && SETTERS.has(call.method)) return this.set(call);
    const cancel = (): void => ending.abort(new CallCancelled('its caller cancelled it'));
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    const timer = setTimeout(() => ending.abort(new CallTimeout(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    // Many servers put a call's questions on the session's stream.
    const stopAsking = requester?.ask && !forWorld && this.news.listen(this.source, { ask: requester.ask });
    try {
      if (!this.isStateless) return await this.send(call, options, ending.signal);
      const logLevel = requester && (requester.logLevel ?? this.settings.logLevel ?? 'debug');
      const capabilities = requester?.capabilities ?? (call.method === 'tools/call' ? {} : this.capabilities);
      const params = { ...call.params, _meta: { ...call.params?._meta, ...envelope(capabilities, logLevel) } };
      return await requestInRounds(
        (answers) => this.send({ ...call, params: { ...params, ...answers } }, options, ending.signal),
        async (question) => {
          const answer = await requester?.ask?.(question, ending.signal);
          ending.signal.throwIfAborted();
          return answer ?? NOBODY_TO_ASK;
        },
      );
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', cancel);
      if (stopAsking) stopAsking();
    }
  }

  /** For a notification or an answer. Never rejects. */
  async tell(message: RpcMessage): Promise<void> {
    if (!this.isStateless) await postBriefly(this.endpoint, message).catch(() => {});
  }

  /** The spec says 404 for a session that the server does not know, and many say 400, as they do for a bad call. */
  async isLostBy(error: unknown): Promise<boolean> {
    const isRefusal = (failure: unknown): boolean =>
      failure instanceof HttpRefusal && [400, 404].includes(failure.status);
    if (this.sessionId === undefined || !isRefusal(error)) return false;
    return postBriefly(this.endpoint, { id: newRequestId(), method: 'ping' }).then(() => false, isRefusal);
  }

  /** Opens the stream on which the server speaks outside any call, unless this process or another holds it. */
  async listen(): Promise<void> {
    if (this.stream || !this.mayListen) return;
    const stream = new AbortController();
    this.stream = stream;
    const ended = (wasOpen: boolean): void => {
      if (this.stream !== stream) return;
      this.stream = undefined;
      if (wasOpen) setTimeout(() => this.listen(), RELISTEN_MS).unref();
    };
    if (this.isStateless) return this.subscribe(stream.signal, ended);
    const status = await listen(this.endpoint, { signal: stream.signal, onMessage: (each) => this.receive(each) });
    // With 409 another process holds it, and may let go.
    if (status !== undefined && status >= 300 && status < 500 && ![409, 429].includes(status)) this.mayListen = false;
    ended(status === 200);
  }

  /** Never rejects. */
  readonly loadSettings: () => Promise<void> = coalesced(async () => {
    const before = this.settings;
    this.settings = await readSettings(this.place.db, this.place.key).catch(() => before);
    if (`${before.subscriptions}` === `${this.settings.subscriptions}`) return;
    this.stream?.abort(CALL_ENDED);
    this.stream = undefined;
    await this.listen();
  });

  /** Its calls go on. */
  stopListening(): void {
    this.mayListen = false;
    this.stream?.abort(CALL_ENDED);
    for (const question of this.questions.values()) question.abort(CALL_ENDED);
  }

  private async send({ method, params }: RpcCall, options: RequestOptions, signal: AbortSignal): Promise<RpcAnswer> {
    const id = newRequestId();
    // Clients choose tokens that are unique only to themselves.
    const wantsProgress = params?._meta?.progressToken !== undefined;
    const sent = wantsProgress ? { ...params, _meta: { ...params._meta, progressToken: id } } : params;
    const onMessage = (message: RpcMessage): void => this.receive(message, options.requester ?? { capabilities: {} });
    try {
      return (await post(this.endpoint, { id, method, params: sent }, { ...options, signal, onMessage })).answer;
    } catch (error) {
      if (error instanceof CallTimeout || error instanceof CallCancelled)
        void this.tell({ method: 'notifications/cancelled', params: { requestId: id, reason: error.message } });
      // This revision gives some errors a status of their own.
      const refusal = this.isStateless && error instanceof HttpRefusal && error.status === 404 && error.answer;
      if (refusal && refusal.id === id && refusal.error) return { error: refusal.error };
      throw error;
    }
  }

  /** `caller` is set for what comes on a request's stream. */
  private receive({ id, method, params }: RpcMessage, caller?: Requester): void {
    if (!method) return;
    if (id !== undefined) void this.answer(id, { method, params }, caller);
    else if (method === 'notifications/cancelled') this.questions.get(params?.requestId)?.abort(CALL_ENDED);
    else if (caller && !CHANGE.test(method)) caller.notify?.({ method, params });
    else if (caller || this.sessionId !== undefined) this.news.tellEverywhere(this.source, { method, params });
    else this.news.tellHere(this.source, { method, params });
  }

  private async answer(id: RpcMessage['id'], question: RpcCall, caller?: Requester): Promise<void> {
    if (question.method === 'ping') return this.tell({ id, result: {} });
    const withdrawn = new AbortController();
    this.questions.set(id, withdrawn);
    const { signal } = withdrawn;
    const capabilities = caller?.capabilities ?? { ...this.handshake.clientCapabilities, ...this.capabilities };
    // The call that it came with may end before it is put.
    const answer =
      capabilities[question.method.split('/')[0] as string] &&
      ((await caller?.ask?.(question, signal)) ?? (await this.news.ask(this.source, question, signal)));
    this.questions.delete(id);
    if (signal.aborted) return;
    // A server that turns an answer away, as too large, would go on waiting for one.
    await postBriefly(this.endpoint, { id, ...(answer ?? NOBODY_TO_ASK) }).catch(() =>
      this.tell({ id, ...ANSWER_REFUSED }),
    );
  }

  private async set({ method, params }: RpcCall): Promise<RpcAnswer> {
    const change = SETTERS.get(method)?.(params as Record<string, string>) ?? {};
    const uri = change.add ?? change.remove ?? '';
    if (uri.length > MAX_URI_LENGTH || uri.includes('\0'))
      return rpcError(INVALID_PARAMS, `a URI to follow has at most ${MAX_URI_LENGTH} characters, and no NUL`);
    if (change.add !== undefined && this.settings.subscriptions.length >= MAX_SUBSCRIPTIONS)
      return rpcError(INVALID_PARAMS, `an env has at most ${MAX_SUBSCRIPTIONS} subscriptions with one server`);
    await changeSettings(this.place.db, this.place.key, change);
    await this.loadSettings();
    this.news.tellEverywhere(this.source, { method: SETTINGS_CHANGED });
    return { result: {} };
  }

  /** Resolves when the server has acknowledged the subscription, or will not. */
  private async subscribe(signal: AbortSignal, ended: (wasOpen: boolean) => void): Promise<void> {
    const { tools, prompts, resources } = this.handshake.capabilities ?? {};
    if (![tools, prompts, resources].some((each) => each?.listChanged || each?.subscribe)) return;
    const notifications = {
      toolsListChanged: true,
      promptsListChanged: true,
      resourcesListChanged: true,
      resourceSubscriptions: this.settings.subscriptions,
    };
    const params = { notifications, _meta: envelope({}) };
    const acknowledged = new Promise<void>((resolve) => {
      let wasOpen = false;
      const onMessage = ({ method = '', params: { _meta, ...told } = {} as RpcParams }: RpcMessage): void => {
        const { [SUBSCRIPTION_ID_META_KEY]: _, ...meta } = _meta ?? {};
        if (CHANGE.test(method))
          this.receive({ method, params: Object.keys(meta).length > 0 ? { ...told, _meta: meta } : told });
        wasOpen = true;
        resolve();
      };
      void post(this.endpoint, { id: newRequestId(), method: 'subscriptions/listen', params }, { signal, onMessage })
        .catch(() => {})
        .then(() => resolve(ended(wasOpen)));
    });
    await within(CONNECT_TIMEOUT_MS, acknowledged);
  }
}
