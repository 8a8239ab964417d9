// Compares a database with its snapshot page by page. The layout is that of https://sqlite.org/fileformat2.html.
import { closeSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from 'node:fs';
import { unlessMissing } from '../look.ts';
import type { Connection } from './connection.ts';

const WAL_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
/** A multiple of every page size, and small enough to stay in the processor's cache. */
const CHUNK_BYTES = 128 * 1024;
const liveChunk = Buffer.alloc(CHUNK_BYTES);
const lastChunk = Buffer.alloc(CHUNK_BYTES);

export function withFile<T>(path: string, flags: string, use: (file: number) => T): T {
  const file = openSync(path, flags);
  try {
    return use(file);
  } finally {
    closeSync(file);
  }
}

/** Every page that has a frame in the write-ahead log, committed or not. */
function pagesInLog(log: number, pageSize: number): Set<number> {
  const pages = new Set<number>();
  const { size } = fstatSync(log);
  const number = Buffer.alloc(4);
  for (let at = WAL_HEADER_BYTES; at < size; at += FRAME_HEADER_BYTES + pageSize) {
    if (readSync(log, number, 0, 4, at) === 4) pages.add(number.readUInt32BE());
  }
  return pages;
}

/**
 * The pages in which the connection's view of the database differs from the snapshot. While its read is open,
 * a page that is not in the log cannot change in the file, so those are read directly, which is much quicker.
 */
export function changedPages(db: Connection, live: { path: string; file: number }, snapshot: number): Set<number> {
  const pageSize = db.pragma('live', 'page_size');
  const pageCount = db.pragma('live', 'page_count');
  const logged = unlessMissing(() => withFile(`${live.path}-wal`, 'r', (log) => pagesInLog(log, pageSize)));
  const changed = new Set<number>();
  for (let first = 1; first <= pageCount; first += CHUNK_BYTES / pageSize) {
    const liveBytes = readSync(live.file, liveChunk, 0, CHUNK_BYTES, (first - 1) * pageSize);
    const lastBytes = readSync(snapshot, lastChunk, 0, CHUNK_BYTES, (first - 1) * pageSize);
    const isSame = liveBytes === lastBytes && liveChunk.equals(lastChunk);
    for (let page = first, at = 0; page <= pageCount && at < CHUNK_BYTES; page++, at += pageSize) {
      const end = at + pageSize;
      if (end > lastBytes) changed.add(page);
      else if (logged?.has(page)) {
        if (db.page('live', page).compare(lastChunk, at, end) !== 0) changed.add(page);
      } else if (!isSame && (end > liveBytes || liveChunk.compare(lastChunk, at, end, at, end) !== 0))
        changed.add(page);
    }
  }
  return changed;
}

export function copyPages(db: Connection, pages: Set<number>, snapshot: number): void {
  const pageSize = db.pragma('live', 'page_size');
  for (const page of pages) {
    const written = writeSync(snapshot, db.page('live', page), 0, pageSize, (page - 1) * pageSize);
    if (written < pageSize) throw new Error('the disk is full');
  }
  ftruncateSync(snapshot, db.pragma('live', 'page_count') * pageSize);
}
