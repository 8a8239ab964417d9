// PGlite runs in a thread of its own, so that its queries and syncs hold up no request and a crash ends nothing else.

import { on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { openEngine } from './pglite-engine.ts';

export type ThreadRequest = Uint8Array[] | 'close';
/** Answers come in the order of their requests. */
export type ThreadReply = { answer: Uint8Array } | { crash: string };

const port = parentPort as MessagePort;
const reply = (message: ThreadReply): void => port.postMessage(message);

const engine = await openEngine(workerData, (cause) => {
  reply({ crash: cause });
  // This ends only the thread, and closes its files.
  process.exit(1);
});
for await (const [request] of on(port, 'message') as AsyncIterable<[ThreadRequest]>) {
  if (request === 'close') break;
  reply({ answer: await engine.run(request) });
}
await engine.close();
process.exit(0);
