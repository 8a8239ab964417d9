import { pathToFileURL } from 'node:url';
import Database from 'libsql';

/** `live` is the app's database, and `last` is our snapshot of it from the last look. */
export type Side = 'live' | 'last';

export const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** Files are attached and detached, because libsql keeps a closed database open until its statements are collected. */
export class Connection {
  private readonly db = new Database(':memory:');
  private readonly attached: Side[] = [];
  private readonly statements = new Map<string, Database.Statement>();

  /** A database that is not there reads as an empty one. */
  constructor(files: Partial<Record<Side, string | undefined>>) {
    try {
      this.db.exec('PRAGMA temp_store = FILE');
      for (const [side, file] of Object.entries(files)) {
        const uri = file ? `${pathToFileURL(file)}?${side === 'live' ? 'mode=ro' : 'immutable=1'}` : ':memory:';
        this.db.exec(`ATTACH '${uri.replaceAll("'", "''")}' AS ${side}`);
        this.attached.push(side as Side);
      }
      // From this read on, the connection sees one committed state.
      this.db.exec('BEGIN');
      this.rows('SELECT count(*) FROM live.sqlite_schema');
    } catch (error) {
      this.close();
      throw error;
    }
  }

  private iterate<Row extends unknown[]>(sql: string, ...values: (string | number)[]): Iterable<Row> {
    const statement = this.statements.get(sql) ?? this.db.prepare(sql).raw().safeIntegers();
    this.statements.set(sql, statement);
    return statement.iterate(values) as Iterable<Row>;
  }

  rows<Row extends unknown[]>(sql: string, ...values: (string | number)[]): Row[] {
    return [...this.iterate<Row>(sql, ...values)];
  }

  /** Reads to the end even if `visit` throws, since libsql has no other way to let go of the files. */
  forEachRow(sql: string, visit: (row: unknown[]) => void): void {
    let failure: unknown;
    for (const row of this.iterate(sql)) {
      try {
        if (!failure) visit(row);
      } catch (error) {
        failure = error;
      }
    }
    if (failure) throw failure;
  }

  pragma(side: Side, name: 'page_size' | 'page_count'): number {
    return Number(this.rows(`PRAGMA ${side}.${name}`)[0]?.[0]);
  }

  close(): void {
    if (this.db.inTransaction) this.db.exec('ROLLBACK');
    for (const side of this.attached) this.db.exec(`DETACH ${side}`);
    this.db.close();
  }
}
