import type { Admin } from '../envs/admin.ts';
import type { Barriers } from './barrier/barriers.ts';
import type { Judges } from './barrier/judges.ts';
import type { Recorder } from './barrier/recorder.ts';
import type { WriteQueue } from './barrier/write-queue.ts';
import type { EnvCache } from './cache/cache.ts';

/** The parts of one running gateway. */
export interface GatewayContext extends Admin {
  envs: EnvCache;
  recorder: Recorder;
  barriers: Barriers;
  judges: Judges;
  writeQueue: WriteQueue;
}
