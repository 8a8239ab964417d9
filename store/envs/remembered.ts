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

export interface Session {
  id: string;
  /** What the server said when it was opened. */
  opened: { protocolVersion?: string; abilities: Abilities };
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

export async function markSessionUsed(db: Queryable, key: SessionKey): Promise<void> {
  await db.query(`update mcp_sessions set used = true ${BY_KEY}`, key);
}

/** Gives whether a tool had been called in it. */
export async function forgetSession(db: Queryable, key: SessionKey, id: string): Promise<boolean> {
  const { rows } = await db.query(`delete from mcp_sessions ${BY_KEY} and id = $4 returning used`, [...key, id]);
  return rows[0]?.used ?? false;
}

export async function takeSessions(db: Queryable, ref: string): Promise<(Session & { url: string })[]> {
  return (await db.query('delete from mcp_sessions where env = $1 returning url, id, opened', [ref])).rows;
}
