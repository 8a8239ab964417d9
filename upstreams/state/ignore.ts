import { namedBy } from '../../lib/name-patterns.ts';

export interface Ignored {
  collection(name: string): boolean;
  field(collection: string, name: string): boolean;
}

/** `*` stops at a dot, so that a pattern for collections never hides a field. */
export function ignoring(entries: string[]): Ignored {
  const matches = namedBy(entries);
  return { collection: matches, field: matches };
}
