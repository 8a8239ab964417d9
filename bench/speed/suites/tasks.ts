import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { loadConfig } from '../../../cli/config/load.ts';
import { grade } from '../../../tasks/grade.ts';
import { fillTask } from '../../../tasks/params.ts';
import { scratchDir } from '../../../test/support/services.ts';
import { seededWith } from '../library.ts';
import { latencies, median, request, timed } from '../measure.ts';
import { startOurs } from '../ours.ts';
import { startServer } from '../peers.ts';
import { compared, measured } from '../report.ts';

type Ours = Awaited<ReturnType<typeof startOurs>>;

const TASKS = 10_000;
const EPISODES = 200;
const lend = {
  prompt: 'Borrow book ${params.book}.',
  params: { book: 1 },
  expect: [
    { site: 'shop', collection: 'loans', added: { book: { equals: '${params.book}' } } },
    { call: { app: 'shop', method: 'POST' }, count: 1 },
    { answer: { regex: 'done' } },
  ],
};

async function loading(ours: Ours, websites: object): Promise<void> {
  const folder = scratchDir();
  const rows = Array.from({ length: TASKS }, (_, book) => JSON.stringify({ book }));
  writeFileSync(join(folder, 'rows.jsonl'), rows.join('\n'));
  writeFileSync(
    join(folder, 'stagecue.json'),
    JSON.stringify({ websites, tasks: { lend: { ...lend, variants: 'rows.jsonl' } } }),
  );
  const times = await latencies(5, () =>
    ours.api('PUT', '/api/envs/many', loadConfig(join(folder, 'stagecue.json')).settings),
  );
  measured('Reading 10,000 variants from a file and storing them', median(times), ' ms', { atMost: 2000 });
}

async function finishing(ours: Ours, websites: object): Promise<void> {
  const env = await ours.newEnv({ websites, tasks: { lend } });
  const times = { graded: [] as number[], ungraded: [] as number[], settled: [] as number[], grading: [] as number[] };
  for (let n = 0; n < EPISODES; n++) {
    for (const kind of ['graded', 'ungraded', 'settled'] as const) {
      const rollout = await env.rollout(kind === 'graded' ? { task: 'lend' } : {});
      const headers = { 'content-type': 'application/json' };
      await request(`${rollout.url}/website/shop/api/loans`, { method: 'POST', headers, body: '{"book":1}' });
      if (kind !== 'settled') {
        const wanted = kind === 'graded' ? 'pass' : null;
        times[kind].push(
          await timed(async () => assert.equal((await rollout.post('/finish', { answer: 'done' })).outcome, wanted)),
        );
        continue;
      }
      const trajectory = await rollout.trajectory();
      const startedAt = performance.now();
      const report = await rollout.settle();
      const settling = performance.now() - startedAt;
      times.settled.push(settling + (await timed(() => ours.api('DELETE', `/api/envs/${rollout.id}`))));
      const task = fillTask(lend);
      times.grading.push(
        await timed(() => assert.equal(grade(task, { report, trajectory, answer: 'done', asked: {} }).outcome, 'pass')),
      );
    }
  }
  compared('Finishing a rollout of a task, median', median(times.graded), ' ms', [
    { name: 'with no task', value: median(times.ungraded) },
    { name: 'settling and deleting', value: median(times.settled) },
  ]);
  measured('… what grading adds', median(times.graded) - median(times.ungraded), ' ms', { atMost: 5 });
  measured('… of which the rules take', median(times.grading), ' ms');
}

async function paging(ours: Ours): Promise<void> {
  const db = new pg.Client(ours.addresses.database.url);
  await db.connect();
  const queries = ['', 'env=old', 'task=lend/7', 'outcome=fail', 'label=model=m3', 'cursor=900'];
  async function pageAt(count: number): Promise<number> {
    await db.query(
      `insert into episodes (id, env_id, task, outcome, labels, summary, details, expires_at)
       select 'e' || n, 'old', 'lend/' || n % 10, (array['pass', 'fail'])[1 + n % 2], jsonb_build_object('model', 'm' || n % 7),
         (select summary from episodes order by number limit 1), '{}', now() + '30 days'
       from generate_series((select count(*) from episodes), $1::bigint) n`,
      [count],
    );
    await db.query('vacuum analyze episodes');
    const medians = [];
    for (const query of queries)
      medians.push(median(await latencies(100, () => ours.api('GET', `/api/episodes?${query}`))));
    return Math.max(...medians);
  }
  const few = await pageAt(1000);
  compared('A page of episodes at 1,000,000, by the slowest filter', await pageAt(1_000_000), ' ms', [
    { name: 'at 1,000', value: few, target: { atMost: 2 } },
  ]);
  await db.end();
}

export async function run(): Promise<void> {
  const site = await startServer('library', seededWith(10_000));
  const ours = await startOurs();
  const websites = { shop: { url: site.url } };
  await loading(ours, websites);
  await finishing(ours, websites);
  await paging(ours);
  await Promise.all([ours.stop(), site.stop()]);
}
