// A report has no schema, so which ids were generated, and which fields refer to them, is told from their looks.
import type { Fields } from './changes.ts';

/** One change, or one new record, of an end state. */
export interface Item {
  site: string;
  collection: string;
  kind: 'added' | 'changed' | 'removed';
  id: unknown;
  fields: Fields;
  /** The record is new, and its id means nothing. */
  isGenerated: boolean;
  /** It is no change of the agent's, and matters only to what refers to it. */
  isContext?: boolean;
}

const NUMBER = /^\d+$/;
const GENERATED = [
  /^([a-z]+[_-]?)?\d+$/,
  /^([a-z]+[_-])?([\da-f]{8,}(-\d+)?|[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12})$/,
  // A composite key, whose parts are fields too.
  /^\[.*\]$/s,
];
const WORDS = /^([A-Z]*|[a-z]*([A-Z][a-z]{2,})*)\d*$/;
/** Random letters and digits, as opposed to a slug. */
const isToken = (id: string): boolean =>
  /^[\w-]{16,200}$/.test(id) && !id.split(/[_-]/).every((part) => WORDS.test(part));

export function looksGenerated(collection: string, { id, type }: Fields): boolean {
  if (typeof id !== 'string') return typeof id === 'number';
  const isFile = collection === 'files' && ['file', 'folder', 'link', 'special'].includes(type as string);
  if (isFile || id === collection || ['$keys', 'sqlite_schema'].includes(collection)) return false;
  return GENERATED.some((pattern) => pattern.test(id)) || isToken(id);
}

const snakeCase = (name: string): string => name.replace(/(?<=[a-z\d])(?=[A-Z])|[ -]/g, '_').toLowerCase();
const plurals = (word: string): string[] => [word, `${word}s`, `${word}es`, word.replace(/y$/, 'ies')];

/** Whether `field`, in the collection `from`, is named after the collection `to`: `stay_id` after `stays` or `app_stay`. */
function isNamedAfter(field: string, from: string, to: string): boolean {
  const stem = snakeCase(field).replace(/_ids?$/, '');
  if (plurals(stem).includes(snakeCase(to))) return true;
  return from === to ? /^(pk|rowid|id|parent|(in_)?reply_to)$/.test(stem) : snakeCase(to).endsWith(`_${stem}`);
}

const mayRefer = (field: string): boolean => /_(ids?|by|to|of|ref)$/.test(snakeCase(field));

export const tableOf = ({ site, collection }: Item): string => JSON.stringify([site, collection]);
export const columnOf = (item: Item, field: string): string => JSON.stringify([item.site, item.collection, field]);

/** By column, the table whose new records it is taken to refer to, though its name does not say so. */
export type Guesses = Map<string, string>;

/** The new records of an end state, by their generated ids. */
export class NewRecords {
  readonly tables = new Map<string, { sample: Item; byId: Map<string, Item> }>();
  /** Ids that are more than a number, and so are known wherever they appear. */
  readonly distinctive = new Map<string, Item>();
  private readonly named = new Map<string, string | undefined>();

  constructor(items: Item[]) {
    const added = items.filter(({ isGenerated, kind }) => isGenerated && kind === 'added');
    for (const item of added) {
      const table = this.tables.get(tableOf(item)) ?? { sample: item, byId: new Map() };
      const id = String(item.id);
      this.tables.set(tableOf(item), table);
      table.byId.set(id, item);
      const rival = this.distinctive.get(id);
      if (!NUMBER.test(id) && !(rival && tableOf(rival) < tableOf(item))) this.distinctive.set(id, item);
    }
  }

  /** The table that a field is named after, in the item's own site if there is one. */
  namedBy(item: Item, field: string): string | undefined {
    const column = columnOf(item, field);
    if (!this.named.has(column)) {
      const fitting = [...this.tables]
        .filter(([, { sample }]) => isNamedAfter(field, item.collection, sample.collection))
        .sort(([a], [b]) => (a < b ? -1 : 1));
      this.named.set(column, (fitting.find(([, { sample }]) => sample.site === item.site) ?? fitting[0])?.[0]);
    }
    return this.named.get(column);
  }

  find(table: string | undefined, id: unknown): Item | undefined {
    return table === undefined ? undefined : this.tables.get(table)?.byId.get(String(id));
  }
}

/** Calls `visit` with each number and string in a value, and the name of the field that holds it. Gives the value with their results. */
export function mapLeaves(
  value: unknown,
  field: string,
  visit: (leaf: string | number, field: string) => unknown,
): unknown {
  if (Array.isArray(value)) return value.map((each) => mapLeaves(each, field, visit));
  if (typeof value === 'string' || typeof value === 'number') return visit(value, field);
  if (typeof value !== 'object' || value === null) return value;
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(members.map(([name, each]) => [name, mapLeaves(each, name, visit)]));
}

interface Column {
  values: string[];
  /** By table, how many of the values are the id of another new record there. */
  hits: Map<string, number>;
}

function unnamedColumns(items: Item[]): Map<string, Column> {
  const records = new NewRecords(items);
  const columns = new Map<string, Column>();
  for (const item of items) {
    mapLeaves(item.fields, '', (leaf, field) => {
      if (!NUMBER.test(String(leaf)) || !mayRefer(field) || records.namedBy(item, field)) return;
      const column: Column = columns.get(columnOf(item, field)) ?? { values: [], hits: new Map() };
      columns.set(columnOf(item, field), column);
      column.values.push(String(leaf));
      for (const table of records.tables.keys())
        if ((records.find(table, leaf) ?? item) !== item) column.hits.set(table, (column.hits.get(table) ?? 0) + 1);
    });
  }
  return columns;
}

/** Ways to read columns such as `author_id` as references, the most cautious first. Both end states must bear them out. */
export function guessesFor(ours: Item[], theirs: Item[]): Guesses[] {
  const others = unnamedColumns(theirs);
  const [needed, possible]: [Guesses, Guesses] = [new Map(), new Map()];
  for (const [name, { values, hits }] of unnamedColumns(ours)) {
    const other = others.get(name);
    const [best] = [...hits]
      .filter(([table, count]) => other?.hits.get(table) === count)
      .sort(([a, aCount], [b, bCount]) => bCount - aCount || (a < b ? -1 : 1));
    if (!best) continue;
    possible.set(name, best[0]);
    if (values.sort().join() !== other?.values.sort().join()) needed.set(name, best[0]);
  }
  return [...(needed.size > 0 ? [needed] : []), ...(possible.size > needed.size ? [possible] : [])];
}
