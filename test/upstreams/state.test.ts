import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { parseOrRefuse } from '../../lib/issues.ts';
import { Table } from '../../site/collections/baseline.ts';
import { withWrite } from '../../site/collections/change.ts';
import { Overlay } from '../../site/collections/overlay.ts';
import { stateSchema } from '../../upstreams/state/schema.ts';
import { byId, newCopy, RUNS, SQLITE } from './state.ts';

describe("an unmodified app's state", () => {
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
