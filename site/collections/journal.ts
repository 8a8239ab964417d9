import { appendFileSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { parseJson } from '../json.ts';

const MIN_BYTES_TO_COMPACT = 1024 * 1024;

export function replaceFile(file: string, content: string): void {
  writeFileSync(`${file}.tmp`, content, { mode: 0o600 });
  renameSync(`${file}.tmp`, file);
}

export function readJournal<Entry>(file: string): Entry[] {
  // What follows the last newline was cut off by a crash, and was never acknowledged.
  const lines = readFileSync(file, 'utf8').split('\n').slice(0, -1);
  return lines.flatMap((line, index) => parseJson(line, `${file}, line ${index + 1},`) as Entry[]);
}

/** An append-only file. Each flush is one line, so its entries survive a crash together or not at all. */
export class Journal<Entry> {
  private pending: Entry[] = [];
  private mustRewrite = false;
  private room = 0;
  private removed = false;

  constructor(
    private readonly file: string,
    private readonly snapshot: () => Iterable<Entry>,
  ) {}

  add(entry: Entry): void {
    // Requests flush before they answer; this is for writes made later, from a timer.
    if (this.pending.push(entry) === 1) setImmediate(() => this.flushUnattended());
  }

  flush(): void {
    if (this.removed || (this.pending.length === 0 && !this.mustRewrite)) return;
    const line = `${JSON.stringify(this.pending)}\n`;
    this.room -= line.length;
    if (this.mustRewrite || this.room < 0) {
      this.rewrite();
      return;
    }
    this.pending = [];
    // A failed append may leave half a line, which nothing must follow.
    this.mustRewrite = true;
    appendFileSync(this.file, line);
    this.mustRewrite = false;
  }

  rewrite(): void {
    if (this.removed) return;
    this.pending = [];
    this.mustRewrite = true;
    const content = Array.from(this.snapshot(), (entry) => `${JSON.stringify([entry])}\n`).join('');
    replaceFile(this.file, content);
    this.mustRewrite = false;
    this.room = Math.max(MIN_BYTES_TO_COMPACT, 2 * content.length);
  }

  remove(): void {
    this.removed = true;
    rmSync(this.file, { force: true });
  }

  private flushUnattended(): void {
    try {
      this.flush();
    } catch (error) {
      console.error(error);
    }
  }
}
