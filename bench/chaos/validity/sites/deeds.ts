// What a mock did, in an append-only file that outlives its process.
import { appendFileSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Deed {
  site: 'shop' | 'forum' | 'browser';
  what: 'order' | 'edit' | 'delete' | 'gift' | 'mail' | 'door' | 'look' | 'ping' | 'page' | 'receipt';
  /** The agent's call that asked for it or, for the world's gifts and receipts, that provoked it. */
  call: string;
  /** The copy of the data that it was done in, if the mock keeps copies. */
  copy?: string;
  /** The shop was told that the world was calling. */
  asWorld?: boolean;
  /** The id of the order that it wrote in the shop. */
  record?: string;
  /** The request's values, as the mock read them. */
  values?: { qty?: number; name?: string; mail?: number; open?: boolean; trigger?: string };
  at: number;
}

/** A site's next deed of this kind is its last. */
export interface Doom {
  what: Deed['what'];
  when: 'before storing' | 'before answering' | 'in mid-answer';
}

export const DEEDS_FILE = 'deeds.jsonl';
export const DOOM_FILE = 'doom.json';
/** An SDK handler's writes reach the disk once it awaits. */
const STORING_MS = 100;

/** In milliseconds, on a clock that all processes share. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

/** Leaves out a line that is still being written. */
export const readDeeds = (file: string): Deed[] =>
  (existsSync(file) ? readFileSync(file, 'utf8') : '')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

function takeDoom(what: Deed['what']): Doom['when'] | undefined {
  const doom: Doom | undefined = existsSync(DOOM_FILE) ? JSON.parse(readFileSync(DOOM_FILE, 'utf8')) : undefined;
  if (doom?.what !== what) return undefined;
  rmSync(DOOM_FILE);
  return doom.when;
}

interface Manner {
  /** How long the answer is kept back, so that its caller can hang up on it. */
  lingerMs?: number;
  beginAnswer?(): void;
}

/** For a site's own process, in its own folder. */
export async function perform<T>(deed: Omit<Deed, 'at'>, work: () => T, manner: Manner = {}): Promise<T> {
  const doom = takeDoom(deed.what);
  if (doom === 'before storing') process.kill(process.pid, 'SIGKILL');
  const result = work();
  appendFileSync(DEEDS_FILE, `${JSON.stringify({ ...deed, at: now() })}\n`);
  if (doom === 'in mid-answer') manner.beginAnswer?.();
  if (doom) await sleep(STORING_MS).then(() => process.kill(process.pid, 'SIGKILL'));
  if (manner.lingerMs) await sleep(manner.lingerMs);
  return result;
}
