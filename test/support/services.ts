import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { pino } from 'pino';
import { startPostgres } from '../../cli/embedded/postgres.ts';
import { findTemporal, startTemporal } from '../../cli/embedded/temporal.ts';
import { connectServices } from '../../cli/services.ts';
import { atExit } from './hooks.ts';
import { requirePostgres } from './programs.ts';

// While test files load, so that no test's timeout covers an install.
await Promise.all([findTemporal(console.log), requirePostgres()]);

export function scratchDir() {
  const dir = mkdtempSync(join(tmpdir(), 'stagecue-test-'));
  atExit(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

function once(start) {
  let started;
  return () => {
    started ??= start().then((child) => {
      atExit(child.stop);
      return child;
    });
    return started;
  };
}

/** One real Temporal server and one real Postgres serve the whole run. */
export const sharedTemporal = once(() => startTemporal(scratchDir(), console.log));
const sharedPostgres = once(() => startPostgres(scratchDir()));

/** Addresses of an empty installation: its own database, and so its own task queue. */
export async function freshAddresses() {
  const [temporal, postgres] = await Promise.all([sharedTemporal(), sharedPostgres()]);
  const name = `test_${randomUUID().slice(0, 8)}`;
  const admin = new pg.Client(postgres.url);
  await admin.connect();
  await admin.query(`create database ${name}`);
  await admin.end();
  return { temporal: temporal.address, database: { url: new URL(name, postgres.url).href } };
}

/** Connects as one process would. `logLines` holds everything that it logged. */
export async function connect(addresses) {
  const logLines = [];
  const write = (line) => {
    logLines.push(line);
    if (process.env.TEST_LOG) process.stderr.write(line);
  };
  return { ...(await connectServices(addresses, pino({ level: 'debug' }, { write }))), logLines };
}
