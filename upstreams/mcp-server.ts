import { StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  CallToolResultSchema,
  ErrorCode,
  McpError,
  ToolListChangedNotificationSchema,
  ToolSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import type { Abilities } from '../api/card.ts';
import { causeOf } from '../lib/cause.ts';
import { CallTimeout, deliveryOfResult, deliveryOfRpcError, deliveryOfStatus, NotSent } from '../lib/delivery.ts';
import { isObject } from '../lib/issues.ts';
import { appendEntry } from '../store/envs/journal.ts';
import { forgetSession, markSessionUsed } from '../store/envs/remembered.ts';
import { CONNECT_TIMEOUT_MS, type Connection, openSession, type SessionPlace } from './mcp-session.ts';
import { awaitMemoryByParams } from './mcp-transport.ts';
import { type AwaitMemory, FAULT_META, type Tool, type ToolOutcome } from './world.ts';

export interface Listing {
  tools: Tool[];
  /** How many entries of the list could not be called, for want of a name or a schema. */
  unusable: number;
  abilities: Abilities;
}

const MAX_TOOL_PAGES = 1000;

/** Looser than the SDK's schema, which refuses a whole list for one schema that JSON Schema allows. */
const toolPage = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** The same schema in the form that MCP clients insist on: `true` is `{}`, and `false` is `{not: {}}`. */
function strictSchema(schema: unknown): unknown {
  if (!isObject(schema) || !isObject(schema.properties))
    return isObject(schema) ? { type: 'object', ...schema } : schema;
  const properties = Object.entries(schema.properties).map(([name, each]) => [
    name,
    typeof each === 'boolean' ? { not: each ? undefined : {} } : each,
  ]);
  return { type: 'object', ...schema, properties: Object.fromEntries(properties) };
}

/** Nothing, for a tool that would make a client refuse the whole list. */
function usableTool(listed: unknown): Tool[] {
  if (!isObject(listed)) return [];
  const given = Object.fromEntries(Object.entries(listed).filter(([, value]) => value !== null));
  const tool = {
    ...given,
    inputSchema: strictSchema(given.inputSchema),
    outputSchema: strictSchema(given.outputSchema),
  };
  return ToolSchema.safeParse(tool).success ? [tool as unknown as Tool] : [];
}

/** On a live session, these say that the call itself is bad. */
const BAD_CALL = [400, 413, 422];

const failed = (text: string): ToolOutcome['result'] => ({ isError: true, content: [{ type: 'text', text }] });

const statusOf = (error: unknown): number => (error instanceof StreamableHTTPError && error.code) || 0;

/** The spec says 404 for a session that the server does not know, and many say 400, as they do for a bad call. */
async function lostSession({ client, sessionId }: Connection, error: unknown): Promise<boolean> {
  const isRefusal = (failure: unknown): boolean => [400, 404].includes(statusOf(failure));
  if (sessionId === undefined || !isRefusal(error)) return false;
  return client.ping({ timeout: CONNECT_TIMEOUT_MS }).then(() => false, isRefusal);
}

/** One env's link to one MCP server. Its session is opened when it is needed, and again after the server restarts. */
export class McpServer {
  /** The last list that the server gave, and why the last try brought none. */
  listing: Listing | undefined;
  failure = '';
  private connection: Promise<Connection> | undefined;
  private listingNow: Promise<void> | undefined;
  private usedSession: string | undefined;
  private isClosed = false;
  private readonly place: SessionPlace;

  constructor(place: SessionPlace) {
    this.place = place;
  }

  /** Never rejects. */
  list(): Promise<void> {
    this.listingNow ??= this.inSession(async ({ client, abilities }) => {
      const listed: unknown[] = [];
      let cursor: string | undefined;
      for (let page = 0; page === 0 || (cursor && page < MAX_TOOL_PAGES); page++) {
        const request = { method: 'tools/list', params: { cursor } };
        const { tools, nextCursor } = await client.request(request, toolPage, { timeout: CONNECT_TIMEOUT_MS });
        listed.push(...tools);
        cursor = nextCursor ?? undefined;
      }
      const tools = listed.flatMap(usableTool);
      this.listing = { tools, unusable: listed.length - tools.length, abilities };
    })
      .catch((error) => {
        this.failure = causeOf(error);
      })
      .finally(() => {
        this.listingNow = undefined;
      });
    return this.listingNow;
  }

  async call(
    name: string,
    args: object,
    meta: Record<string, unknown>,
    timeoutMs: number,
    awaitMemory?: AwaitMemory,
  ): Promise<ToolOutcome> {
    const params = { name, arguments: args as Record<string, unknown>, _meta: meta };
    if (awaitMemory) awaitMemoryByParams.set(params, awaitMemory);
    try {
      const result = await this.inSession(async ({ client, sessionId }) => {
        const answer = await client.request({ method: 'tools/call', params }, CallToolResultSchema, {
          timeout: timeoutMs,
        });
        if (sessionId !== this.usedSession) markSessionUsed(this.place.db, this.place.key).catch(() => {});
        this.usedSession = sessionId;
        return answer;
      });
      return { result, delivery: deliveryOfResult(result.isError, result._meta?.[FAULT_META]) };
    } catch (error) {
      if (BAD_CALL.includes(statusOf(error))) return { result: failed(causeOf(error)), delivery: 'refused' };
      // The codes of the SDK's own errors are ones that a server may use too.
      if (!(error instanceof McpError) || this.isClosed) throw error;
      if (error.code === ErrorCode.RequestTimeout && (error.data as { timeout?: number })?.timeout === timeoutMs)
        throw new CallTimeout(`no answer within ${timeoutMs / 1000} s`);
      return { result: failed(error.message), delivery: deliveryOfRpcError(error.code) };
    }
  }

  /** Lets go of the session, and leaves it open at the server. */
  async close(): Promise<void> {
    const { connection } = this;
    this.isClosed = true;
    this.connection = undefined;
    await connection?.then(({ client }) => client.close()).catch(() => {});
  }

  private async inSession<T>(use: (connection: Connection) => Promise<T>, again = true): Promise<T> {
    if (this.isClosed) throw new NotSent("the env's session with the MCP server has ended");
    this.connection ??= this.connect();
    const opening = this.connection;
    // Not closed: other calls on it must each learn for themselves that they were refused.
    const drop = (): void => {
      if (this.connection === opening) this.connection = undefined;
    };
    const connection = await opening.catch((cause) => {
      drop();
      throw new NotSent(`could not open a session with the MCP server: ${causeOf(cause)}`);
    });
    try {
      return await use(connection);
    } catch (error) {
      if (again && (await lostSession(connection, error))) {
        await this.reportLoss(connection.sessionId as string);
        drop();
        return this.inSession(use, false);
      }
      const status = statusOf(error);
      const wasTurnedAway = status >= 300 && !BAD_CALL.includes(status) && deliveryOfStatus(status) !== 'unknown';
      throw wasTurnedAway ? new NotSent(`the MCP server answered ${status}`) : error;
    }
  }

  private async reportLoss(sessionId: string): Promise<void> {
    const { db, key } = this.place;
    const [ref, , url] = key;
    if (!(await forgetSession(db, key, sessionId))) return;
    const detail = `the MCP server at ${url} no longer knows this env's session, so what it kept there is lost`;
    await appendEntry(db, ref, { type: 'incident', kind: 'site_lost_state', detail, triggers: [], at: Date.now() });
  }

  private async connect(): Promise<Connection> {
    const connection = await openSession(this.place);
    connection.client.setNotificationHandler(ToolListChangedNotificationSchema, () => this.list());
    // A server that restarted may offer other tools.
    if (this.listing) setImmediate(() => this.list());
    return connection;
  }
}
