import type { Admin } from '../envs/admin.ts';
import type { Barriers } from './barrier/barriers.ts';
import type { Recorder } from './barrier/recorder.ts';
import type { Threads } from './barrier/threads.ts';
import type { WriteQueue } from './barrier/write-queue.ts';
import type { EnvCache } from './cache/cache.ts';
import type { Authority } from './hosts/authority.ts';

/** The parts of one running gateway. */
export interface GatewayContext extends Admin {
  envs: EnvCache;
  recorder: Recorder;
  authority: Authority;
  barriers: Barriers;
  threads: Threads;
  writeQueue: WriteQueue;
}
