// What a worker does between SIGTERM and its stop.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/common';
import type { Logger } from 'pino';

const LOOK_AGAIN_MS = 500;

/** Counts the runs that this worker has, and turns new ones down once it is closed. */
export class RunIntake {
  inHand = 0;
  isClosed = false;

  readonly admit = <T>(attempt: () => Promise<T>): Promise<T> => {
    if (this.isClosed) throw ApplicationFailure.create({ message: 'the worker is stopping', category: 'BENIGN' });
    this.inHand++;
    return attempt().finally(() => this.inHand--);
  };
}

/** Resolves once no run and no rollout depends on this worker. It serves envs meanwhile, since they need that to end. */
export async function windDown(
  runs: RunIntake,
  copies: { windDown(): Promise<void>; countInUse(): Promise<number> },
  log: Logger,
  stopping: AbortSignal,
): Promise<void> {
  runs.isClosed = true;
  await copies.windDown();
  for (let isFirst = true; !stopping.aborted; isFirst = false) {
    // Unknown while Postgres is away.
    const inUse = await copies.countInUse().catch(() => null);
    if (runs.inHand === 0 && inUse === 0) return;
    if (isFirst)
      log.info({ runs: runs.inHand, copies: inUse }, 'Letting runs and rollouts end. A second signal stops at once');
    await sleep(LOOK_AGAIN_MS);
  }
}
