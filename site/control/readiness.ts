import { setTimeout as sleep } from 'node:timers/promises';
import { openStore } from '../collections/store.ts';
import { Transaction } from '../collections/transaction.ts';
import { MAIN_SID, type Universe } from '../collections/universe.ts';
import type { Runtime } from '../runtime.ts';

const CHECK_TIMEOUT_MS = 10_000;

/** The names of the ready checks that are falsy, throw or are overdue. */
export async function failingChecks({ options, universes }: Runtime, universe: Universe): Promise<string[]> {
  const store = openStore(new Transaction(universe, MAIN_SID), universes.schemas, { actor: 'world' });
  const outcomes = Object.entries(options.ready ?? {}).map(async ([name, check]) => {
    try {
      return (await Promise.race([check({ store }), sleep(CHECK_TIMEOUT_MS, false, { ref: false })])) ? [] : [name];
    } catch {
      return [name];
    }
  });
  return (await Promise.all(outcomes)).flat();
}
