import { LRUCache } from 'lru-cache';
import type { Abilities } from '../api/card.ts';
import { causeOf } from '../lib/cause.ts';
import { deliveryOfStatus, NotSent } from '../lib/delivery.ts';
import { METHOD_NOT_FOUND, type RpcAnswer, type RpcCall } from '../lib/json-rpc.ts';
import { coalesced, within } from '../lib/timing.ts';
import { appendEntry } from '../store/envs/journal.ts';
import {
  type Capabilities,
  forgetSession,
  type Handshake,
  markSessionUsed,
  pinSession,
} from '../store/envs/remembered.ts';
import type { Trouble } from '../triggers/problems.ts';
import { Connection, type RequestOptions, SETTINGS_CHANGED, sourceOf } from './mcp-connection.ts';
import type { News } from './mcp-news.ts';
import { CONNECT_TIMEOUT_MS, covers, openSession, type SessionPlace } from './mcp-session.ts';
import { argumentHeaders, STATELESS_REVISION } from './mcp-stateless.ts';
import { outcomeOf, toolError, usableTool } from './mcp-tools.ts';
import { errorWithoutSecrets, HttpRefusal, isBadCall, withoutSecrets } from './mcp-transport.ts';
import {
  type CallOptions,
  type From,
  LIST_METHODS,
  type Listener,
  type ListName,
  type ServerLink,
  type Tool,
  type ToolOutcome,
} from './world.ts';

export interface Listing {
  tools: Tool[];
  /** How many entries of the list could not be called, for want of a name or a schema. */
  unusable: number;
  abilities: Abilities;
}

const MAX_PAGES = 1000;
/** How soon a gateway with a listening client takes over the stream of a process that has gone. */
const TAKE_OVER_MS = 2000;
/** Tools are served without Postgres too. */
const STORE_WAIT_MS = 500;

const UNSHARED_SESSION: Trouble = {
  kind: 'outage',
  detail: 'Postgres was unreachable as a session with an MCP server opened, so actions may work in another session',
};

