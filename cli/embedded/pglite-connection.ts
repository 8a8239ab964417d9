import { Duplex } from 'node:stream';

export type RunMessages = (messages: Uint8Array[]) => Promise<Uint8Array>;

const TERMINATE = 'X'.charCodeAt(0);

function message(type: string, body = ''): Buffer {
  const bytes = Buffer.from(`${type}size${body}`);
  bytes.writeInt32BE(bytes.length - 1, 1);
  return bytes;
}

const query = (text: string): Buffer => message('Q', `${text}\0`);

/**
 * Undoes what the last connection left in the session. A Sync ends a query that failed midway, but would commit one
 * that had not failed, so a rollback comes on either side of it.
 */
const RESET = [query('rollback'), message('S'), query('rollback'), query('discard all')];

/** What `pg` takes for a socket. PGlite has one session, which each connection takes over as good as new. */
export class PgliteConnection extends Duplex {
  /** PGlite cannot wait for the rest of a message, so it only gets whole ones. */
  private unsent: Buffer = Buffer.alloc(0);
  private hasStarted = false;

  constructor(private readonly run: RunMessages) {
    super();
  }

  connect(): void {
    this.run(RESET).then(
      () => this.destroyed || this.emit('connect'),
      (error) => this.destroy(error),
    );
  }

  setNoDelay(): void {}
  setKeepAlive(): void {}
  ref(): void {}
  unref(): void {}

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error) => void): void {
    this.unsent = Buffer.concat([this.unsent, ...chunks.map(({ chunk }) => chunk)]);
    const messages = [...this.takeMessages()].filter(([type]) => type !== TERMINATE);
    this.run(messages).then((answer) => {
      this.push(answer);
      done();
    }, done);
  }

  override _final(done: () => void): void {
    done();
    this.destroy();
  }

  private *takeMessages(): Generator<Buffer> {
    for (;;) {
      // Only the first message has no type before its length.
      const lengthAt = this.hasStarted ? 1 : 0;
      if (this.unsent.length < lengthAt + 4) return;
      const end = lengthAt + this.unsent.readInt32BE(lengthAt);
      if (this.unsent.length < end) return;
      yield this.unsent.subarray(0, end);
      this.unsent = this.unsent.subarray(end);
      this.hasStarted = true;
    }
  }
}
