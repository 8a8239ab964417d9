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
import { checkSize, MAX_STATE_BYTES } from '../limits.ts';
import { type Look, locate, MidWrite, stampOf, statOf, unlessMissing } from '../look.ts';
import { recall, remember } from '../scratch.ts';
import { Connection } from './connection.ts';
import { changedPages, copyPages, withFile } from './pages.ts';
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

export const lookAtSqlite: Look = (request) => {
  const path = locate(request, 'file');
  const stamp = path && stampOfDatabase(path);
  if (stamp && stamp === recall(request)) return [];

  const snapshot = join(request.scratchDir, 'snapshot.db');
  if (request.isFirst && path) {
    // The copy may be torn, or lack what is in the log. The comparison below mends it.
    copyFileSync(path, snapshot, constants.COPYFILE_FICLONE);
    chmodSync(snapshot, 0o600);
  } else if (request.isFirst) writeFileSync(snapshot, '');
  else if (!existsSync(snapshot)) throw new Error('the snapshot of it was lost, perhaps to a full disk');

  // Closing any descriptor of a file drops the process's locks on it, so this one outlives the connection.
  const live = path ? { path, file: openSync(path, 'r') } : undefined;
  try {
    const db = new Connection(request.isFirst ? { live: path } : { live: path, last: snapshot });
    try {
      if (live && fstatSync(live.file, { bigint: true }).ino !== statOf(live.path)?.ino) {
        throw new MidWrite('it keeps being replaced');
      }
      return withFile(snapshot, 'r+', (file) => {
        const changed = live ? changedPages(db, live, file) : new Set<number>();
        const isSame = request.isFirst || (changed.size === 0 && db.pragma('live', 'page_count') > 0);
        const writes = isSame ? [] : writesIn(db, changed, ignoring(request.ignore));
        // A snapshot that is only partly brought up to date must never be used.
        renameSync(snapshot, `${snapshot}.partial`);
        copyPages(db, changed, file);
        remember(request, stamp);
        renameSync(`${snapshot}.partial`, snapshot);
        return writes;
      });
    } finally {
      db.close();
    }
  } catch (error) {
    throw /database is locked/.test(causeOf(error)) ? new MidWrite('the database stays locked') : error;
  } finally {
    if (live) closeSync(live.file);
  }
};
