import type { Abilities, Card } from '../api/card.ts';
import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { Delivery } from '../lib/delivery.ts';
import type { Trouble } from '../triggers/problems.ts';
import type { Caller, SiteCall, SiteResponse } from './caller.ts';

export interface Tool {
  name: string;
  description?: string;
  inputSchema: { type: 'object'; [keyword: string]: unknown };
  annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean };
  _meta?: Record<string, unknown>;
}

export interface ToolResult {
  content: { type: string; text?: string }[];
  isError?: boolean;
  _meta?: Record<string, unknown>;
}

/** By these an SDK site says that its store, clock or keys failed it, and which. */
export const FAULT_HEADER = 'agentenv-fault';
export const FAULT_META = 'agentenv.io/fault';

export interface ToolOutcome {
  result: ToolResult;
  delivery: Delivery;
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
  /** Servers that have not answered yet. */
  undiscovered: string[];
  /** Why a server or a tool is missing. */
  troubles: Trouble[];
}

/** Resolves when an answer of this size may be parsed. */
export type AwaitMemory = (bytes: number) => Promise<void>;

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
  callTool(
    env: Env,
    offered: OfferedTool,
    args: object,
    caller: Caller,
    timeoutMs: number,
    awaitMemory?: AwaitMemory,
  ): Promise<ToolOutcome>;
  /** Ends the env's sessions with its servers, in every process. */
  endSessions(env: Env): Promise<void>;
  close(): Promise<void>;
}

/** A server's card and control routes sit beside its /mcp endpoint. */
export const serverRoot = (server: Upstream): Upstream => ({ ...server, url: server.url.replace(/\/mcp\/?$/, '') });
