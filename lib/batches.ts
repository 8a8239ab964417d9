const MAX_BATCH_ITEMS = 500;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
const MAX_WAITING = 10_000;

/** So many wait for a batch that no more are taken. */
export class TooManyWaiting extends Error {}

interface Waiter<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** The first items of a queue that fit in one statement, and always at least one. */
export function nextBatch<Item>(queue: Item[], maxSize: number, sizeOf: (item: Item) => number): Item[] {
  let size = 0;
  return queue.slice(0, MAX_BATCH_ITEMS).filter((item, index) => {
    size += sizeOf(item);
    return index === 0 || size <= maxSize;
  });
}

/**
 * Items of one key that arrive while its statement runs go in the next one. An item never joins a statement
 * that has begun, so its result is as fresh as that of a statement of its own.
 */
export function batched<Item, Result>(
  work: (items: [Item, ...Item[]]) => Promise<Result[]>,
  bytesOf: (item: Item) => number = () => 0,
): (item: Item, key?: string) => Promise<Result> {
  const queues = new Map<string, Waiter<Item, Result>[]>();

  async function drain(key: string, waiters: Waiter<Item, Result>[]): Promise<void> {
    while (waiters.length > 0) {
      const batch = nextBatch(waiters, MAX_BATCH_BYTES, ({ item }) => bytesOf(item));
      waiters.splice(0, batch.length);
      try {
        const results = await work(batch.map(({ item }) => item) as [Item, ...Item[]]);
        for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    queues.delete(key);
  }

  return (item, key = '') =>
    new Promise((resolve, reject) => {
      const waiters = queues.get(key);
      if (!waiters) {
        const first = [{ item, resolve, reject }];
        queues.set(key, first);
        void drain(key, first);
      } else if (waiters.length < MAX_WAITING) waiters.push({ item, resolve, reject });
      else reject(new TooManyWaiting('too many calls are waiting for the database; send this one again'));
    });
}

/** Reads rows by id on one connection at most, however many callers guess at ids and secrets. */
export const batchedById = <Row extends { id: string }>(
  read: (ids: string[]) => Promise<Row[]>,
): ((id: string) => Promise<Row | undefined>) =>
  batched(async (ids: string[]) => {
    const rows = new Map((await read(ids)).map((row) => [row.id, row]));
    return ids.map((id) => rows.get(id));
  });
