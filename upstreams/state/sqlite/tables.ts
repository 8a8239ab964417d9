import type { Ignored } from '../ignore.ts';
import { checkChanges, MAX_CHANGED_RECORDS } from '../limits.ts';
import { type Found, idOf, sizeOf, toRecord, type Write, writesBetween } from '../records.ts';
import { quoted, type Side } from './connection.ts';
import type { Pages } from './pages.ts';
import { isKeyedByRowid, levelsOf, ownersOfOverflow, rowidRanges } from './trees.ts';
import { selectExactly, toJson } from './values.ts';

const SCHEMA = 'sqlite_schema';
/** In `table_xinfo`: a column that is computed when read, perhaps by a function that only the app has. */
const COMPUTED = 2n;

/** An entry of the schema, on one side. */
interface Stored {
  pages: Pages;
  type: string;
  name: string;
  table: string;
  root: number;
  sql: string;
}

interface Table extends Stored {
  columns: string[];
  key: string[];
  /** A name by which the rowid can be selected, if it has one. */
  rowid?: string;
}

/** Some rows of a table: all, or those in the JSON list of `ranges` of rowids. */
interface Rows {
  table: Table;
  ranges?: string;
}

/** SQLite's own tables hold only counters and statistics. */
function schemaOf(pages: Pages, ignored: Ignored): Stored[] {
  const { db, side } = pages;
  const columns = ['type', 'name', 'tbl_name', 'sql'].map((name) => `CAST(${name} AS BLOB)`);
  return db
    .rows(`SELECT rootpage, ${columns} FROM ${side}.sqlite_schema WHERE name NOT GLOB 'sqlite_*' AND sql NOTNULL`)
    .map(([root, ...texts]) => {
      const [type = '', name = '', table = '', sql = ''] = texts.map((text) => `${Buffer.from(text as ArrayBuffer)}`);
      return { pages, type, name, table, sql, root: Number(root) };
    })
    .filter(({ table }) => !ignored.collection(table));
}

function describe(stored: Stored, ignored: Ignored): Table {
  const { name, pages, root } = stored;
  const { db, side } = pages;
  const all = db.rows<[string, bigint, bigint]>('SELECT name, pk, hidden FROM pragma_table_xinfo(?, ?)', name, side);
  if (all.length === 0) throw new Error('the name of a table is not UTF-8');
  const key = all.filter(([, place]) => place > 0n).sort(([, a], [, b]) => Number(a - b));
  const read = all.filter(
    ([column, place, hidden]) => place > 0n || (hidden !== COMPUTED && !ignored.field(name, column)),
  );
  const hasRowids = isKeyedByRowid(pages.read(root));
  const freeName = ['rowid', '_rowid_', 'oid'].find((alias) => all.every(([column]) => column.toLowerCase() !== alias));
  const names = (list: typeof all): string[] => list.map(([column]) => column);
  return { ...stored, columns: names(read), key: names(key), rowid: hasRowids ? freeName : undefined };
}

/** Each row has the weight -1 in the snapshot and 1 in the live database, so the rows that are in both cancel out. */
function selectWeighted({ table, ranges }: Rows): string {
  // The plus drops the column's affinity, so that 1 is not '1'.
  const columns = table.columns.map((name, index) => `, +t.${quoted(name)} COLLATE BINARY AS c${index}`).join('');
  const source = `${table.pages.side}.${quoted(table.name)} AS t`;
  const from = ranges
    ? `json_each('${ranges}') AS r CROSS JOIN ${source} WHERE t.${table.rowid} BETWEEN r.value ->> 0 AND r.value ->> 1`
    : source;
  return `SELECT ${table.pages.side === 'live' ? 1 : -1} AS weight, 0 AS none${columns} FROM ${from}`;
}

function toFound({ name, columns, key }: Table, values: unknown[], ignored: Ignored): Found {
  const fields = Object.fromEntries(columns.map((column, at) => [column, toJson(values[2 * at], values[2 * at + 1])]));
  const parts = key.map((column) => fields[column]);
  // SQLite lets many rows have NULL in their key.
  if (parts.length === 0 || parts.includes(null)) return toRecord(name, fields, ignored);
  const isIdField = key.length === 1 && key[0] === 'id';
  return toRecord(name, fields, ignored, { key: JSON.stringify(parts), id: idOf(parts), isIdField });
}

