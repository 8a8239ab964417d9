import { openStore } from '../collections/store.ts';
import { Transaction } from '../collections/transaction.ts';
import { MAIN_SID, type Universe } from '../collections/universe.ts';
import type { Runtime } from '../runtime.ts';

const CHECK_TIMEOUT_MS = 10_000;

/** The names of the ready checks that are falsy, throw or are overdue. */
export async function failingChecks({ options, universes }: Runtime, universe: Universe): Promise<string[]> {
  const store = openStore(new Transaction(universe, MAIN_SID), universes.schemas, { actor: 'world' });
  const outcomes = Object.entries(options.ready ?? {}).map(async ([name, check]) => {
    let timer: NodeJS.Timeout | undefined;
    const overdue = new Promise<false>((resolve) => {
      timer = setTimeout(resolve, CHECK_TIMEOUT_MS, false);
    });
    try {
      return (await Promise.race([check({ store }), overdue])) ? [] : [name];
    } catch {
      return [name];
    } finally {
      clearTimeout(timer);
    }
  });
  return (await Promise.all(outcomes)).flat();
}
