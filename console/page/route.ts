import { sharedValue } from './shared-value.ts';

/** What a view is narrowed to, and where in it the reader is. A name with no value is left out. */
export type Params = Record<string, string | null | undefined>;

function segmentsOf(path: string): string[] {
  try {
    return path.split('/').slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [path];
  }
}

/** The address's fragment up to any `?`, split at its slashes. */
export const route = sharedValue<string[]>([]);

/** What follows the `?`. */
export const params = sharedValue<Record<string, string | undefined>>({});

export function followAddress(): void {
  const [path = '', query] = location.hash.split(/\?(.*)/s);
  route.set(segmentsOf(path));
  params.set(Object.fromEntries(new URLSearchParams(query)));
}

export const href = (...segments: string[]): string => `#/${segments.map(encodeURIComponent).join('/')}`;

export function withParams(address: string, given: Params): string {
  const query = String(new URLSearchParams(Object.entries(given).filter(([, value]) => value) as string[][]));
  return query ? `${address}?${query}` : address;
}

export const go = (...segments: string[]): void => location.assign(href(...segments));

/** Goes to the newest page unless `changes` names another. It adds no step for Back, which returns to the view as it was left. */
export function setParams(changes: Params): void {
  history.replaceState(null, '', withParams(href(...route.get()), { ...params.get(), pages: undefined, ...changes }));
  followAddress();
}
