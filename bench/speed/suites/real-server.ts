// The episode on Temporal's real server, with compose's settings. One Postgres holds its data and ours.
import pg from 'pg';
import { ROOT } from '../../../test/cli/support.ts';
import { startRealTemporal } from '../../real-temporal/index.ts';
import { startDemo } from '../episode.ts';
import { measured } from '../report.ts';

export async function run(): Promise<void> {
  const demo = await startDemo(ROOT, startRealTemporal);
  const db = new pg.Client(demo.addresses.database.url);
  await db.connect();
  async function stored(): Promise<Record<string, number>> {
    const { rows } = await db.query(`select
      sum(pg_database_size(oid)) filter (where datname like 'temporal%')::float8 as "kept by Temporal",
      pg_total_relation_size('episodes') + pg_total_relation_size('episode_lines')::float8 as "kept by Stagecue",
      (pg_current_wal_lsn() - '0/0')::float8 as "written to Postgres's log" from pg_database`);
    return rows[0];
  }

  await demo.measure(20, 'finish');
  const before = await stored();
  const { perSecond, count, cpuMs } = await demo.measure(30, 'finish');
  measured("Episodes ended with finish, on Temporal's real server", perSecond, '/s');
  for (const [part, ms] of Object.entries(cpuMs)) measured(`… CPU for each, in ${part}`, ms, ' ms');
  for (const [what, bytes] of Object.entries(await stored()))
    measured(`… ${what}, for each`, (bytes - before[what]) / count / 1000, ' kB');
  await db.end();
  await demo.stop();
}
