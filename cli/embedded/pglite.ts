import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { type DatabaseAddress, packageRoot } from '../../store/database.ts';
import { UserError } from '../errors.ts';
import type { Child } from './children.ts';
import { PgliteConnection, type RunMessages } from './pglite-connection.ts';
import type { ThreadReply, ThreadRequest } from './pglite-thread.ts';

interface Thread {
  run: RunMessages;
  /** Gives the error with which calls fail from then on. */
  ended: Promise<Error>;
  close(): Promise<unknown>;
}

const THREAD_FILE = join(packageRoot, 'dist', 'cli', 'embedded', 'pglite-thread.js');
/** Opening costs most of a second of a core, and fails for as long as the disk is full. */
const REOPEN_DELAY_MS = 1000;
/** Postgres's own code for a connection that a crash has ended. */
const CRASH_SHUTDOWN = '57P02';

function startThread(folder: string): Thread {
  const worker = new Worker(THREAD_FILE, { workerData: folder });
  const send = (request: ThreadRequest): void => worker.postMessage(request);
  const waiting: { resolve(answer: Uint8Array): void; reject(error: Error): void }[] = [];
  let cause = 'it was closed';
  let failure: Error | undefined;
  worker.on('message', (reply: ThreadReply) => {
    if ('crash' in reply) cause = reply.crash;
    else waiting.shift()?.resolve(Buffer.from(reply.answer.buffer, reply.answer.byteOffset, reply.answer.length));
  });
  worker.on('error', (error) => {
    cause = error.message;
  });
  const ended = new Promise<Error>((resolve) =>
    worker.once('exit', () => {
      failure = Object.assign(new Error(`PGlite stopped: ${cause}`), { code: CRASH_SHUTDOWN });
      for (const { reject } of waiting.splice(0)) reject(failure);
      resolve(failure);
    }),
  );
  return {
    ended,
    run: (messages) =>
      new Promise((resolve, reject) => {
        if (failure) return reject(failure);
        waiting.push({ resolve, reject });
        send(messages);
      }),
    close() {
      send('close');
      return ended;
    },
  };
}

/** Opens PGlite, and opens it again whenever it crashes. It has no port or socket: only `stream` reaches it. */
export async function startPglite(folder: string): Promise<Child & DatabaseAddress> {
  let thread = startThread(folder);
  let connection: PgliteConnection | undefined;
  let reopening: NodeJS.Timeout | undefined;
  let isStopped = false;
  await thread.run([]).catch((error) => {
    throw new UserError(`Cannot open ${folder} (${error.message}). Try another --data, or set DATABASE_URL.`);
  });

  function reopenAfter(failure: Error): void {
    connection?.destroy(failure);
    if (isStopped) return;
    reopening = setTimeout(() => {
      thread = startThread(folder);
      void thread.ended.then(reopenAfter);
    }, REOPEN_DELAY_MS);
  }
  void thread.ended.then(reopenAfter);

  return {
    // It only names the user and the database, and keeps PGSSLMODE from applying.
    url: 'postgres://postgres@pglite.invalid/postgres?sslmode=disable',
    singleSession: true,
    stream() {
      connection?.destroy();
      connection = new PgliteConnection(thread.run);
      return connection;
    },
    async stop() {
      isStopped = true;
      clearTimeout(reopening);
      await thread.close();
    },
  };
}
