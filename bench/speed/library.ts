import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDir } from '../../test/support/services.ts';

/** The variables that give servers/library.ts and library.py a seed of `count` books. */
export function seededWith(count: number): { SEED: string } {
  const SEED = join(scratchDir(), 'seed.json');
  const books = Array.from({ length: count }, (_, id) => ({
    id,
    title: `Book ${id}`,
    shelf: id % 500,
    tags: ['fiction', 'new'],
  }));
  writeFileSync(SEED, JSON.stringify({ books }));
  return { SEED };
}
