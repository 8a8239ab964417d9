import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  CallToolResultSchema,
  ErrorCode,
  ListToolsResultSchema,
  McpError,
  ToolListChangedNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import type { Upstream } from '../../triggers/schema/env.ts';
import {
  type Abilities,
  type AwaitRoom,
  CallTimeout,
  NotSent,
  type Tool,
  type ToolResult,
} from '../../triggers/world.ts';
import type { HttpClient } from './http.ts';
import { createTransport, roomByParams } from './mcp-transport.ts';

export interface Listing {
  tools: Tool[];
  abilities: Abilities;
}

const CONNECT_TIMEOUT_MS = 5000;
const MAX_TOOL_PAGES = 1000;

/** A server that restarted no longer knows our session. The spec says 404; many servers say 400. */
const lostSession = (error: unknown): boolean =>
  error instanceof StreamableHTTPError && (error.code === 404 || error.code === 400);

/** One session with one MCP server, opened when it is needed and again after the server restarts. */
export class McpServer {
  /** The last list that the server gave. */
  listing: Listing | undefined;
  private session: Promise<Client> | undefined;
  private listingNow: Promise<Listing> | undefined;
  private isClosed = false;
  private readonly upstream: Upstream;
  private readonly http: HttpClient;

  constructor(upstream: Upstream, http: HttpClient) {
    this.upstream = upstream;
    this.http = http;
  }

  list(): Promise<Listing> {
    this.listingNow ??= this.inSession(async (client) => {
      const tools: Tool[] = [];
      let cursor: string | undefined;
      for (let page = 0; page === 0 || (cursor && page < MAX_TOOL_PAGES); page++) {
        const listed = await client.request({ method: 'tools/list', params: { cursor } }, ListToolsResultSchema, {
          timeout: CONNECT_TIMEOUT_MS,
        });
        tools.push(...listed.tools);
        cursor = listed.nextCursor;
      }
      this.listing = { tools, abilities: client.getServerCapabilities()?.experimental?.stagecue ?? {} };
      return this.listing;
    }).finally(() => {
      this.listingNow = undefined;
    });
    return this.listingNow;
  }

  async call(
    name: string,
    args: object,
    meta: Record<string, unknown>,
    timeoutMs: number,
    awaitRoom?: AwaitRoom,
  ): Promise<ToolResult> {
    const params = { name, arguments: args as Record<string, unknown>, _meta: meta };
    if (awaitRoom) roomByParams.set(params, awaitRoom);
    try {
      return await this.inSession((client) =>
        client.request({ method: 'tools/call', params }, CallToolResultSchema, { timeout: timeoutMs }),
      );
    } catch (error) {
      // The codes of the SDK's own errors are ones that a server may use too.
      if (!(error instanceof McpError) || this.isClosed) throw error;
      if (error.code === ErrorCode.RequestTimeout && (error.data as { timeout?: number })?.timeout === timeoutMs)
        throw new CallTimeout(`no answer within ${timeoutMs / 1000} s`);
      // The server answered with a protocol error, such as bad arguments.
      return { isError: true, content: [{ type: 'text', text: error.message }] };
    }
  }

  async close(): Promise<void> {
    const { session } = this;
    this.isClosed = true;
    this.session = undefined;
    await session?.then((client) => client.close()).catch(() => {});
  }

  private async inSession<T>(use: (client: Client) => Promise<T>, again = true): Promise<T> {
    this.session ??= this.connect();
    const { session } = this;
    const client = await session.catch((cause) => {
      if (this.session === session) this.session = undefined;
      throw new NotSent(`could not open a session with the MCP server: ${cause.message}`);
    });
    try {
      return await use(client);
    } catch (error) {
      if (lostSession(error) && again) {
        // Not closed: other calls on it must each learn for themselves that they were refused.
        if (this.session === session) this.session = undefined;
        return this.inSession(use, false);
      }
      const wasRefused = error instanceof StreamableHTTPError && Number(error.code) >= 300 && Number(error.code) < 500;
      throw wasRefused ? new NotSent(`the MCP server answered ${error.code}`) : error;
    }
  }

  private async connect(): Promise<Client> {
    const client = new Client({ name: 'stagecue', version: '1' });
    const relist = (): void => void this.list().catch(() => {});
    client.setNotificationHandler(ToolListChangedNotificationSchema, relist);
    await client.connect(createTransport(this.upstream, this.http), { timeout: CONNECT_TIMEOUT_MS });
    // A server that restarted may offer other tools.
    if (this.listing) setImmediate(relist);
    return client;
  }
}
