import { ApiError } from '../api/errors.ts';

const MAX_BATCH_ITEMS = 500;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
const MAX_WAITING = 10_000;

interface Waiter<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/**
 * Items of one lane that arrive while its statement runs share the next one. An item never joins a statement
 * that has begun, so its result is as fresh as that of a statement of its own.
 */
export function batched<Item, Result>(
  work: (items: [Item, ...Item[]]) => Promise<Result[]>,
  bytesOf: (item: Item) => number = () => 0,
): (item: Item, lane?: string) => Promise<Result> {
  const lanes = new Map<string, Waiter<Item, Result>[]>();

  function takeBatch(waiters: Waiter<Item, Result>[]): Waiter<Item, Result>[] {
    let bytes = 0;
    const end = waiters.findIndex(({ item }, index) => {
      bytes += bytesOf(item);
      return index === MAX_BATCH_ITEMS || (index > 0 && bytes > MAX_BATCH_BYTES);
    });
    return waiters.splice(0, end < 0 ? waiters.length : end);
  }

  async function drain(lane: string, waiters: Waiter<Item, Result>[]): Promise<void> {
    while (waiters.length > 0) {
      const batch = takeBatch(waiters);
      try {
        const results = await work(batch.map(({ item }) => item) as [Item, ...Item[]]);
        for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    lanes.delete(lane);
  }

  return (item, lane = '') =>
    new Promise((resolve, reject) => {
      const waiters = lanes.get(lane);
      if (!waiters) {
        const first = [{ item, resolve, reject }];
        lanes.set(lane, first);
        void drain(lane, first);
      } else if (waiters.length < MAX_WAITING) waiters.push({ item, resolve, reject });
      else reject(new ApiError('unavailable', 'too many calls are waiting for the database; send this one again'));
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
