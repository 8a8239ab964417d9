// Mailboxes for one message each, which is too large for NOTIFY or must not be lost.
import type { Queryable } from '../database.ts';

export type MailAddress = [ref: string, id: string];

const AT = 'where env = $1 and id = $2';

/** Also clears what processes that died have left in the env. */
export async function createMailbox(db: Queryable, address: MailAddress, body?: string): Promise<void> {
  const sql = `with old as (delete from mcp_mail where env = $1 and created_at < now() - interval '1 hour')
    insert into mcp_mail values ($1, $2, $3)`;
  await db.query(sql, [...address, body]);
}

/** False if there is no such mailbox, or it is full. */
export async function fillMailbox(db: Queryable, address: MailAddress, body: string): Promise<boolean> {
  return Boolean((await db.query(`update mcp_mail set body = $3 ${AT} and body is null`, [...address, body])).rowCount);
}

/** Removes the mailbox if it is full, and gives what it held. */
export async function takeMail(db: Queryable, address: MailAddress): Promise<string | undefined> {
  return (await db.query(`delete from mcp_mail ${AT} and body is not null returning body`, address)).rows[0]?.body;
}

export async function hasMailbox(db: Queryable, address: MailAddress): Promise<boolean> {
  return Boolean((await db.query(`select from mcp_mail ${AT}`, address)).rowCount);
}

/** False if it was gone already. */
export async function removeMailbox(db: Queryable, address: MailAddress): Promise<boolean> {
  return Boolean((await db.query(`delete from mcp_mail ${AT}`, address)).rowCount);
}
