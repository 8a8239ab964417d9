// An env has one session with each MCP server. Its id is kept in Postgres, so gateways and workers all work in it.
import { hash, randomUUID } from 'node:crypto';
import { LATEST_PROTOCOL_VERSION, SERVER_INFO_META_KEY } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Abilities } from '../api/card.ts';
import type { Upstream } from '../api/env-document.ts';
import { CallTimeout } from '../lib/delivery.ts';
import type { HttpClient } from '../lib/http.ts';
import type { RpcMessage, RpcParams } from '../lib/json-rpc.ts';
import type { Queryable } from '../store/database.ts';
import {
  type Capabilities,
  forgetUnpinnedSession,
  type Handshake,
  readSession,
  type Session,
  type SessionKey,
  saveSession,
} from '../store/envs/remembered.ts';
import { envelope, OUR_NAME, STATELESS_REVISION } from './mcp-stateless.ts';
import { type Endpoint, HttpRefusal, headersFor, post } from './mcp-transport.ts';
import { BRIDGED_META } from './world.ts';

export const CONNECT_TIMEOUT_MS = 5000;

export interface SessionPlace {
  db: Queryable;
  http: HttpClient;
  upstream: Upstream;
  key: SessionKey;
}

export interface Opened {
  /** Absent for a server that keeps no sessions. */
  id?: string;
  opened: Handshake;
  /** Postgres was away, so other processes cannot join it. */
  isUnstored?: boolean;
}

/** The server answered, and said no. */
class HandshakeRefused extends Error {}

/** Headers may name an account, so entries that differ in them do not share a session. */
export const sessionAddress = ({ url, headers }: Upstream): string =>
  headers ? `${url}#${hash('sha256', JSON.stringify(headers))}` : url;

const IDS_OF_THIS_PROCESS = randomUUID().slice(0, 8);
let lastId = 0;

/** The ids in a session must not repeat, whichever process sends them. */
export const newRequestId = (): string => `${IDS_OF_THIS_PROCESS}-${++lastId}`;

/** For our own short exchanges, which change no data. */
export async function postBriefly(endpoint: Endpoint, message: RpcMessage): ReturnType<typeof post> {
  const ending = new AbortController();
  const giveUp = (): void => ending.abort(new CallTimeout(`no answer within ${CONNECT_TIMEOUT_MS / 1000} s`));
  const timer = setTimeout(giveUp, CONNECT_TIMEOUT_MS);
  return post(endpoint, message, { signal: ending.signal }).finally(() => clearTimeout(timer));
}

/** Never rejects: a server that is away has lost the session too. */
export async function endSession(http: HttpClient, upstream: Upstream, { id, opened }: Session): Promise<void> {
  const version = opened.protocolVersion && { 'mcp-protocol-version': opened.protocolVersion };
  const headers = { ...headersFor(upstream), 'mcp-session-id': id, ...version };
  await http.send(upstream.url, '', { method: 'DELETE', headers, timeoutMs: CONNECT_TIMEOUT_MS }).catch(() => {});
}

// Each part falls back alone, so that one odd field does not cost the server its tools.
const introduction = z.object({
  capabilities: z.record(z.string(), z.looseObject({}).optional().catch(undefined)).catch({}),
  serverInfo: z.looseObject({ name: z.string(), version: z.string() }).optional().catch(undefined),
  instructions: z.string().optional().catch(undefined),
});

function handshakeOf(result: RpcParams, protocolVersion: string): Handshake {
  const told = introduction.parse({ serverInfo: result._meta?.[SERVER_INFO_META_KEY], ...result });
  return { ...told, protocolVersion, abilities: (told.capabilities.experimental?.stagecue ?? {}) as Abilities };
}

async function initialize({ http, upstream }: SessionPlace, capabilities: Capabilities): Promise<Opened> {
  const params = { protocolVersion: LATEST_PROTOCOL_VERSION, capabilities, clientInfo: OUR_NAME };
  const request = { id: newRequestId(), method: 'initialize', params };
  const { answer, sessionId } = await postBriefly({ http, upstream }, request);
  const protocolVersion = answer.result?.protocolVersion;
  if (!answer.result || typeof protocolVersion !== 'string')
    throw new HandshakeRefused(answer.error?.message ?? 'its answer names no protocol version');
  await postBriefly({ http, upstream, sessionId, protocolVersion }, { method: 'notifications/initialized' });
  const isBridged = answer.result._meta?.[BRIDGED_META] === true;
  const opened = { ...handshakeOf(answer.result, protocolVersion), clientCapabilities: capabilities, isBridged };
  return { id: sessionId, opened };
}

/** Nothing, for a server that does not speak the revision. */
async function discover({ http, upstream }: SessionPlace, capabilities: Capabilities): Promise<Opened | undefined> {
  const request = { id: newRequestId(), method: 'server/discover', params: { _meta: envelope(capabilities) } };
  const result = (await postBriefly({ http, upstream }, request).catch(() => undefined))?.answer.result;
  const isSpoken = Array.isArray(result?.supportedVersions) && result.supportedVersions.includes(STATELESS_REVISION);
  return isSpoken ? { opened: handshakeOf(result, STATELESS_REVISION) } : undefined;
}

/** A session comes first, since servers keep an env's data in it. With none, only the new revision lets a server speak to us. */
async function shakeHands(place: SessionPlace, capabilities: Capabilities): Promise<Opened> {
  try {
    const initialized = await initialize(place, capabilities);
    return initialized.id === undefined ? ((await discover(place, capabilities)) ?? initialized) : initialized;
  } catch (error) {
    const isRefusal = error instanceof HandshakeRefused || (error instanceof HttpRefusal && error.status < 500);
    const discovered = isRefusal && (await discover(place, capabilities));
    if (!discovered) throw error;
    return discovered;
  }
}

export const covers = (known: Capabilities, wanted: Capabilities): boolean =>
  Object.keys(wanted).every((name) => known[name]);

/** A server learns a client's capabilities only as a session opens. False if this one was ended, to make way for another. */
async function keepOrEnd(place: SessionPlace, stored: Session, capabilities: Capabilities): Promise<boolean> {
  const { db, http, upstream, key } = place;
  if (stored.opened.isBridged) {
    const { id, opened } = await initialize(place, capabilities);
    if (id !== undefined) await endSession(http, upstream, { id, opened });
    return true;
  }
  if (!(await forgetUnpinnedSession(db, key, stored.id).catch(() => false))) return true;
  await endSession(http, upstream, stored);
  return false;
}

/** Joins the env's session, or opens it. `current` is the one that this process has been in. */
export async function openSession(place: SessionPlace, wanted: Capabilities, current?: Session): Promise<Opened> {
  const { db, http, upstream, key } = place;
  // Tools are served without Postgres too.
  const stored = (await readSession(db, key).catch(() => undefined)) ?? current;
  const known = stored?.opened.clientCapabilities ?? {};
  const capabilities = { ...wanted, ...known };
  if (stored && (covers(known, wanted) || (await keepOrEnd(place, stored, capabilities)))) return stored;

  const { id, opened } = await shakeHands(place, capabilities);
  if (id === undefined) return { opened };
  const isOurs = await saveSession(db, key, { id, opened }).catch(() => undefined);
  if (isOurs !== false) return { id, opened, isUnstored: !isOurs };
  await endSession(http, upstream, { id, opened });
  const earlier = await readSession(db, key);
  if (!earlier) throw new Error('the env is gone');
  return covers(earlier.opened.clientCapabilities ?? {}, wanted) ? earlier : openSession(place, wanted);
}
