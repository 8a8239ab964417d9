import type { Abilities, Card } from '../api/card.ts';
import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { Delivery } from '../lib/delivery.ts';
import type { RpcAnswer, RpcCall, RpcError } from '../lib/json-rpc.ts';
import type { Capabilities, Handshake } from '../store/envs/remembered.ts';
import type { Trouble } from '../triggers/problems.ts';
import type { Caller, SiteCall, SiteResponse } from './caller.ts';
import type { Mail } from './mcp-mail.ts';

export interface Tool {
  name: string;
  description?: string;
  inputSchema: { type: 'object'; [keyword: string]: unknown };
  outputSchema?: Record<string, unknown>;
  annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean };
  _meta?: Record<string, unknown>;
}

export interface ToolResult {
  content: { type: string; text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
  _meta?: Record<string, unknown>;
}

/** By these an SDK site says that its store, clock or keys failed it, and which. */
export const FAULT_HEADER = 'agentenv-fault';
export const FAULT_META = 'agentenv.io/fault';

/** By this our stdio bridge says what it is, in its answer to `initialize`. */
export const BRIDGED_META = 'agentenv.io/bridged';

export interface ToolOutcome {
  result: ToolResult;
  delivery: Delivery;
  /** The server answered with this, and `result` only tells of it. */
  error?: RpcError;
  /** Why the run cannot be trusted, though the call was answered. */
  trouble?: Trouble;
}

export const resultText = (result: ToolResult): string =>
  result.content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');

export interface ServerTools {
  name: string;
  tools: Tool[];
  abilities: Abilities;
}

export interface OfferedTool {
  tool: Tool;
  server: ServerTools;
}

export interface Catalog {
  servers: ServerTools[];
  /** Where two servers offer one name, the first has it. */
  byName: Map<string, OfferedTool>;
  /** Servers that have not listed their tools, or not since those changed. */
  undiscovered: string[];
  /** Why a server or a tool is missing. */
  troubles: Trouble[];
}

/** Resolves when an answer of this size may be parsed. */
export type AwaitMemory = (bytes: number) => Promise<void>;

/** An MCP client, as far as a server's notifications and questions (sampling, elicitation, roots) can reach it. */
export interface Listener {
  notify?(notification: RpcCall): void;
  /** Gives nothing if the question could not be put to it. `signal` says that the answer is no longer wanted. */
  ask?(question: RpcCall, signal: AbortSignal): Promise<RpcAnswer | undefined>;
}

/** The MCP client for whom a request is made. */
export interface Requester extends Listener {
  capabilities: Capabilities;
  meta?: Record<string, unknown>;
  logLevel?: string;
}

export interface CallOptions {
  timeoutMs: number;
  awaitMemory?: AwaitMemory;
  requester?: Requester;
  /** Cancels the call at its server. */
  signal?: AbortSignal;
}

/** Each list that a server may have, by the field that holds its items. */
export const LIST_METHODS = {
  tools: 'tools/list',
  prompts: 'prompts/list',
  resources: 'resources/list',
  resourceTemplates: 'resources/templates/list',
} as const;

export type ListName = keyof typeof LIST_METHODS;

export interface From {
  env: Env;
  caller: Caller;
}

/** One env's link to one MCP server, for all that is not a tool. */
export interface ServerLink {
  /** Absent until the server has answered. */
  readonly handshake: Handshake | undefined;
  /** Connects if need be. */
  open(): Promise<Handshake>;
  /** A client with these capabilities has come, which the server should know before it is next asked anything. */
  expect(capabilities: Capabilities): void;
  /** Rejects if the server gave no answer. */
  request(call: RpcCall, from: From, options: CallOptions): Promise<RpcAnswer>;
  /** Never rejects. */
  notify(notification: RpcCall): Promise<void>;
  /** All pages of a list. */
  items(list: ListName, from: From, fresh: boolean): Promise<unknown[]>;
  /** For what the server says outside any call, whichever process hears it. Gives the function that stops it. */
  listen(listener: Listener): () => void;
}

/** An env's sites and MCP servers, as both the gateway and the activities call them. */
export interface World {
  /** Null when the upstream has none. Rejects while the card is unreachable and was never read. */
  card(upstream: Upstream, fresh?: boolean): Promise<Card | null>;
  /** The card if it has been read, without waiting. */
  knownCard(upstream: Upstream): Card | null | undefined;
  /** For an upstream that gives no card now: one that names the paths which may still be the operator's. */
  formerCard(upstream: Upstream): Card | undefined;
  callSite(env: Env, upstream: Upstream, call: SiteCall): Promise<SiteResponse>;
  /** `fresh` asks the servers again instead of trusting what they listed before. */
  catalog(env: Env, fresh?: boolean): Promise<Catalog>;
  /** Asks the servers again before it gives up on a name. */
  findTool(env: Env, name: string): Promise<{ offered?: OfferedTool; undiscovered: string[] }>;
  callTool(env: Env, offered: OfferedTool, args: object, caller: Caller, options: CallOptions): Promise<ToolOutcome>;
  links(env: Env): [name: string, link: ServerLink][];
  mail: Mail;
  /** Ends the env's sessions with its servers, in every process. */
  endSessions(env: Env): Promise<void>;
  close(): Promise<void>;
}

/** A server's card and control routes sit beside its /mcp endpoint. */
export const serverRoot = (server: Upstream): Upstream => ({
  ...server,
  url: server.url.replace(/^([^?]*)\/mcp\/?(?=\?|$)/, '$1'),
});
