import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import fc from 'fast-check';
import { afterSql, byId, diffOfSql, NOTHING, newCopy, RUNS, SQLITE, upTo } from './state.ts';

describe("an unmodified app's state in SQLite", () => {
  it('finds what a full comparison finds, however the pages move', async () => {
    const range = fc
      .tuple(fc.integer({ min: -150, max: 350 }), fc.nat(80))
      .map(([from, n]) => `BETWEEN ${from} AND ${from + n}`);
    const table = fc.constantFrom('plain', 'keyed', 'clustered');
    const statement = fc.oneof(
      fc.tuple(table, range).map(([t, ids]) => `DELETE FROM ${t} WHERE id ${ids}`),
      fc
        .tuple(table, range, fc.nat(9))
        .map(([t, ids, n]) => `UPDATE ${t} SET v = substr(v, 1, length(v) - 1) || ${n} WHERE id ${ids} AND id % 7 = 0`),
      fc
        .tuple(table, range, fc.nat(1500))
        .map(
          ([t, ids, n]) =>
            `REPLACE INTO ${t} SELECT i - 150, printf('%.${n}c', 'y') FROM ${upTo(500)} WHERE i - 150 ${ids}`,
        ),
      fc.constantFrom(
        'VACUUM',
        'PRAGMA page_size = 1024; VACUUM',
        'PRAGMA wal_checkpoint',
        'PRAGMA wal_checkpoint(TRUNCATE)',
      ),
    );
    const modes = [fc.constantFrom('DELETE', 'PERSIST', 'WAL'), fc.constantFrom('NONE', 'FULL')] as const;
    const turns = fc.array(fc.array(statement, { minLength: 1, maxLength: 3 }), { minLength: 3, maxLength: 5 });
    const property = fc.asyncProperty(...modes, turns, async (journal, vacuum, turns) => {
      const copy = newCopy();
      const db = copy.connect();
      db.exec(`PRAGMA page_size = 512; PRAGMA auto_vacuum = ${vacuum}; PRAGMA journal_mode = ${journal};
          CREATE TABLE plain (id INTEGER PRIMARY KEY, v); CREATE TABLE keyed (id INT PRIMARY KEY, v);
          CREATE TABLE clustered (id INT PRIMARY KEY, v) WITHOUT ROWID`);
      const names = ['plain', 'keyed', 'clustered'];
      for (const t of names)
        db.exec(`INSERT INTO ${t} SELECT i - 100, printf('%.*c', iif(i % 5, 20, 1500), 'x') FROM ${upTo(300)}`);
      const read = (t) => new Map(db.prepare(`SELECT id, v FROM ${t}`).raw().all() as any);
      const initial = names.map(read);
      const state = await copy.watch(SQLITE);
      for (const statements of turns) {
        db.exec(statements.join(';'));
        const { state_diff } = await state.look();
        for (const [index, t] of names.entries()) {
          const rows = new Map(initial[index]);
          const { added = [], removed = [], changed = [] } = state_diff[t] ?? {};
          for (const { id, v } of [...removed, ...changed.map(({ before }) => before)])
            assert.ok(rows.get(id) === v && rows.delete(id));
          for (const { id, v } of [...added, ...changed.map(({ after }) => after)])
            assert.ok(!rows.has(id) && rows.set(id, v));
          assert.deepEqual(rows, read(t));
        }
      }
    });
    await fc.assert(property, RUNS);
  });

  it('sees an edit that touches only the end of a long row', async () => {
    for (const options of ['', 'WITHOUT ROWID']) {
      const state = await afterSql(
        `CREATE TABLE t (id INTEGER PRIMARY KEY, v) ${options}; INSERT INTO t SELECT i, printf('%.9000c', 'x') FROM ${upTo(50)}`,
        `UPDATE t SET v = substr(v, 2) || 'y' WHERE id = 33`,
      );
      assert.deepEqual(await state.summary(), ['changed t 33']);
    }
  });

  it('keeps apart every pair of values that differ', async () => {
    const long = 'x'.repeat(70_000);
    const pairs = [
      ['1', "'1'", '1'],
      ["'a'", "'A'", 'A'],
      ['NULL', "''", ''],
      ["'a'", "x'61'", { type: 'blob', base64: 'YQ==' }],
      ['9007199254740992', '9007199254740993', { integer: '9007199254740993' }],
      ["'a' || char(0) || 'b'", "'a' || char(0) || 'c'", 'a\0c'],
      ["CAST(x'fe' AS TEXT)", "CAST(x'ff' AS TEXT)", { type: 'text', base64: '/w==' }],
      ['NULL', '9e999', { real: 'Infinity' }],
      ['0.3', '0.1 + 0.2', 0.1 + 0.2],
      ["''", `'${long}'`, { type: 'text', size: 70_000, sha256: createHash('sha256').update(long).digest('hex') }],
    ];
    const fill = (side) => `REPLACE INTO t VALUES ${pairs.map((pair, id) => `(${id}, ${pair[side]})`)}`;
    const { t } = await diffOfSql(`CREATE TABLE t (id INTEGER PRIMARY KEY, v COLLATE NOCASE); ${fill(0)}`, fill(1));
    assert.deepEqual(
      byId(t.changed).map(({ after }) => after.v),
      pairs.map((pair) => pair[2]),
    );
  });

  it('takes the id from the primary key, whatever things are named', async () => {
    const state = await afterSql(
      `CREATE TABLE "a ""b"".c" (x, y, id, rowid, PRIMARY KEY (y, x)); CREATE TABLE __proto__ (id INTEGER PRIMARY KEY, __proto__)`,
      `INSERT INTO "a ""b"".c" VALUES (1, 'k', 5, 6); INSERT INTO __proto__ VALUES (-9223372036854775808, 1), (9223372036854775807, 2)`,
    );
    const diff = new Map<string, any>(Object.entries((await state.look()).state_diff));
    assert.deepEqual(diff.get('a "b".c').added, [{ id: '["k",1]', x: 1, y: 'k', _id: 5, rowid: 6 }]);
    assert.equal(
      JSON.stringify(diff.get('__proto__').added),
      '[{"id":"-9223372036854775808","__proto__":1},{"id":"9223372036854775807","__proto__":2}]',
    );
  });

  it('knows rows with no key by their content, through a VACUUM', async () => {
    const copy = newCopy();
    copy.sql(`CREATE TABLE t (v); INSERT INTO t VALUES ('a'), ('a'), ('a'), ('b'); CREATE TABLE n (k PRIMARY KEY)`);
    const state = await copy.watch(SQLITE);
    copy.sql('DELETE FROM t WHERE rowid < 3; VACUUM; INSERT INTO n VALUES (NULL), (NULL)');
    await state.attribute('world');
    copy.sql(`INSERT INTO t VALUES ('a')`);
    const { state_diff, changed_by } = await state.look();
    assert.deepEqual([state_diff.t.added, state_diff.t.removed.map(({ v }) => v)], [[], ['a']]);
    assert.deepEqual(changed_by.t.map(({ by }) => by.join()).sort(), ['world', 'world,agent']);
    assert.equal(new Set(state_diff.n.added.map(({ id }) => id)).size, 2);
  });

  it('reports changes to the schema, and the rows that they touch', async () => {
    const state = await afterSql(
      'CREATE TABLE a (id PRIMARY KEY); CREATE TABLE b (id PRIMARY KEY); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)',
      'ALTER TABLE a ADD v DEFAULT 7; DROP TABLE b; CREATE TABLE c (v); CREATE TRIGGER c AFTER INSERT ON c BEGIN SELECT 1; END',
    );
    assert.deepEqual(await state.summary(), [
      'added sqlite_schema c',
      'added sqlite_schema trigger c',
      'changed a 1',
      'changed sqlite_schema a',
      'removed b 2',
      'removed sqlite_schema b',
    ]);
  });

  it('finds the data of a virtual table in its shadow tables, and leaves out what is ignored', async () => {
    const diff = await diffOfSql(
      'CREATE VIRTUAL TABLE f USING fts5(text); CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, seen, my_data); INSERT INTO t VALUES (1, 0, 0)',
      `INSERT INTO f VALUES ('hello'); UPDATE t SET seen = 1; INSERT INTO t VALUES (2, 0, 0)`,
      ['*_data', 'f_idx', 'f_docsize', 't.seen'],
    );
    assert.deepEqual(diff, {
      f_content: { added: [{ id: 1, c0: 'hello' }], removed: [], changed: [] },
      t: { added: [{ id: 2, my_data: 0 }], removed: [], changed: [] },
    });
  });

  it('follows a file that appears, is replaced, is ruined and is deleted', async () => {
    const copy = newCopy();
    const state = await copy.watch({ ...SQLITE, ignore: ['sqlite_schema'] });
    assert.deepEqual([await state.look(), fs.readdirSync(copy.at('.'))], [NOTHING, []]);
    copy.sql('CREATE TABLE t (id PRIMARY KEY); INSERT INTO t VALUES (1)');
    assert.deepEqual(await state.summary(), ['added t 1']);
    copy.write('app.db', 'not a database'.repeat(100));
    await assert.rejects(state.look(), /cannot read the state in app.db: .*not a database/);
    copy.sql('CREATE TABLE t (id PRIMARY KEY); INSERT INTO t VALUES (2)', 'other.db');
    fs.renameSync(copy.at('other.db'), copy.at('app.db'));
    assert.deepEqual(await state.summary(), ['added t 2', 'no net change t 1']);
    fs.rmSync(copy.at('app.db'));
    assert.deepEqual(await state.summary(), ['no net change t 1', 'no net change t 2']);
  });

  it('refuses a database in UTF-16', async () => {
    const copy = newCopy();
    copy.sql(`PRAGMA encoding = 'UTF-16'; CREATE TABLE t (v)`);
    await assert.rejects(copy.watch(SQLITE), /only UTF-8/);
  });

  it('rejects when a page of rows is corrupt', async () => {
    for (const options of ['', 'WITHOUT ROWID']) {
      const copy = newCopy();
      copy.sql(`CREATE TABLE t (id INTEGER PRIMARY KEY, v) ${options}; INSERT INTO t SELECT i, i FROM ${upTo(2000)}`);
      const state = await copy.watch(SQLITE);
      const sound = fs.readFileSync(copy.at('app.db'));
      copy.write('app.db', Buffer.from(sound).fill(0xff, 4 * 4096, 4 * 4096 + 1));
      await assert.rejects(state.look(), /malformed|corrupt/);
      copy.write('app.db', sound);
      assert.deepEqual(await state.look(), NOTHING);
    }
  });

  it('sees only what is committed, and leaves the database as it is', async () => {
    const copy = newCopy();
    const db = copy.connect();
    db.exec('PRAGMA journal_mode = WAL; PRAGMA cache_size = 1; CREATE TABLE t (id PRIMARY KEY, v)');
    const state = await copy.watch(SQLITE);
    db.exec('BEGIN; INSERT INTO t VALUES (1, zeroblob(50000))');
    const bytes = () => ['app.db', 'app.db-wal'].map((name) => fs.readFileSync(copy.at(name)));
    const untouched = bytes();
    assert.deepEqual(await state.look(), NOTHING);
    assert.deepEqual(bytes(), untouched);
    db.exec('COMMIT');
    assert.deepEqual(await state.summary(), ['added t 1']);
  });

  it('fails past the limit on changed records, in one look or over several', async () => {
    const copy = newCopy();
    copy.sql('CREATE TABLE t (id INTEGER PRIMARY KEY)');
    const state = await copy.watch(SQLITE);
    copy.sql(`INSERT INTO t SELECT i FROM ${upTo(10_001)}`);
    await assert.rejects(state.look(), /more than 10000 records changed/);
    copy.sql('DELETE FROM t WHERE id = 1');
    assert.equal((await state.look()).state_diff.t.added.length, 10_000);
    copy.sql('INSERT INTO t VALUES (1)');
    await assert.rejects(state.attribute('agent'), /more than 10000/);
    await assert.rejects(state.report(), /more than 10000/);
  });
});
