// What is remembered of sites and servers across processes and restarts.
import type { Abilities, Card } from '../../api/card.ts';
import type { Queryable } from '../database.ts';

export async function saveCard(db: Queryable, url: string, card: Card): Promise<void> {
  const sql = 'insert into cards values ($1, $2) on conflict (url) do update set card = $2';
  await db.query(sql, [url, JSON.stringify(card)]);
}

export async function readCard(db: Queryable, url: string): Promise<Card | undefined> {
  return (await db.query('select card from cards where url = $1', [url])).rows[0]?.card;
}

/** Whose session with which server. */
export type SessionKey = [ref: string, play: number, url: string];

/** Capabilities as MCP writes them: an object for each, which holds its options. */
export type Capabilities = Record<string, Record<string, unknown> | undefined>;

/** What both sides said at the start. Sessions stored by release 0.1 have only the first two. */
export interface Handshake {
  protocolVersion?: string;
  abilities: Abilities;
  capabilities?: Capabilities;
  serverInfo?: { name: string; version: string };
  instructions?: string;
  clientCapabilities?: Capabilities;
  /** The server is a process behind our stdio bridge, where all sessions are one. */
  isBridged?: boolean;
}

export interface Session {
  id: string;
  opened: Handshake;
}

const BY_KEY = 'where env = $1 and play = $2 and url = $3';

export async function readSession(db: Queryable, key: SessionKey): Promise<Session | undefined> {
  return (await db.query(`select id, opened from mcp_sessions ${BY_KEY}`, key)).rows[0];
}

/** False if another process has stored one first, or the env is gone. */
export async function saveSession(db: Queryable, key: SessionKey, { id, opened }: Session): Promise<boolean> {
  const sql = 'insert into mcp_sessions select ref, $2, $3, $4, $5 from envs where ref = $1 on conflict do nothing';
  return Boolean((await db.query(sql, [...key, id, JSON.stringify(opened)])).rowCount);
}

/** From now on the session is not replaced. False if it has been already. */
export async function pinSession(db: Queryable, key: SessionKey, id: string): Promise<boolean> {
  return Boolean(
    (await db.query(`update mcp_sessions set pinned = true ${BY_KEY} and id = $4`, [...key, id])).rowCount,
  );
}

/** False if it is pinned, or gone. */
export async function forgetUnpinnedSession(db: Queryable, key: SessionKey, id: string): Promise<boolean> {
  const sql = `delete from mcp_sessions ${BY_KEY} and id = $4 and not pinned and not used`;
  return Boolean((await db.query(sql, [...key, id])).rowCount);
}

export async function markSessionUsed(db: Queryable, key: SessionKey): Promise<void> {
  await db.query(`update mcp_sessions set used = true ${BY_KEY}`, key);
}

/** Gives whether a tool had been called in it. */
export async function forgetSession(db: Queryable, key: SessionKey, id: string): Promise<boolean> {
  const { rows } = await db.query(`delete from mcp_sessions ${BY_KEY} and id = $4 returning used`, [...key, id]);
  return rows[0]?.used ?? false;
}

export async function takeSessions(db: Queryable, ref: string): Promise<(Session & { url: string })[]> {
  const sql = `with settings as (delete from mcp_settings where env = $1), mail as (delete from mcp_mail where env = $1)
    delete from mcp_sessions where env = $1 returning url, id, opened`;
  return (await db.query(sql, [ref])).rows;
}

/** What clients have set for a server that keeps no session to remember it in. */
export interface Settings {
  logLevel?: string | null;
  subscriptions: string[];
}

export async function readSettings(db: Queryable, key: SessionKey): Promise<Settings> {
  const { rows } = await db.query(`select log_level as "logLevel", subscriptions from mcp_settings ${BY_KEY}`, key);
  return rows[0] ?? { subscriptions: [] };
}

export async function changeSettings(
  db: Queryable,
  key: SessionKey,
  { logLevel, add, remove }: { logLevel?: string; add?: string; remove?: string },
): Promise<void> {
  await db.query(
    `insert into mcp_settings as old values ($1, $2, $3, $4, $5) on conflict (env, play, url) do update
     set log_level = coalesce($4, old.log_level), subscriptions = array_remove(old.subscriptions, $6) || $5`,
    [...key, logLevel, add === undefined ? [] : [add], add ?? remove],
  );
}
