import type { Logger } from 'pino';
import { repeat } from '../lib/repeat.ts';
import { countRefusedCalls, type Refused } from '../store/automations/failures.ts';
import type { Database } from '../store/database.ts';

export interface Refusals {
  /** The owner is an automation, or an account for its GitHub address. It must exist. */
  count(ownerId: string, cause: string): void;
  stop(): Promise<void>;
}

/** Anyone can make these calls, so a flood of them costs one statement a second. */
export function countRefusals(db: Database, log: Logger): Refusals {
  let unsaved = new Map<string, Refused>();
  async function save(): Promise<void> {
    const counted = unsaved;
    unsaved = new Map();
    if (counted.size > 0) await countRefusedCalls(db, counted);
  }
  const saving = repeat('count refused calls', 1000, log, save);
  return {
    count(ownerId, lastCause) {
      const count = (unsaved.get(ownerId)?.count ?? 0) + 1;
      unsaved.set(ownerId, { count, lastAt: new Date().toISOString(), lastCause });
    },
    stop: () =>
      saving
        .stop()
        .then(save)
        .catch(() => {}),
  };
}
