// The only file that knows PGlite. It hooks two of its internals, which is why its version is pinned.

import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { type Extension, PGlite, protocol } from '@electric-sql/pglite';

export interface Engine {
  /** Runs whole messages of Postgres's protocol, and gives the bytes that answer them. */
  run(messages: Uint8Array[]): Promise<Uint8Array>;
  close(): Promise<void>;
}

/** The part of Emscripten's file system that passes Postgres's calls on to Node. */
interface NodeFiles {
  stream_ops: { fsync?(file: { nfd: number }): number };
  tryFSOperation(operation: () => void): void;
}

/** The exit status by which PGlite leaves a query that raised an ordinary error. */
const QUERY_FAILED = 100;

/** PGlite makes no checkpoints of its own, so its log would fill the disk, and all be replayed after a crash. */
const CHECKPOINT_EVERY_MS = 60_000;
/** ReadyForQuery, outside a transaction. */
const IDLE = Buffer.from('Z\0\0\0\x05I');

const START_PARAMS = [
  ...PGlite.defaultStartParams.filter((param) => param !== '-F'),
  // The default method, fdatasync, does nothing under Emscripten and has no hook.
  ...['fsync=on', 'wal_sync_method=fsync'].flatMap((setting) => ['-c', setting]),
];

/** Emscripten's fsync does nothing unless the file system has one. As an extension it is there for crash recovery too. */
const realFsync: Extension = {
  name: 'fsync',
  async setup(_db, options) {
    const addFsync = ({ NODEFS: files }: { NODEFS: NodeFiles }): void => {
      files.stream_ops.fsync = ({ nfd }) => {
        files.tryFSOperation(() => fs.fsyncSync(nfd));
        return 0;
      };
    };
    return { emscriptenOpts: { ...options, preRun: [...options.preRun, addFsync] } };
  },
};

function sync(path: string): void {
  const file = fs.openSync(path, 'r');
  try {
    fs.fsyncSync(file);
  } finally {
    fs.closeSync(file);
  }
}

/** Made aside, synced and renamed, so that neither a kill nor a power cut leaves half a database. */
async function create(folder: string): Promise<void> {
  const draft = `${folder}.new`;
  fs.rmSync(draft, { recursive: true, force: true });
  fs.mkdirSync(draft, { recursive: true, mode: 0o700 });
  await (await PGlite.create(draft)).close();
  for (const name of ['.', ...fs.readdirSync(draft, { recursive: true, encoding: 'utf8' })]) sync(join(draft, name));
  fs.renameSync(draft, folder);
  sync(dirname(folder));
}

/** `crash` must end the thread: after Postgres aborts, PGlite would go on running queries on its broken memory. */
export async function openEngine(folder: string, crash: (cause: string) => never): Promise<Engine> {
  if (!fs.existsSync(folder)) await create(folder);
  // The data folder has a lock of its own, and Postgres refuses to start if a crash left this one empty.
  fs.rmSync(join(folder, 'postmaster.pid'), { force: true });

  let complaint: string | undefined;
  const onStderr = (line: string): boolean => {
    complaint ??= /\b(?:PANIC|FATAL): +(.*)/.exec(line)?.[1];
    return false;
  };
  const fail = (error: unknown): never => crash(complaint ?? (error as Error).message);
  const db = await PGlite.create(folder, { startParams: START_PARAMS, extensions: { realFsync }, onStderr }).catch(
    fail,
  );

  const runMessage = db.Module._PostgresMainLoopOnce;
  db.Module._PostgresMainLoopOnce = () => {
    try {
      runMessage();
    } catch (error) {
      if ((error as { status?: number }).status !== QUERY_FAILED) fail(error);
      throw error;
    }
  };

  async function execute(messages: Uint8Array[]): Promise<Buffer> {
    const answer: Uint8Array[] = [];
    const onRawData = (bytes: Uint8Array): void => void answer.push(bytes.slice());
    for (const message of messages) await db.execProtocolRawStream(message, { onRawData, syncToFs: false }).catch(fail);
    return Buffer.concat(answer);
  }

  let checkpointAt = Date.now() + CHECKPOINT_EVERY_MS;
  return {
    async run(messages) {
      const answer = await execute(messages);
      if (Date.now() >= checkpointAt && IDLE.equals(answer.subarray(-IDLE.length))) {
        await execute([protocol.serialize.query('checkpoint')]);
        checkpointAt = Date.now() + CHECKPOINT_EVERY_MS;
      }
      return answer;
    },
    close: () => db.close(),
  };
}