/** A client's own keys pass, but not those by which a server learns who is calling, or that belong to one connection. */
function callMeta({ env, caller }: From, given: Record<string, unknown> = {}): Record<string, unknown> {
  const passed = Object.entries(given).filter(([key]) => !/^(agentenv\.io|io\.modelcontextprotocol)\//i.test(key));
  return {
    ...Object.fromEntries(passed),
    'agentenv.io/role': caller.role,
    'agentenv.io/session': caller.session,
    'agentenv.io/env': env.live.dataKey,
    'agentenv.io/rollout': env.setup.rollout && env.id,
    'agentenv.io/actor': caller.forWorld ? 'world' : undefined,
    'agentenv.io/idempotencyKey': caller.idempotencyKey,
  };
}

/** One env's link to one MCP server. Its session is opened when it is needed, and again after the server restarts. */
export class McpServer implements ServerLink {
  /** The last list of tools that the server gave, and why the last try brought none. */
  listing: Listing | undefined;
  failure = '';
  isListingStale = false;
  private connecting: Promise<Connection> | undefined;
  private connection: Connection | undefined;
  private capabilities: Capabilities = {};
  /** By list and role. A client chooses its role, so there is a bound. */
  private readonly lists = new LRUCache<string, unknown[]>({ max: 12 });
  private readonly calls = new Set<AbortController>();
  private pinnedSession: string | undefined;
  private usedSession: string | undefined;
  private unstoredSession: string | undefined;
  private hasMissedChange = false;
  private isClosed = false;
  private readonly place: SessionPlace;
  private readonly news: News;
  private readonly stopHearing: () => void;

  constructor(place: SessionPlace, news: News) {
    this.place = place;
    this.news = news;
    this.stopHearing = news.listen(sourceOf(place.key), { notify: (notification) => this.hear(notification) });
  }

  get handshake(): Handshake | undefined {
    return this.connection?.handshake;
  }

  /** Absent also if the server's tools have changed since, and it has failed to list them. */
  get currentListing(): Listing | undefined {
    return this.hasMissedChange ? undefined : this.listing;
  }

  open(): Promise<Handshake> {
    return this.inSession(async ({ handshake }) => handshake);
  }

  expect(capabilities: Capabilities): void {
    if (covers(this.capabilities, capabilities)) return;
    this.capabilities = { ...capabilities, ...this.capabilities };
    this.connecting = this.connecting?.then((earlier) => this.connect(earlier));
    this.connecting?.catch(() => {});
    this.forgetLists();
  }

  /** Reads the list of tools. Never rejects. */
  readonly list: () => Promise<void> = coalesced(async () => {
    const wasStale = this.isListingStale;
    this.isListingStale = false;
    try {
      const listed = await this.readPages('tools');
      const tools = listed.flatMap(usableTool);
      this.listing = { tools, unusable: listed.length - tools.length, abilities: this.handshake?.abilities ?? {} };
      this.hasMissedChange = false;
    } catch (error) {
      this.failure = causeOf(error);
      this.hasMissedChange ||= wasStale;
    }
  });

  async items(list: ListName, from: From, fresh: boolean): Promise<unknown[]> {
    const key = `${list} ${from.caller.role}`;
    const items = (!fresh && this.lists.get(key)) || (await this.readPages(list, callMeta(from)));
    this.lists.set(key, items);
    return items;
  }

  private readPages(list: ListName, _meta?: Record<string, unknown>): Promise<unknown[]> {
    return this.inSession(async (connection) => {
      const pages: unknown[][] = [];
      let cursor: unknown;
      do {
        const call = { method: LIST_METHODS[list], params: { cursor, _meta } };
        const { result, error } = await this.send(connection, call, { timeoutMs: CONNECT_TIMEOUT_MS });
        const isOwed = list === 'tools' && connection.handshake.capabilities?.tools;
        if (error?.code === METHOD_NOT_FOUND && !isOwed) break;
        if (!Array.isArray(result?.[list])) throw new Error(error?.message ?? `its answer has no list of ${list}`);
        pages.push(result[list]);
        cursor = result.nextCursor;
      } while (cursor && pages.length < MAX_PAGES);
      return pages.flat();
    });
  }

  request({ method, params }: RpcCall, from: From, options: RequestOptions): Promise<RpcAnswer> {
    const call = { method, params: { ...params, _meta: callMeta(from, options.requester?.meta) } };
    const sending = { ...options, forWorld: from.caller.forWorld };
    return this.inSession(async (connection) => {
      const answer = await this.send(connection, call, sending);
      if (method === 'tools/call' && connection.sessionId !== this.usedSession) {
        this.usedSession = connection.sessionId;
        markSessionUsed(this.place.db, this.place.key).catch(() => {});
      }
      return answer;
    }, !method.endsWith('/list'));
  }

  async call(tool: Tool, args: object, from: From, options: CallOptions): Promise<ToolOutcome> {
    const call = { method: 'tools/call', params: { name: tool.name, arguments: args } };
    const isStateless = this.handshake?.protocolVersion === STATELESS_REVISION;
    const headers = isStateless ? argumentHeaders(tool.inputSchema, args) : undefined;
    try {
      const answer = await this.request(call, from, { ...options, headers, isWrite: !tool.annotations?.readOnlyHint });
      const isUnshared = this.usedSession !== undefined && this.usedSession === this.unstoredSession;
      return { ...outcomeOf(answer), ...(isUnshared && { trouble: UNSHARED_SESSION }) };
    } catch (error) {
      if (!isBadCall(error)) throw error;
      return { result: toolError((error as Error).message), delivery: 'refused' };
    }
  }

  notify(notification: RpcCall): Promise<void> {
    return this.inSession((connection) => connection.tell(notification)).catch(() => {});
  }

  listen(listener: Listener): () => void {
    const stop = this.news.listen(sourceOf(this.place.key), listener);
    const timer = setInterval(() => this.connection?.listen(), TAKE_OVER_MS).unref();
    return () => {
      clearInterval(timer);
      stop();
    };
  }

  /** Lets go of the session, and leaves it open at the server. */
  close(): void {
    this.isClosed = true;
    this.stopHearing();
    this.connection?.stopListening();
    for (const call of this.calls) call.abort(new Error("the env's session with the MCP server ended during the call"));
  }

  private hear({ method }: RpcCall): void {
    if (method === SETTINGS_CHANGED) void this.connection?.loadSettings();
    else if (method === 'notifications/tools/list_changed') this.isListingStale = true;
    else if (method.endsWith('/list_changed')) this.lists.clear();
  }

  private forgetLists(): void {
    this.isListingStale = true;
    this.lists.clear();
  }

  private async send(connection: Connection, call: RpcCall, options: RequestOptions): Promise<RpcAnswer> {
    const ending = new AbortController();
    this.calls.add(ending);
    const answer = await connection.request(call, options, ending).finally(() => this.calls.delete(ending));
    return answer.error ? errorWithoutSecrets(this.place.upstream, answer.error) : answer;
  }

  /** `leavesState` is for work that would be lost if the session were replaced. */
  private async inSession<T>(
    use: (connection: Connection) => Promise<T>,
    leavesState = false,
    again = true,
  ): Promise<T> {
    const { upstream } = this.place;
    const ended = "the env's session with the MCP server has ended";
    if (this.isClosed) throw new NotSent(ended);
    this.connecting ??= this.connect();
    const opening = this.connecting;
    // Its calls are left alone: each must learn for itself that it was refused.
    const drop = (): void => {
      if (this.connecting === opening) this.connecting = undefined;
    };
    const connection = await opening.catch((cause) => {
      drop();
      throw new NotSent(`could not open a session with the MCP server: ${withoutSecrets(upstream, causeOf(cause))}`);
    });
    if (leavesState && !(await this.pin(connection)) && again) {
      drop();
      return this.inSession(use, leavesState, false);
    }
    if (this.isClosed) throw new NotSent(ended);
    try {
      return await use(connection);
    } catch (error) {
      if (again && (await connection.isLostBy(error))) {
        await this.reportLoss(connection.sessionId as string);
        drop();
        return this.inSession(use, leavesState, false);
      }
      if (!(error instanceof HttpRefusal)) throw error;
      // It may have restarted as a server of another revision.
      if (connection.sessionId === undefined) drop();
      const wasTurnedAway = deliveryOfStatus(error.status) !== 'unknown' && !isBadCall(error);
      throw wasTurnedAway ? new NotSent(`the MCP server answered ${error.status}`) : error;
    }
  }

  /** False if another process has replaced the session. */
  private async pin({ sessionId }: Connection): Promise<boolean> {
    if (sessionId === undefined || sessionId === this.pinnedSession) return true;
    const pinning = pinSession(this.place.db, this.place.key, sessionId).catch(() => true);
    if ((await within(STORE_WAIT_MS, pinning)) === false) return false;
    this.pinnedSession = sessionId;
    return true;
  }

  private async reportLoss(sessionId: string): Promise<void> {
    const { db, key, upstream } = this.place;
    const [[ref], [address]] = [key, upstream.url.split('?')];
    if (!(await forgetSession(db, key, sessionId))) return;
    const detail = `the MCP server at ${address} no longer knows this env's session, so what it kept there is lost`;
    await appendEntry(db, ref, { type: 'incident', kind: 'site_lost_state', detail, triggers: [], at: Date.now() });
  }

  /** `earlier` is a connection that works, whose server does not know the capabilities of a client that has come since. */
  private async connect(earlier?: Connection): Promise<Connection> {
    const { capabilities } = this;
    if (earlier) earlier.capabilities = capabilities;
    if (earlier && earlier.sessionId === undefined) return earlier;
    const current = earlier && { id: earlier.sessionId as string, opened: earlier.handshake };
    const opened = await openSession(this.place, capabilities, current);
    if (earlier && opened.id === earlier.sessionId) return earlier;

    if (opened.isUnstored) this.unstoredSession = opened.id;
    const connection = new Connection(this.place, this.news, opened);
    connection.capabilities = capabilities;
    this.connection?.stopListening();
    this.connection = connection;
    if (this.isClosed) connection.stopListening();
    // A server that restarted may offer other tools.
    if (this.listing) this.forgetLists();
    if (connection.isStateless) await within(STORE_WAIT_MS, connection.loadSettings());
    void connection.listen();
    return connection;
  }
}
