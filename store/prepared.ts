import { hash } from 'node:crypto';
import type { QueryResult } from 'pg';
import type { Queryable } from './database.ts';

const names = new Map<string, string>();

/** For a statement that runs in every episode, and whose best plan is the same for all values. It is planned once. */
export function prepared(db: Queryable, text: string, values: unknown[] = []): Promise<QueryResult> {
  if (!names.has(text)) names.set(text, hash('sha1', text));
  return db.query({ name: names.get(text), text, values });
}
