import assert from 'node:assert/strict';
import fs, { renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';
import pg from 'pg';
import { pino } from 'pino';
import { startPglite } from '../../cli/embedded/pglite.ts';
import { openEngine } from '../../cli/embedded/pglite-engine.ts';
import { isDatabaseDown } from '../../lib/cause.ts';
import { openDatabase } from '../../store/database.ts';
import { freshAddresses, scratchDir } from '../support/services.ts';
import { eventually } from '../support/wait.ts';

/** The bytes that `pg` sends for these calls. */
function bytesOf(speak) {
  const sent = [];
  speak(new (pg as any).Connection({ stream: { writable: true, write: (bytes) => sent.push(bytes) } }));
  return Buffer.concat(sent);
}

describe('PGlite', function () {
  this.timeout(120_000);
  const listeners = () => process.getActiveResourcesInfo().filter((kind) => /TCPServer|PipeWrap/.test(kind)).length;
  let folder;
  let pglite;
  let db;
  let newListeners;

  const note = (n) => db.query({ name: 'note', text: 'insert into notes values ($1)', values: [n] });
  const notes = async () => (await db.query('select n from notes order by n')).rows.map(({ n }) => n);

  before(async () => {
    folder = join(scratchDir(), 'pglite');
    const before = listeners();
    pglite = await startPglite(folder);
    newListeners = listeners() - before;
    db = await openDatabase(pglite, pino({ level: 'silent' }));
    await db.query('create table notes (n int)');
  });
  beforeEach(() => db.ending || db.query('delete from notes'));
  async function stop() {
    if (db && !db.ending) await db.end();
    await pglite?.stop();
  }
  after(stop);

  it('opens no port or socket, and keeps its files from other users', () => {
    assert.ok(newListeners <= 0);
    assert.equal(statSync(folder).mode & 0o077, 0);
  });

  const unfinishedInsert = bytesOf((connection) => {
    connection.parse({ text: 'insert into notes values (99)' });
    connection.bind();
    connection.execute();
  });
  const leftovers = {
    'an open transaction': (client) => client.query('begin; insert into notes values (99)'),
    'a failed transaction': (client) => assert.rejects(client.query('begin; select 1 / 0'), /division by zero/),
    'a setting': (client) => client.query('set default_transaction_read_only = on'),
    'half a message': (client) => write(client, unfinishedInsert.subarray(0, 20)),
    'a query that was not ended': (client) => write(client, unfinishedInsert),
    'a failed query that was not ended': async (client) => {
      await client.query('begin');
      await write(
        client,
        bytesOf((connection) => connection.parse({ text: 'nonsense' })),
      );
    },
  };
  function write({ connection }, bytes) {
    // The client did not ask for what is answered.
    connection.stream.removeAllListeners('data');
    return new Promise((resolve) => connection.stream.write(bytes, resolve));
  }
  for (const [name, leave] of Object.entries(leftovers)) {
    it(`starts afresh after a lost connection left ${name}`, async () => {
      await note(1);
      const client = await db.connect();
      await leave(client);
      client.connection.stream.destroy();
      client.release(true);
      await note(2);
      await db.query('rollback');
      assert.deepEqual(await notes(), [1, 2]);
    });
  }

  it('gives the answer to a query that timed out to no other query', async () => {
    await note(1);
    await assert.rejects(db.query({ text: 'select 99 as n from pg_sleep(0.1)', query_timeout: 1 }), /timeout/);
    await note(2);
    assert.deepEqual(await notes(), [1, 2]);
  });

  it('is opened again after it could not write its log, with all that was committed', async () => {
    await note(1);
    const client = await db.connect();
    const lost = new Promise((resolve) => client.once('end', resolve));
    renameSync(join(folder, 'pg_wal'), join(folder, 'away'));
    await assert.rejects(
      client.query('insert into notes values (99); select pg_switch_wal()'),
      (error: Error) => isDatabaseDown(error) && /^PGlite stopped: could not .*pg_wal/.test(error.message),
    );
    await lost;
    client.release();
    renameSync(join(folder, 'away'), join(folder, 'pg_wal'));
    // As a full disk can leave it.
    writeFileSync(join(folder, 'postmaster.pid'), '');
    await eventually(notes, 60_000);
    await note(2);
    assert.deepEqual(await notes(), [1, 2]);
  });

  describe('in this thread, where its calls can be seen,', () => {
    let engine;
    const run = async (text) => String(await engine.run([bytesOf((connection) => connection.query(text))]));

    /** The inodes of the files that were synced meanwhile. */
    async function syncedBy(work) {
      const { fsyncSync } = fs;
      const synced = [];
      mock.method(fs, 'fsyncSync', (file) => {
        synced.push(fs.fstatSync(file).ino);
        fsyncSync(file);
      });
      await work().finally(() => mock.restoreAll());
      return (path) => synced.includes(statSync(join(folder, path)).ino);
    }
    const pathFrom = async (expression) => /<(.+)>/.exec(await run(`select '<' || ${expression} || '>'`))[1];

    before(async () => {
      await stop();
      engine = await openEngine(folder, assert.fail);
    });
    after(() => engine?.close());

    it('syncs its log to the disk at each commit', async () => {
      for (const n of [1, 2, 3]) {
        const wasSynced = await syncedBy(() => run(`insert into notes values (${n})`));
        assert.ok(wasSynced(await pathFrom("'pg_wal/' || pg_walfile_name(pg_current_wal_lsn())")));
      }
    });

    it('makes a checkpoint as time passes, so that its log does not grow for ever', async () => {
      await run('insert into notes values (4)');
      const { now } = Date;
      const wasSynced = await syncedBy(() => {
        mock.method(Date, 'now', () => now() + 120_000);
        return run('select');
      });
      assert.ok(wasSynced(await pathFrom("pg_relation_filepath('notes')")));
      assert.ok(wasSynced('global/pg_control'));
    });
  });
});

describe('the embedded Postgres', () => {
  it('takes only its password, only on loopback, and has no socket file', async () => {
    const { url } = (await freshAddresses()).database;
    const guess = new pg.Client(Object.assign(new URL(url), { password: 'guess' }).href);
    await assert.rejects(guess.connect(), /password authentication failed/);
    const db = new pg.Client(url);
    await db.connect();
    const { rows } = await db
      .query(`select current_setting('listen_addresses') as addresses, current_setting('unix_socket_directories') as sockets,
        array(select distinct auth_method from pg_hba_file_rules) as methods`)
      .finally(() => db.end());
    assert.deepEqual(rows, [{ addresses: '127.0.0.1', sockets: '', methods: ['scram-sha-256'] }]);
  });
});
