import type { Range } from './wording.ts';

/**
 * Gives each item to at most one of the expectations that it fits, so that as many as possible get their `min`, and then
 * as many items as possible have a place. `fits` lists each item's expectations; the result has the one that it got.
 */
export function assign(fits: number[][], ranges: Range[]): (number | undefined)[] {
  const placeOf: (number | undefined)[] = fits.map(() => undefined);
  const held = ranges.map(() => new Set<number>());
  // The choosiest go first, so that few have to move and the order of records decides nothing.
  const order = fits
    .map((options, item) => ({ item, size: options.length, key: options.join() }))
    .sort((a, b) => a.size - b.size || Number(a.key > b.key) - Number(a.key < b.key));

  function place(item: number, bound: keyof Range, tried: Set<number>): boolean {
    const options = fits[item] as number[];
    const itemsOf = (at: number): Set<number> => held[at] as Set<number>;
    function makesRoom(at: number): boolean {
      if (tried.has(at)) return false;
      tried.add(at);
      for (const other of itemsOf(at)) if (place(other, bound, tried)) return itemsOf(at).delete(other);
      return false;
    }
    const hasRoom = (at: number): boolean => !tried.has(at) && itemsOf(at).size < (ranges[at] as Range)[bound];
    const target = options.find(hasRoom) ?? options.find(makesRoom);
    if (target === undefined) return false;
    itemsOf(target).add(item);
    placeOf[item] = target;
    return true;
  }

  for (const bound of ['min', 'max'] as const) {
    // An expectation that could not make room stays full until something moves.
    const tried = new Set<number>();
    for (const { item } of order) if (placeOf[item] === undefined && place(item, bound, tried)) tried.clear();
  }
  return placeOf;
}
