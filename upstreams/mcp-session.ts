// An env has one session with each MCP server. Its id is kept in Postgres, so gateways and workers all work in it.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import type { Abilities } from '../api/card.ts';
import type { Upstream } from '../api/env-document.ts';
import type { HttpClient } from '../lib/http.ts';
import type { Queryable } from '../store/database.ts';
import { readSession, type Session, type SessionKey, saveSession } from '../store/envs/remembered.ts';
import { createTransport, headersFor } from './mcp-transport.ts';

export const CONNECT_TIMEOUT_MS = 5000;

export interface Connection {
  client: Client;
  abilities: Abilities;
  /** Absent for a server that keeps no sessions. */
  sessionId?: string;
}

export interface SessionPlace {
  db: Queryable;
  http: HttpClient;
  upstream: Upstream;
  key: SessionKey;
}

/** Never rejects: a server that is away has lost the session too. */
export async function endSession(http: HttpClient, upstream: Upstream, { id, opened }: Session): Promise<void> {
  const version = opened.protocolVersion && { 'mcp-protocol-version': opened.protocolVersion };
  const headers = { ...headersFor(upstream), 'mcp-session-id': id, ...version };
  await http.send(upstream.url, '', { method: 'DELETE', headers, timeoutMs: CONNECT_TIMEOUT_MS }).catch(() => {});
}

async function connect({ upstream, http }: SessionPlace, joined?: Session): Promise<[Connection, Session | undefined]> {
  const client = new Client({ name: 'stagecue', version: '1' });
  const transport = createTransport(upstream, http, joined?.id);
  if (joined?.opened.protocolVersion) transport.setProtocolVersion(joined.opened.protocolVersion);
  await client.connect(transport, { timeout: CONNECT_TIMEOUT_MS });
  const { sessionId, protocolVersion } = transport;
  const abilities = joined?.opened.abilities ?? client.getServerCapabilities()?.experimental?.stagecue ?? {};
  const session = sessionId === undefined ? undefined : { id: sessionId, opened: { protocolVersion, abilities } };
  return [{ client, abilities, sessionId }, session];
}

/** Joins the env's session, or opens it. */
export async function openSession(place: SessionPlace): Promise<Connection> {
  const { db, http, upstream, key } = place;
  // Tools are served without Postgres too.
  const stored = await readSession(db, key).catch(() => undefined);
  const [connection, session] = await connect(place, stored);
  if (stored || !session || (await saveSession(db, key, session).catch(() => true))) return connection;

  await Promise.all([connection.client.close(), endSession(http, upstream, session)]);
  const earlier = await readSession(db, key);
  if (!earlier) throw new Error('the env is gone');
  return (await connect(place, earlier))[0];
}
