/** The promise's value, or undefined if it takes longer than `ms`. The work itself goes on. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    // setTimeout fires at once when given more than it can count.
    const timer = setTimeout(() => resolve(undefined), Math.min(Math.max(ms, 0), 2 ** 31 - 1));
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Each call gets a run of `work` that starts after it; calls made during a run share the next one. */
export function coalesced(work: () => Promise<void>): () => Promise<void> {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<void> | undefined;
  return () => {
    if (!next) {
      next = current.then(() => {
        next = undefined;
        return work();
      });
      current = next.catch(() => {});
    }
    return next;
  };
}
