// Finds the rows that changed pages can hold. The layout is that of https://sqlite.org/fileformat2.html#b_tree_pages.
import type { Pages } from './pages.ts';

const INDEX_INTERIOR = 2;
const TABLE_INTERIOR = 5;
const TABLE_LEAF = 13;
const MAX_TREE_DEPTH = 20;

export const isKeyedByRowid = (page: Buffer): boolean => page[0] === TABLE_INTERIOR || page[0] === TABLE_LEAF;
const isInterior = (page: Buffer): boolean => page[0] === INDEX_INTERIOR || page[0] === TABLE_INTERIOR;
const cellCount = (page: Buffer): number => page.readUInt16BE(3);
const cellAt = (page: Buffer, index: number): number => page.readUInt16BE((isInterior(page) ? 12 : 8) + 2 * index);

const childAt = (page: Buffer, index: number): number =>
  page.readUInt32BE(index < cellCount(page) ? cellAt(page, index) : 8);

function readVarint(page: Buffer, start: number): [value: bigint, end: number] {
  let value = 0n;
  for (let at = start; at < start + 8; at++) {
    const byte = page.readUInt8(at);
    value = (value << 7n) | BigInt(byte & 0x7f);
    if (byte < 0x80) return [value, at + 1];
  }
  return [BigInt.asIntN(64, (value << 8n) | BigInt(page.readUInt8(start + 8))), start + 9];
}

/** A leaf's cell begins with the size of its row, and then its rowid. */
const rowidAt = (leaf: Buffer, index: number): bigint => readVarint(leaf, readVarint(leaf, cellAt(leaf, index))[1])[0];

/** A tree's pages, the root's level first. All leaves are at one depth, so only one of them is read. */
export function levelsOf(pages: Pages, root: number): number[][] {
  const levels = [[root]];
  for (let level = [root]; isInterior(pages.read(level[0] as number)); levels.push(level)) {
    const children: number[] = [];
    for (const number of level) {
      const page = pages.read(number);
      for (let index = 0; index <= cellCount(page); index++) children.push(childAt(page, index));
      if (children.length > pages.count || levels.length > MAX_TREE_DEPTH) throw new Error('the database is corrupt');
    }
    level = children;
  }
  return levels;
}

/** The first and last rowid of each leaf, as JSON. */
export function rowidRanges(pages: Pages, leaves: number[]): string {
  const ranges = leaves.flatMap((number) => {
    const leaf = pages.read(number);
    return cellCount(leaf) > 0 ? [`[${rowidAt(leaf, 0)},${rowidAt(leaf, cellCount(leaf) - 1)}]`] : [];
  });
  return `[${ranges}]`;
}

/** A long row goes on in overflow pages, and an edit can change those alone. This gives the pages where such rows begin. */
export function ownersOfOverflow(last: Pages, live: Pages, changed: Set<number>): number[] {
  // An overflow page begins with a page number, whose first byte is below that of any page of a tree.
  const mayOverflow = (pages: Pages, page: number): boolean => pages.read(page).readUInt8() < INDEX_INTERIOR;
  const suspects = [...changed].filter(
    (page) => page <= last.count && mayOverflow(last, page) && mayOverflow(live, page),
  );
  if (suspects.length === 0) return [];
  const overflows = live.db.rows<[bigint, string]>(
    `SELECT rootpage, path FROM dbstat('live') AS page CROSS JOIN live.sqlite_schema AS tree
     WHERE pagetype = 'overflow' AND +pageno IN (SELECT value FROM json_each(?))
       AND tree.name = +page.name AND tree.type = 'table'`,
    JSON.stringify(suspects),
  );
  // A path lists the child taken at each level, and ends with the cell: /01c/002/000+000001.
  return overflows.map(([root, path]) =>
    path
      .split('/')
      .slice(1, -1)
      .reduce((page, child) => childAt(live.read(page), Number.parseInt(child, 16)), Number(root)),
  );
}
