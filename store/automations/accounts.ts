import { newSecret, sha256 } from '../../lib/secrets.ts';
import type { Queryable } from '../database.ts';

export interface Account {
  id: string;
  name: string;
  isOperator: boolean;
  githubSecret: Buffer | null;
}

const SELECT = 'select id, name, token_hash is null as "isOperator", github_secret as "githubSecret" from accounts';

/** `sql` stores the hash $2 for the name $1. Undefined if it stored nothing. */
async function issueToken(db: Queryable, name: string, sql: string): Promise<string | undefined> {
  const token = `sca_${newSecret()}`;
  const { rowCount } = await db.query(sql, [name, sha256(token)]);
  return rowCount ? token : undefined;
}

/** Gives the new account's bearer, or undefined if the name is taken. */
export const createAccount = (db: Queryable, name: string): Promise<string | undefined> =>
  issueToken(db, name, 'insert into accounts (name, token_hash) values ($1, $2) on conflict (name) do nothing');

/** Gives the account's new bearer, or undefined if no such account has one. */
export const rotateAccountToken = (db: Queryable, name: string): Promise<string | undefined> =>
  issueToken(db, name, 'update accounts set token_hash = $2 where name = $1 and token_hash is not null');

export const readAccounts = async (db: Queryable, ids: string[]): Promise<Account[]> =>
  (await db.query(`${SELECT} where id = any($1)`, [ids])).rows;

export const readOperator = async (db: Queryable): Promise<Account> =>
  (await db.query(`${SELECT} where token_hash is null`)).rows[0];

export const findAccount = async (db: Queryable, token: string): Promise<Account | undefined> =>
  (await db.query(`${SELECT} where token_hash = $1`, [sha256(token)])).rows[0];

/** False if the account has a secret already and `replace` is not set. */
export async function setGithubSecret(db: Queryable, id: string, sealed: Buffer, replace: boolean): Promise<boolean> {
  const { rowCount } = await db.query(
    'update accounts set github_secret = $2 where id = $1 and ($3 or github_secret is null)',
    [id, sealed, replace],
  );
  return rowCount === 1;
}

/** Until the transaction ends. Whoever adds to the operator's automations by name or by key takes this first. */
export async function lockOperator(tx: Queryable): Promise<void> {
  await tx.query('select from accounts where token_hash is null for no key update');
}
