import { useLayoutEffect, useState } from 'preact/hooks';

export interface SharedValue<T> {
  get(): T;
  set(value: T): void;
  /** As `get`, and draws the component again when the value changes. */
  use(): T;
}

export function sharedValue<T>(current: T): SharedValue<T> {
  const readers = new Set<(value: T) => void>();
  return {
    get: () => current,
    set(value) {
      current = value;
      for (const tell of readers) tell(value);
    },
    use() {
      const [, tell] = useState(current);
      useLayoutEffect(() => {
        readers.add(tell);
        return () => void readers.delete(tell);
      }, []);
      return current;
    },
  };
}
