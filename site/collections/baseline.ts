import { randomUUID } from 'node:crypto';
import type { ZodType } from 'zod';
import { describeIssues, messageOf } from '../errors.ts';
import { deepFreeze, isObject, type JsonObject } from '../json.ts';

export type Id = string | number;
export type Row = Readonly<JsonObject>;
export type Schemas = Record<string, ZodType>;

export const CURRENT_USER = 'current_user';

/** A collection as it was loaded. It never changes, so every copy shares it and its indexes. */
export class Table {
  readonly rows: Row[] = [];
  readonly positions = new Map<unknown, number>();
  private readonly indexes = new Map<string, Map<unknown, number[]>>();

  constructor(public nextId = 1) {}

  append(row: Row): void {
    if (this.positions.has(row.id)) throw new Error('its id is already taken');
    if (row.id != null) this.positions.set(row.id, this.rows.length);
    this.rows.push(row);
    this.nextId = idAfter(this.nextId, row.id);
  }

  get(id: Id): Row | undefined {
    const position = this.positions.get(id);
    return position === undefined ? undefined : this.rows[position];
  }

  /** The positions of the rows whose field holds this scalar. A field's index is built on first use. */
  lookUp(field: string, value: unknown): readonly number[] {
    let index = this.indexes.get(field);
    if (!index) {
      index = new Map();
      for (const [position, row] of this.rows.entries()) {
        const found = index.get(row[field]);
        if (found) found.push(position);
        else index.set(row[field], [position]);
      }
      this.indexes.set(field, index);
    }
    return index.get(value) ?? [];
  }
}

/** An initial state. */
export interface Baseline {
  readonly id: string;
  readonly user: Id | null;
  readonly tables: ReadonlyMap<string, Table>;
}

/** A state in the seed format, with the ids to give next, which deleted records no longer show. */
export interface Contents {
  data: JsonObject;
  nextIds?: Record<string, number>;
}

export interface Part {
  /** Names it in errors. */
  source: string;
  data: unknown;
}

export const EMPTY: Baseline = { id: 'empty', user: null, tables: new Map() };

export const idAfter = (nextId: number, id: unknown): number =>
  Number.isInteger(id) ? Math.max(nextId, Number(id) + 1) : nextId;

const isId = (id: unknown): id is Id =>
  typeof id === 'string' || (typeof id === 'number' && Math.abs(id) <= Number.MAX_SAFE_INTEGER);

export function checkRow(row: unknown, schema: ZodType | undefined): Row {
  if (!isObject(row)) throw new Error('a record must be an object');
  if (row.id != null && !isId(row.id)) throw new Error('an id must be a string, or a number below 2^53');
  deepFreeze(row);
  const error = schema?.safeParse(row).error;
  if (error) throw new Error(describeIssues(error));
  return row;
}

/** Builds a new baseline from `kept` and `parts`, so that a bad part leaves everything as it was. */
export function buildBaseline(kept: Contents, parts: Part[], schemas: Schemas, id: string = randomUUID()): Baseline {
  const tables = new Map(Object.entries(kept.nextIds ?? {}).map(([name, nextId]) => [name, new Table(nextId)]));
  let user: Id | null = null;

  const add = ({ source, data }: Part, rules: Map<string, ZodType>): void => {
    if (!isObject(data)) throw new Error(`${source} must be a JSON object of collections`);
    for (const [name, value] of Object.entries(data)) {
      if (name === CURRENT_USER) {
        if (value !== null && !isId(value)) throw new Error(`${source}: ${name} must be a user's id or null`);
        user = value;
        continue;
      }
      if (!Array.isArray(value)) throw new Error(`${source}: ${name} must be an array of records`);
      const table = tables.get(name) ?? new Table();
      tables.set(name, table);
      value.forEach((row, position) => {
        try {
          table.append(checkRow(row, rules.get(name)));
        } catch (error) {
          const label = isId(row?.id) ? ` (id ${JSON.stringify(row.id)})` : '';
          throw new Error(`${source}: ${name}[${position}]${label}: ${messageOf(error)}`);
        }
      });
    }
  };

  add({ source: 'the stored data', data: kept.data }, new Map());
  for (const part of parts) add(part, new Map(Object.entries(schemas)));
  return { id, user, tables };
}
