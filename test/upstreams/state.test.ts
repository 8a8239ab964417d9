import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import Database from 'libsql';
import { recordChanges } from '../../api/record-changes.ts';
import { parseOrRefuse } from '../../lib/issues.ts';
import { Table } from '../../site/collections/baseline.ts';
import { withWrite } from '../../site/collections/change.ts';
import { Overlay } from '../../site/collections/overlay.ts';
import { watchState } from '../../upstreams/state/index.ts';
import { stateSchema } from '../../upstreams/state/schema.ts';

const NOTHING = { state_diff: {}, changed_by: {} };
const RUNS = { seed: Number(process.env.SEED ?? 13), numRuns: Number(process.env.RUNS ?? 10) };
const SQLITE = { sqlite: 'app.db' };
const upTo = (count) =>
  `(WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < ${count}) SELECT i FROM s)`;
const byId = (list) => list.toSorted((a, b) => (String(a.id) < String(b.id) ? -1 : 1));

describe("an unmodified app's state", () => {
  let root;
  before(() => {
    root = fs.mkdtempSync(join(tmpdir(), "state ?#%'"));
  });
  after(() => fs.rmSync(root, { recursive: true }));

  /** A copy's folder, with ways to write to it as the app would. */
  function newCopy() {
    const dir = fs.mkdtempSync(join(root, 'copy'));
    const at = (path) => join(dir, path);
    const connect = (path = 'app.db') => {
      const db = new Database(at(path));
      db.exec('PRAGMA synchronous = OFF');
      return db;
    };
    return {
      at,
      connect,
      sql(sql, path?) {
        const db = connect(path);
        db.exec(sql);
        db.close();
      },
      write(path, content) {
        fs.mkdirSync(dirname(at(path)), { recursive: true });
        fs.writeFileSync(at(path), content);
      },
      async watch(setting) {
        const place = { dir, scratchDir: fs.mkdtempSync(join(root, 'scratch')), cwd: dir };
        const env = { PATH: process.env.PATH, GREETING: 'hello' };
        const state = await watchState(parseOrRefuse(stateSchema, setting), { ...place, env });
        const look = async (actor: 'agent' | 'world' = 'agent'): Promise<any> => {
          await state.attribute(actor);
          return state.report();
        };
        const summary = async () =>
          recordChanges(await look())
            .map(({ collection, id, kind }) => `${kind} ${collection} ${id}`)
            .sort();
        return { ...state, look, summary };
      },
    };
  }

  async function afterSql(setup, change, ignore?) {
    const copy = newCopy();
    copy.sql(setup);
    const state = await copy.watch({ ...SQLITE, ignore });
    copy.sql(change);
    return state;
  }
  const diffOfSql = async (setup, change, ignore?) => (await (await afterSql(setup, change, ignore)).look()).state_diff;

  it('refuses a bad setting with its cause', () => {
    for (const [setting, cause] of [
      [{}, /must be one of/],
      ['app.db', /must be one of/],
      [{ sqlite: 'a', json: 'b' }, /has sqlite and json/],
      [{ sqlit: 'a' }, /did you mean 'sqlite'/],
      [{ files: 'a/../..' }, /stay inside/],
      [{ json: '/a.json' }, /must be relative/],
      [{ command: 'cat a' }, /command must be a non-empty list/],
      [{ command: [] }, /command must be a non-empty list/],
      [{ files: '.', ignore: 'a' }, /ignore must be a list/],
    ] as const) {
      assert.throws(() => parseOrRefuse(stateSchema, setting), cause);
    }
  });

  describe('reports what an SDK site reports for the same writes', () => {
    const asJson = (copy) => (rows) => copy.write('db.json', JSON.stringify({ notes: rows }));
    const asTable = (options, pragma) => (copy) => {
      const db = copy.connect();
      db.exec(`PRAGMA journal_mode = ${pragma}; CREATE TABLE notes (id TEXT PRIMARY KEY, text, n) ${options}`);
      return (rows) => {
        const inserts = rows.map(({ id, text, n }) => `INSERT INTO notes VALUES ('${id}', '${text}', ${n});`);
        db.exec(`DELETE FROM notes; ${inserts.join('')}`);
      };
    };
    const asFiles = (copy) => (rows) => {
      fs.rmSync(copy.at('docs'), { recursive: true, force: true });
      for (const { id, content } of rows) copy.write(`docs/${id}`, content);
    };
    const note = (id, text, n) => ({ id, text, n });
    const file = (id, text, n) => ({ id, type: 'file', size: text.length + n, content: text + '!'.repeat(n) });
    const write = fc.tuple(
      fc.constantFrom('a', 'b', '__proto__'),
      fc.option(fc.tuple(fc.constantFrom('x', 'X', ''), fc.nat(1)), { freq: 3 }),
    );
    const writes = fc.uniqueArray(write, { selector: ([id]) => id });
    const turns = fc.array(fc.tuple(fc.constantFrom('agent', 'world'), writes), { minLength: 3, maxLength: 6 });

    for (const [name, setting, saver, collection, rowOf] of [
      ['sqlite', SQLITE, asTable('', 'DELETE'), 'notes', note],
      ['sqlite, WAL and WITHOUT ROWID', SQLITE, asTable('WITHOUT ROWID', 'WAL'), 'notes', note],
      ['json', { json: 'db.json' }, asJson, 'notes', note],
      ['command', { command: ['cat', 'db.json'] }, asJson, 'notes', note],
      ['files', { files: 'docs', ignore: ['files.mode'] }, asFiles, 'files', file],
    ] as any) {
      it(name, async () => {
        const property = fc.asyncProperty(writes, turns, async (seed, turns) => {
          const table = new Table();
          for (const [id, values] of seed) if (values) table.append(rowOf(id, ...values));
          const site = new Overlay(table);
          const copy = newCopy();
          const save = saver(copy);
          save(site.all());
          const state = await copy.watch(setting);
          for (const [actor, writes] of turns) {
            for (const [id, values] of writes) {
              const row = values && rowOf(id, ...values);
              const change = (row || site.get(id)) && withWrite(site.changes.get(id), site.get(id), row, actor);
              if (change) site.apply(id, change);
            }
            save(site.all());
            const { state_diff, changed_by } = await state.look(actor);
            const sorted = (diff) => diff && Object.entries(diff).map(([kind, list]) => [kind, byId(list)]);
            assert.deepEqual(sorted(state_diff[collection]), sorted(site.diff()));
            assert.deepEqual(byId(changed_by[collection] ?? []), byId(site.attributions()));
            assert.deepEqual(Object.keys(changed_by), site.changes.size > 0 ? [collection] : []);
          }
        });
        await fc.assert(property, RUNS);
      });
    }
  });

  describe('in SQLite', () => {
    it('finds what a full comparison finds, however the pages move', async () => {
      const range = fc
        .tuple(fc.integer({ min: -150, max: 350 }), fc.nat(80))
        .map(([from, n]) => `BETWEEN ${from} AND ${from + n}`);
      const table = fc.constantFrom('plain', 'keyed', 'clustered');
      const statement = fc.oneof(
        fc.tuple(table, range).map(([t, ids]) => `DELETE FROM ${t} WHERE id ${ids}`),
        fc
          .tuple(table, range, fc.nat(9))
          .map(
            ([t, ids, n]) => `UPDATE ${t} SET v = substr(v, 1, length(v) - 1) || ${n} WHERE id ${ids} AND id % 7 = 0`,
          ),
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

  describe('in files', () => {
    it('reports every kind of entry, and opens only plain files', async () => {
      const copy = newCopy();
      const outside = newCopy();
      outside.write('secret', 'secret');
      copy.write('run.sh', 'true');
      const state = await copy.watch({ files: '.', ignore: ['**/*.log', 'cache/'] });
      fs.chmodSync(copy.at('run.sh'), 0o700);
      fs.mkdirSync(copy.at('empty'));
      fs.symlinkSync(outside.at('.'), copy.at('link'));
      execFileSync('mkfifo', [copy.at('pipe')]);
      for (const path of ['.a.log', 'cache/a', 'sub/b.log', 'sub/.hidden']) copy.write(path, '');
      copy.write('binary', Buffer.from([0xff]));
      copy.write('long', 'x'.repeat(300_000));
      const { added, changed } = (await state.look()).state_diff.files;
      const hashOf = (path) =>
        createHash('sha256')
          .update(fs.readFileSync(copy.at(path)))
          .digest('hex');
      assert.equal(changed[0].after.mode, '700');
      assert.deepEqual(
        byId(added).map(({ mode: _, ...rest }) => rest),
        [
          { id: 'binary', type: 'file', size: 1, sha256: hashOf('binary') },
          { id: 'empty', type: 'folder' },
          { id: 'link', type: 'link', target: outside.at('.') },
          { id: 'long', type: 'file', size: 300_000, sha256: hashOf('long') },
          { id: 'pipe', type: 'special' },
          { id: 'sub', type: 'folder' },
          { id: 'sub/.hidden', type: 'file', size: 0, content: '' },
        ],
      );
    });

    it('tells apart names that are not UTF-8', async function () {
      if (process.platform !== 'linux') this.skip();
      const copy = newCopy();
      const state = await copy.watch({ files: '.' });
      for (const byte of [0xfe, 0xff]) fs.writeFileSync(Buffer.from([...Buffer.from(copy.at('a')), byte]), '');
      assert.deepEqual(await state.summary(), ['added files /61fe', 'added files /61ff']);
    });

    it('refuses a state that has become a link out of the copy, or a FIFO', async () => {
      for (const kind of ['files', 'json', 'sqlite']) {
        const copy = newCopy();
        const state = await copy.watch({ [kind]: 'data' });
        fs.symlinkSync(newCopy().at('.'), copy.at('data'));
        await assert.rejects(state.look(), /leads out of the copy's folder/);
        fs.unlinkSync(copy.at('data'));
        execFileSync('mkfifo', [copy.at('data')]);
        await assert.rejects(state.look(), /it is not a (file|folder)/);
      }
    });
  });

  describe('in JSON', () => {
    async function diffOfJson(before, after, ignore?) {
      const copy = newCopy();
      copy.write('db.json', before);
      const state = await copy.watch({ json: 'db.json', ignore });
      copy.write('db.json', after);
      return (await state.look()).state_diff;
    }
    const withoutIds = (rows) => rows.map(({ id: _, ...rest }) => rest);

    it('takes no notice of spelling, the order of records, or what is ignored', async () => {
      const before = '{"a": [{"id": 1, "at": 1}, {"x": 1, "y": 2.0}], "log": [1]}';
      assert.deepEqual(await diffOfJson(before, '\ufeff{"a":[{"y":2,"x":1},{"at":2,"id":1}]}', ['log', 'a.at']), {});
    });

    it('reports plain values, objects and empty lists', async () => {
      const diff = await diffOfJson(
        '{"n": 9007199254740992, "order": [1, 2], "__proto__": {"id": 1}}',
        '{"n": 9007199254740993, "order": [2, 1], "__proto__": {"id": 1, "__proto__": {}}, "fresh": []}',
      );
      assert.deepEqual(diff.n.changed[0].after, { id: 'n', value: { integer: '9007199254740993' } });
      assert.deepEqual(diff.order.changed[0].after, { id: 'order', value: [2, 1] });
      const odd = new Map<string, any>(Object.entries(diff)).get('__proto__');
      assert.equal(JSON.stringify(odd.changed[0].after), '{"id":"__proto__","_id":1,"__proto__":{}}');
      assert.deepEqual(diff.$keys.added, [{ id: 'fresh', type: 'list' }]);
    });

    it('reports records with no id or a repeated one, in a top-level list', async () => {
      const { items } = await diffOfJson('[{"id": 1}, {"v": 1}]', '[{"id": 1}, {"id": 1, "v": 3}, {"v": 2}, 4]');
      assert.deepEqual(withoutIds(items.added), [{ _id: 1, v: 3 }, { v: 2 }, { $value: 4 }]);
      assert.deepEqual(withoutIds(items.removed), [{ v: 1 }]);
    });
  });

  describe("in a command's output", () => {
    const isRunning = (pid) =>
      /^[^Z]/.test(
        execFileSync('sh', ['-c', `ps -o stat= -p ${pid} || true`])
          .toString()
          .trim(),
      );

    it('reports text as lines', async () => {
      const copy = newCopy();
      copy.write('out', 'a\n');
      const state = await copy.watch({ command: ['sh', '-c', 'sed "s/b/$GREETING/" out'] });
      copy.write('out', 'a\nb\n');
      assert.deepEqual(
        (await state.look()).state_diff.lines.added.map(({ text }) => text),
        ['hello'],
      );
    });

    it('rejects when it fails, without quoting it, and finds the changes later', async () => {
      const copy = newCopy();
      await assert.rejects(copy.watch({ command: ['./missing'] }), /ENOENT/);
      copy.write('dump', 'echo []');
      const state = await copy.watch({ command: ['sh', 'dump'] });
      for (const [script, cause] of [
        ['echo []; exit 3', /the output of sh: the command exited with 3$/],
        ['echo secret', /it is not UTF-8 JSON$/],
        ['cat /dev/zero', /over the limit of 64 MiB/],
      ] as const) {
        copy.write('dump', script);
        await assert.rejects(state.look(), cause);
      }
      copy.write('dump', `echo '[{"id": 1}]'`);
      assert.deepEqual(await state.summary(), ['added items 1']);
    });

    it('ends what the command started, when it exits and on close', async () => {
      const copy = newCopy();
      copy.write('dump', 'sleep 600 & echo $! > first');
      const state = await copy.watch({ command: ['sh', 'dump'] });
      copy.write('dump', 'sleep 600 & echo $! > pid; mv pid second; wait');
      const rejected = assert.rejects(state.look(), /no longer watched/);
      while (!fs.existsSync(copy.at('second'))) await sleep(5);
      await state.close();
      await rejected;
      for (const name of ['first', 'second']) {
        while (isRunning(Number(fs.readFileSync(copy.at(name), 'utf8')))) await sleep(5);
      }
    });
  });

  it('waits for a write in progress, rejects if it does not end, and sees edits to files that were at rest', async () => {
    const copy = newCopy();
    const db = copy.connect();
    const logged = copy.connect('logged.db');
    db.exec('CREATE TABLE t (id PRIMARY KEY)');
    logged.exec('PRAGMA journal_mode = WAL; CREATE TABLE t (id PRIMARY KEY)');
    copy.sql('CREATE TABLE t (id PRIMARY KEY)', 'rested.db');
    copy.write('db.json', '{"t": []}');
    copy.write('docs/a', 'one');
    const setTimeBack = () => fs.utimesSync(copy.at('docs/a'), 1000, 1000);
    setTimeBack();
    const busy = await Promise.all([SQLITE, { json: 'db.json' }].map(copy.watch));
    const rested = await Promise.all(
      [{ sqlite: 'logged.db' }, { sqlite: 'rested.db' }, { files: 'docs' }].map(copy.watch),
    );

    db.exec('BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)');
    copy.write('db.json', '{"t": [{"id"');
    await Promise.all([
      assert.rejects(busy[0].look(), /stays locked/),
      assert.rejects(busy[1].look(), /not UTF-8 JSON/),
    ]);
    const waiting = Promise.all(busy.map((state) => state.summary()));
    await sleep(20);
    db.exec('COMMIT');
    copy.write('db.json', '{"t": [{"id": 1}]}');
    assert.deepEqual(await waiting, [['added t 1'], ['added t 1']]);

    // By now these are old enough for their times to be trusted.
    const lookAtRested = () => Promise.all(rested.map((state) => state.summary()));
    for (const _ of [1, 2]) assert.deepEqual(await lookAtRested(), [[], [], []]);
    logged.exec('INSERT INTO t VALUES (1)');
    copy.sql('INSERT INTO t VALUES (1)', 'rested.db');
    copy.write('docs/a', 'two');
    setTimeBack();
    assert.deepEqual(await lookAtRested(), [['added t 1'], ['added t 1'], ['changed files a']]);
  });
});
