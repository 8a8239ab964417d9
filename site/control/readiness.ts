import type { Copy } from '../collections/copy.ts';
import { openStore } from '../collections/store.ts';
import type { Runtime } from '../runtime.ts';

const CHECK_TIMEOUT_MS = 10_000;

/** The names of the ready checks that are falsy, throw or are overdue. */
export async function failingChecks({ options, universes }: Runtime, copy: Copy): Promise<string[]> {
  const store = openStore(copy, universes.schemas, { actor: 'world' });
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
