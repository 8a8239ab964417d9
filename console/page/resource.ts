import { useEffect, useState } from 'preact/hooks';
import { type ApiError, get, type Query } from './api.ts';

export interface Resource<T> {
  data?: T;
  error?: ApiError;
}

/** After a failure, even what never changes is read again this soon. */
const RETRY_MS = 3000;
const REFRESH = 'stagecue:refresh';

/** Has everything on the page read again now. */
export const refresh = (): void => void dispatchEvent(new Event(REFRESH));

document.addEventListener('visibilitychange', refresh);

/**
 * Reads now, and again `everyMs` after each answer. A hidden tab reads nothing, since reading keeps a rollout alive.
 * The last data stays through a failure, unless the thing is gone.
 */
export function useResource<T>(read: (last?: T) => Promise<T>, inputs: unknown[], everyMs: number): Resource<T> {
  const [resource, setResource] = useState<Resource<T>>({});
  useEffect(() => {
    let timer: number | undefined;
    let data: T | undefined;
    let newest = 0;
    async function load(): Promise<void> {
      clearTimeout(timer);
      if (document.hidden) return;
      const mine = ++newest;
      const outcome = await read(data).then(
        (fresh): Resource<T> => ({ data: fresh }),
        (error: ApiError) => ({ error, data: error.status === 404 ? undefined : data }),
      );
      if (mine !== newest) return;
      if (outcome.data !== data || outcome.error) setResource(outcome);
      else setResource((shown) => (shown.error ? outcome : shown));
      data = outcome.data;
      timer = window.setTimeout(load, outcome.error ? Math.min(everyMs, RETRY_MS) : everyMs);
    }
    void load();
    addEventListener(REFRESH, load);
    return () => {
      newest++;
      clearTimeout(timer);
      removeEventListener(REFRESH, load);
    };
  }, inputs);
  return resource;
}

/** Keeps reading one address, and starts anew when the query changes. */
export const useGet = <T>(target: string, everyMs: number, query: Query = {}): Resource<T> =>
  useResource(() => get<T>(target, query), [JSON.stringify(query)], everyMs);
