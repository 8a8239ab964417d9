import type { z } from 'zod';
import { Conflict, messageOf } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { CURRENT_USER, checkRow, type Id, type Row, type Schemas } from './baseline.ts';
import type { Actor } from './change.ts';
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

class CopyCollection implements Collection<Row> {
  constructor(
    private readonly name: string,
    private readonly transaction: Transaction,
    private readonly schemas: Schemas,
    private readonly writer: Writer,
  ) {}

  all(): Row[] {
    return this.transaction.read(this.name).all();
  }

  get(id: Id): Row | null {
    return this.transaction.read(this.name).get(id);
  }

  find(where: Row): Row[] {
    return this.transaction.read(this.name).find(where);
  }

  insert({ id: given, ...fields }: Row): Row {
    const id = (given as Id | undefined) ?? this.transaction.read(this.name).nextId;
    if (this.get(id)) throw new Conflict(`${this.name} already has a record with id ${JSON.stringify(id)}`);
    return this.write(id, this.checked({ id, ...fields }));
  }

  update(id: Id, fields: Row): Row | null {
    const before = this.get(id);
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    return before && this.write(id, this.checked({ ...before, ...Object.fromEntries(given), id }));
  }

  delete(id: Id): boolean {
    if (!this.get(id)) return false;
    this.write(id, null);
    return true;
  }

  private checked(record: Row): Row {
    const { name, schemas } = this;
    try {
      if (name === CURRENT_USER) throw new Error('it is not a collection');
      // Through JSON, so that a record reads the same before and after a restart.
      return checkRow(JSON.parse(JSON.stringify(record)), Object.hasOwn(schemas, name) ? schemas[name] : undefined);
    } catch (error) {
      throw new Error(`Can't write record ${JSON.stringify(record.id)} to ${name}: ${messageOf(error)}`);
    }
  }

  private write<R extends Row | null>(id: Id, row: R): R {
    const change = this.transaction.read(this.name).changeFor(id, row, this.writer.actor);
    if (change) {
      this.writer.beforeWrite?.();
      this.transaction.write({ type: 'write', name: this.name, id, change });
    }
    return row;
  }
}

export function openStore(transaction: Transaction, schemas: Schemas, writer: Writer): Store {
  const store = (name: string): Collection<Row> => new CopyCollection(name, transaction, schemas, writer);
  store.names = (): string[] => transaction.names();
  return store as Store;
}