/** The pages that hold a table's rows and are not the same on both sides. */
function differingPages(last: Stored, live: Stored, changed: Set<number>): Record<Side, number[]> {
  const pagesOf = ({ pages, root }: Stored): number[] => {
    const levels = levelsOf(pages, root);
    return isKeyedByRowid(pages.read(root)) ? (levels.at(-1) as number[]) : levels.flat();
  };
  // A page that leaves a table need not be written, so it is not enough to ask which changed.
  const differing = (pages: number[], others: Set<number>): number[] =>
    pages.filter((page) => changed.has(page) || !others.has(page));
  const [lastPages, livePages] = [pagesOf(last), pagesOf(live)];
  return { last: differing(lastPages, new Set(livePages)), live: differing(livePages, new Set(lastPages)) };
}

/** The rows that may differ, in groups that have the same columns. */
function rowsToCompare(
  { last, live }: Partial<Record<Side, Stored>>,
  ignored: Ignored,
  changed?: Set<number>,
): Rows[][] {
  const pages = last && live && changed && last.sql === live.sql ? differingPages(last, live, changed) : undefined;
  if (pages && pages.last.length + pages.live.length === 0) return [];
  const sides = [last, live].flatMap((stored) => {
    if (!stored) return [];
    const table = describe(stored, ignored);
    return { table, ranges: pages && table.rowid && rowidRanges(stored.pages, pages[stored.pages.side]) };
  });
  const shapes = new Set(sides.map(({ table }) => JSON.stringify([table.columns, table.key])));
  return shapes.size === 1 ? [sides] : sides.map((rows) => [rows]);
}

/** The writes that turn the snapshot into the live database, which differ in `changedPages`. */
export function writesIn(last: Pages, live: Pages, changedPages: Set<number>, ignored: Ignored): Write[] {
  const found: Record<Side, Found[]> = { last: [], live: [] };
  const bytes = { last: 0, live: 0 };
  const tables = new Map<string, Partial<Record<Side, Stored>>>();
  for (const pages of [last, live]) {
    const { side } = pages;
    for (const stored of schemaOf(pages, ignored)) {
      const { type, name, sql, root } = stored;
      const identity = { key: `${type} ${name}`, id: type === 'trigger' ? `trigger ${name}` : name };
      if (!ignored.collection(SCHEMA)) found[side].push(toRecord(SCHEMA, { type, sql }, ignored, identity));
      // A virtual table has no pages. Its data is in ordinary tables.
      if (type !== 'table' || root === 0) continue;
      tables.set(name, { ...tables.get(name), [side]: stored });
    }
  }

  const arePagesComparable = last.size === live.size;
  const changed = arePagesComparable
    ? new Set([...changedPages, ...ownersOfOverflow(last, live, changedPages)])
    : undefined;
  const counts = { last: 0, live: 0 };
  for (const sides of tables.values()) {
    for (const group of rowsToCompare(sides, ignored, changed)) {
      const { table } = group[0] as Rows;
      const columns = table.columns.map((_, index) => `c${index}`);
      const sql = `SELECT ${['sum(weight)', ...columns.map(selectExactly)]}
        FROM (${group.map(selectWeighted).join(' UNION ALL ')})
        GROUP BY ${['none', ...columns]} HAVING sum(weight) != 0 LIMIT ${2 * MAX_CHANGED_RECORDS + 1}`;
      live.db.forEachRow(sql, ([weight, ...values]) => {
        const side = Number(weight) > 0 ? 'live' : 'last';
        const record = toFound(table, values, ignored);
        for (let copies = Math.abs(Number(weight)); copies > 0; copies--) {
          bytes[side] += sizeOf(record.row);
          checkChanges(++counts[side], bytes[side]);
          found[side].push(record);
        }
      });
    }
  }
  return writesBetween(found.last, found.live);
}
