import { sharedValue } from './shared-value.ts';

function segmentsOf(hash: string): string[] {
  try {
    return hash.split('/').slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [hash];
  }
}

/** The address's fragment, split at its slashes. */
export const route = sharedValue<string[]>([]);

export const followAddress = (): void => route.set(segmentsOf(location.hash));

export const href = (...segments: string[]): string => `#/${segments.map(encodeURIComponent).join('/')}`;

export const go = (...segments: string[]): void => location.assign(href(...segments));
