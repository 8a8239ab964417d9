import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import Database from 'libsql';
import { recordChanges } from '../../api/record-changes.ts';
import { parseOrRefuse } from '../../lib/issues.ts';
import { watchState } from '../../upstreams/state/index.ts';
import { stateSchema } from '../../upstreams/state/schema.ts';
import { atExit } from '../support/hooks.ts';

export const NOTHING = { state_diff: {}, changed_by: {} };
export const RUNS = { seed: Number(process.env.SEED ?? 13), numRuns: Number(process.env.RUNS ?? 10) };
export const SQLITE = { sqlite: 'app.db' };
export const upTo = (count) =>
  `(WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < ${count}) SELECT i FROM s)`;
export const byId = (list) => list.toSorted((a, b) => (String(a.id) < String(b.id) ? -1 : 1));

const root = fs.mkdtempSync(join(tmpdir(), "state ?#%'"));
atExit(() => fs.rmSync(root, { recursive: true }));

/** A copy's folder, with ways to write to it as the app would. */
export function newCopy() {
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

export async function afterSql(setup, change, ignore?) {
  const copy = newCopy();
  copy.sql(setup);
  const state = await copy.watch({ ...SQLITE, ignore });
  copy.sql(change);
  return state;
}
export const diffOfSql = async (setup, change, ignore?) =>
  (await (await afterSql(setup, change, ignore)).look()).state_diff;
