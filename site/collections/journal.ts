import { appendFileSync, readFileSync, rmSync, truncateSync } from 'node:fs';
import { parseJson } from '../json.ts';
import { replaceFile, syncFile, tryTo } from './files.ts';

const MIN_BYTES_TO_COMPACT = 1024 * 1024;

export function readJournal<Entry>(file: string): Entry[] {
  // What follows the last newline was cut off by a crash, and was never acknowledged.
  const lines = readFileSync(file, 'utf8').split('\n').slice(0, -1);
  return lines.flatMap((line, index) => parseJson(line, `${file}, line ${index + 1},`) as Entry[]);
}

/** An append-only file. A method that throws leaves the entries in it as they were. */
export class Journal<Entry> {
  private size = 0;
  /** Zero while the file may end in half a line, which nothing must follow. */
  private sizeToRewriteAt = 0;
  private removed = false;
  private lastSync: Promise<unknown> = Promise.resolve();
  private nextSync?: Promise<void>;

  constructor(
    private readonly file: string,
    private readonly snapshot: () => Iterable<Entry>,
  ) {}

  /** The entries make one line, so they survive a crash together or not at all. The snapshot must already have them. */
  append(entries: Entry[]): void {
    if (this.removed) return;
    const line = Buffer.from(`${JSON.stringify(entries)}\n`);
    if (this.size + line.length > this.sizeToRewriteAt) {
      this.rewrite();
      return;
    }
    try {
      appendFileSync(this.file, line);
      this.size += line.length;
    } catch (error) {
      this.sizeToRewriteAt = 0;
      tryTo(() => truncateSync(this.file, this.size));
      throw error;
    }
  }

  rewrite(): void {
    if (this.removed) return;
    const content = Array.from(this.snapshot(), (entry) => `${JSON.stringify([entry])}\n`).join('');
    replaceFile(this.file, content);
    this.size = Buffer.byteLength(content);
    this.sizeToRewriteAt = this.size + Math.max(MIN_BYTES_TO_COMPACT, 2 * this.size);
  }

  /** Resolves when what was appended would survive a power cut. Callers who come during one sync share the next. */
  sync(): Promise<void> {
    if (!this.nextSync) {
      this.nextSync = this.lastSync.then(() => {
        this.nextSync = undefined;
        return syncFile(this.file);
      });
      this.lastSync = this.nextSync.catch(() => {});
    }
    return this.nextSync;
  }

  remove(): void {
    rmSync(this.file, { force: true });
    this.removed = true;
  }
}
