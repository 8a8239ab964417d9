// Reads and compares databases page by page. The layout is that of https://sqlite.org/fileformat2.html.
import { closeSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from 'node:fs';
import { unlessMissing } from '../look.ts';
import type { Connection, Side } from './connection.ts';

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
 * One side's pages, as the connection sees them. While its read is open, a page that is not in the log cannot change
 * in the file, so those are read from the file, which is many times quicker.
 */
export class Pages {
  readonly size: number;
  readonly count: number;
  private readonly logged: Set<number>;

  /** A database that is not there has no `source`. */
  constructor(
    readonly db: Connection,
    readonly side: Side,
    private readonly source?: { path: string; file: number },
  ) {
    this.size = db.pragma(side, 'page_size');
    this.count = source ? db.pragma(side, 'page_count') : 0;
    const readLog = (log: number): Set<number> => pagesInLog(log, this.size);
    this.logged = (source && unlessMissing(() => withFile(`${source.path}-wal`, 'r', readLog))) ?? new Set();
  }

  read(number: number): Buffer {
    if (number < 1 || number > this.count) throw new Error('the database is corrupt');
    if (this.logged.has(number)) {
      const sql = `SELECT data FROM sqlite_dbpage('${this.side}') WHERE pgno = CAST(? AS INTEGER)`;
      return Buffer.from(this.db.rows(sql, number)[0]?.[0] as ArrayBuffer);
    }
    const page = Buffer.alloc(this.size);
    this.readFile(page, number);
    return page;
  }

  /** The pages that differ from the snapshot's. If it `isAttached`, it must be a sound database. */
  changedSince(snapshot: number, isAttached: boolean): Set<number> {
    const { size, count, logged } = this;
    const changed = new Set(this.changedInLog(isAttached));
    for (let first = 1; first <= count; first += CHUNK_BYTES / size) {
      const liveBytes = this.readFile(liveChunk, first);
      const bytesInBoth = Math.min(liveBytes, readSync(snapshot, lastChunk, 0, CHUNK_BYTES, (first - 1) * size));
      if (bytesInBoth === CHUNK_BYTES && liveChunk.equals(lastChunk)) continue;
      for (let page = first, at = 0; page <= count && at < CHUNK_BYTES; page++, at += size) {
        const end = at + size;
        const isSame = end <= bytesInBoth && liveChunk.compare(lastChunk, at, end, at, end) === 0;
        if (!isSame && !logged.has(page)) changed.add(page);
      }
    }
    return changed;
  }

  copyTo(snapshot: number, changed: Set<number>): void {
    for (const page of changed) {
      const written = writeSync(snapshot, this.read(page), 0, this.size, (page - 1) * this.size);
      if (written < this.size) throw new Error('the disk is full');
    }
    ftruncateSync(snapshot, this.count * this.size);
  }

  private changedInLog(canCompare: boolean): number[] {
    const pages = [...this.logged].filter((page) => page >= 1 && page <= this.count);
    if (!canCompare || pages.length === 0) return pages;
    const dataOf = (side: Side): string => `(SELECT data FROM sqlite_dbpage('${side}') WHERE pgno = page.value)`;
    const sql = `SELECT value FROM json_each(?) AS page WHERE ${dataOf('live')} IS NOT ${dataOf('last')}`;
    return this.db.rows(sql, JSON.stringify(pages)).map(([page]) => Number(page));
  }

  private readFile(into: Buffer, firstPage: number): number {
    return this.source ? readSync(this.source.file, into, 0, into.length, (firstPage - 1) * this.size) : 0;
  }
}
