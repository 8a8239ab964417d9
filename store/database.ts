import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { Duplex } from 'node:stream';
import { runner } from 'node-pg-migrate';
import pg from 'pg';
import type { Logger } from 'pino';

export type Database = pg.Pool;
export type Queryable = Pick<pg.Pool, 'query'>;

export interface DatabaseAddress {
  url: string;
  /** PGlite has one session, so it gets one connection. Never use the pool inside a transaction. */
  singleSession?: boolean;
  /** No other process uses it, so none needs word of a change. */
  isPrivate?: boolean;
  /** Makes a connection to a database inside this process, in place of a socket. */
  stream?(): Duplex;
}

export const packageRoot: string = dirname(createRequire(import.meta.url).resolve('stagecue/package.json'));

const POOL_SIZE = 10;
const CONNECT_TIMEOUT_MS = 5000;
const QUERY_TIMEOUT_MS = 30_000;
/** A paused process must not keep an env's rows locked. PgBouncer would refuse this as a setting of the connection. */
const BEGIN = "begin; set local idle_in_transaction_session_timeout = '10s'";

/** Connects and brings the schema up to date. Any number of processes may do so at once. */
export async function openDatabase(address: DatabaseAddress, log: Logger): Promise<Database> {
  const db = new pg.Pool({
    connectionString: address.url,
    stream: address.stream,
    max: address.singleSession ? 1 : POOL_SIZE,
    idleTimeoutMillis: address.singleSession ? 0 : 60_000,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    query_timeout: QUERY_TIMEOUT_MS,
    keepAlive: true,
    // Counters and sequence numbers are bigint, and stay far below 2^53.
    types: {
      getTypeParser: (oid, format) => (oid === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(oid, format)),
    },
  });
  // Without a listener, a connection lost between two queries would end the process.
  db.on('connect', (client) => client.on('error', (error) => log.debug(`Postgres connection lost: ${error.message}`)));
  db.on('error', (error) => db.ending || log.warn(`Postgres connection lost: ${error.message}`));
  try {
    await migrate(db);
  } catch (error) {
    await db.end();
    throw error;
  }
  return db;
}

/** Earlier versions named their table `migrations`, as many other tools do. */
async function hasOldMigrationsTable(db: Queryable): Promise<boolean> {
  const readable = await db.query("select where has_table_privilege(to_regclass('public.migrations'), 'select')");
  const ours = "select from public.migrations m where to_json(m) ->> 'name' = '001_installation'";
  return Boolean(readable.rowCount && (await db.query(ours)).rowCount);
}

async function migrate(db: Database): Promise<void> {
  const client = await db.connect();
  try {
    await runner({
      dbClient: client,
      dir: join(packageRoot, 'store', 'migrations'),
      direction: 'up',
      migrationsTable: (await hasOldMigrationsTable(client)) ? 'migrations' : 'stagecue_migrations',
      advisoryLockMode: 'wait',
      singleTransaction: true,
      log: () => {},
    });
  } finally {
    client.release();
  }
}

export async function transaction<T>(db: Database, work: (tx: Queryable) => Promise<T>): Promise<T> {
  const client = await db.connect();
  let broken = false;
  try {
    await client.query(BEGIN);
    const result = await work(client);
    await client.query('commit');
    return result;
  } catch (error) {
    await client.query('rollback').catch(() => {
      broken = true;
    });
    throw error;
  } finally {
    client.release(broken);
  }
}

/** Each database has its own queue, so several installations can share a Temporal namespace. */
export async function readTaskQueue(db: Database): Promise<string> {
  const { rows } = await db.query('select id from installation');
  return `stagecue-${rows[0].id}`;
}
