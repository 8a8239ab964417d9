import {
  chmodSync,
  closeSync,
  constants,
  copyFileSync,
  existsSync,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { causeOf } from '../../../lib/cause.ts';
import { ignoring } from '../ignore.ts';
import { BadData, checkSize, MAX_STATE_BYTES } from '../limits.ts';
import { type Look, type LookRequest, locate, MidWrite, stampOf, statOf, unlessMissing } from '../look.ts';
import type { Write } from '../records.ts';
import { recall, remember } from '../scratch.ts';
import { Connection } from './connection.ts';
import { Pages, withFile } from './pages.ts';
import { writesIn } from './tables.ts';

/** Of the index of the write-ahead log. Every commit changes it. */
const INDEX_HEADER_BYTES = 48;

/** Stays the same only while the database does. */
function stampOfDatabase(path: string): string | undefined {
  const now = Date.now();
  const [main, log, index, journal] = ['', '-wal', '-shm', '-journal'].map((suffix) => statOf(path + suffix));
  if ([log, index, journal].some((stats) => stats && !stats.isFile())) throw new Error('its journal is not a file');
  checkSize(Number(main?.size ?? 0) + Number(log?.size ?? 0), MAX_STATE_BYTES);
  const stamp = main && stampOf(main, now);
  if (!stamp || !log) return stamp;
  const header = Buffer.alloc(INDEX_HEADER_BYTES);
  const isRead = unlessMissing(() => withFile(`${path}-shm`, 'r', (file) => readSync(file, header)));
  return isRead ? `${stamp} ${log.ino} ${log.size} ${log.mtimeNs} ${header.toString('hex')}` : undefined;
}

/** SQLite's words for these do not name the cause. */
function explained(error: unknown): unknown {
  const cause = causeOf(error);
  if (cause.includes('database is locked')) return new MidWrite('the database stays locked');
  if (cause.includes('readonly database'))
    return new MidWrite('a write was cut off, and the app has not rolled it back');
  if (cause.includes('same text encoding')) return new Error('its text encoding is UTF-16, and only UTF-8 can be read');
  if (cause.includes('no query solution'))
    return new Error("a WITHOUT ROWID table is ordered by the app's own collation");
  return /not a database|is malformed|is corrupt/.test(cause) ? new BadData(cause) : error;
}

function takeSnapshot(path: string | undefined, snapshot: string): void {
  // The copy may be torn, or lack what is in the log. `advance` mends it.
  if (path) copyFileSync(path, snapshot, constants.COPYFILE_FICLONE);
  else writeFileSync(snapshot, '');
  chmodSync(snapshot, 0o600);
}

/** Gives the writes since the last look, and brings the snapshot up to date. */
function advance(request: LookRequest, live: Pages, path: string, stamp: string | undefined): Write[] {
  return withFile(path, 'r+', (file) => {
    const changed = live.changedSince(file, !request.isFirst);
    const last = request.isFirst ? undefined : new Pages(live.db, 'last', { path, file });
    const hasChanged = last && (changed.size > 0 || last.count !== live.count);
    const writes = hasChanged ? writesIn(last, live, changed, ignoring(request.ignore)) : [];
    // A snapshot that is only partly brought up to date must never be used.
    renameSync(path, `${path}.partial`);
    live.copyTo(file, changed);
    remember(request, stamp);
    renameSync(`${path}.partial`, path);
    return writes;
  });
}

export const lookAtSqlite: Look = (request) => {
  const path = locate(request, 'file');
  const stamp = path && stampOfDatabase(path);
  if (stamp && stamp === recall(request)) return [];
  const snapshot = join(request.scratchDir, 'snapshot.db');
  if (request.isFirst) takeSnapshot(path, snapshot);
  if (!existsSync(snapshot)) throw new Error('the snapshot of it was lost, perhaps to a full disk');

  // Closing any descriptor of a file drops the process's locks on it, so this one outlives the connection.
  const source = path ? { path, file: openSync(path, 'r') } : undefined;
  let db: Connection | undefined;
  try {
    db = new Connection(request.isFirst ? { live: path } : { live: path, last: snapshot });
    if (source && fstatSync(source.file, { bigint: true }).ino !== statOf(source.path)?.ino) {
      throw new MidWrite('it keeps being replaced');
    }
    return advance(request, new Pages(db, 'live', source), snapshot, stamp);
  } catch (error) {
    throw explained(error);
  } finally {
    db?.close();
    if (source) closeSync(source.file);
  }
};
