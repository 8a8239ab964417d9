import { setFlagsFromString } from 'node:v8';

/** Relaying large bodies makes and drops tens of megabytes of buffers, several times a second. */
export function tuneForLargeBodies(): void {
  // V8 counts those against the heap's room to grow. After a quiet spell it leaves so little that each 64 MB
  // would cost a full collection.
  setFlagsFromString('--heap-growing-percent=200');
  // Once glibc has freed a block of this size, it keeps freed memory for reuse, and is spared a page fault for
  // every 4 KiB. The block is never touched, so it takes no memory itself.
  Buffer.allocUnsafeSlow(31 * 1024 * 1024);
}
