import type { z } from 'zod';
import { Conflict, messageOf } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { CURRENT_USER, checkRow, type Id, type Row, type Schemas } from './baseline.ts';
import { type Actor, withWrite } from './change.ts';
import type { Transaction } from './transaction.ts';

/** Records are frozen, because copies share them: change one with `update`. */
export interface Collection<T> {
  all(): Readonly<T>[];
  get(id: Id): Readonly<T> | null;
  /** The records that equal `where` on each of its fields. */
  find(where: Partial<T>): Readonly<T>[];
  /** Without an id, the record gets an integer that this collection has never used. */
  insert(record: Omit<T, 'id'> & { id?: Id }): Readonly<T>;
  /** A shallow merge, in which undefined fields stay as they are. Null if there is no such record. */
  update(id: Id, fields: Partial<Omit<T, 'id'>>): Readonly<T> | null;
  delete(id: Id): boolean;
}

type RecordOf<S extends Schemas, Name extends keyof S> = string extends keyof S
  ? { id: Id } & JsonObject
  : { id: Id } & z.input<S[Name]>;

export interface Store<S extends Schemas = Schemas> {
  <Name extends keyof S & string>(name: Name): Collection<RecordOf<S, Name>>;
  names(): string[];
}

export interface Writer {
  actor: Actor;
  beforeWrite?(): void;
}

function checked(name: string, record: Row, schemas: Schemas): Row {
  try {
    if (name === CURRENT_USER) throw new Error('it is not a collection');
    // Through JSON, so that a record reads the same before and after a restart.
    return checkRow(JSON.parse(JSON.stringify(record)), Object.hasOwn(schemas, name) ? schemas[name] : undefined);
  } catch (error) {
    throw new Error(`Can't write record ${JSON.stringify(record.id)} to ${name}: ${messageOf(error)}`);
  }
}

export function openStore(transaction: Transaction, schemas: Schemas, writer: Writer): Store {
  function collection(name: string): Collection<Row> {
    const get = (id: Id): Row | null => transaction.read(name).get(id);

    function write<R extends Row | null>(id: Id, row: R): R {
      const change = withWrite(transaction.read(name).changes.get(id), get(id), row, writer.actor);
      if (change) {
        writer.beforeWrite?.();
        transaction.write({ type: 'write', name, id, change });
      }
      return row;
    }

    return {
      get,
      all: (): Row[] => transaction.read(name).all(),
      find: (where: Row): Row[] => transaction.read(name).find(where),
      insert({ id: given, ...fields }: Row): Row {
        const id = (given as Id | undefined) ?? transaction.read(name).nextId;
        if (get(id)) throw new Conflict(`${name} already has a record with id ${JSON.stringify(id)}`);
        return write(id, checked(name, { id, ...fields }, schemas));
      },
      update(id: Id, fields: Row): Row | null {
        const before = get(id);
        const given = Object.entries(fields).filter(([, value]) => value !== undefined);
        return before && write(id, checked(name, { ...before, ...Object.fromEntries(given), id }, schemas));
      },
      delete(id: Id): boolean {
        if (!get(id)) return false;
        write(id, null);
        return true;
      },
    };
  }
  collection.names = (): string[] => transaction.names();
  return collection as Store;
}
