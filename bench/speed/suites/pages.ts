import assert from 'node:assert/strict';
import pg from 'pg';
import { inTurns, latencies, median } from '../measure.ts';
import { requireFires, startOurs } from '../ours.ts';
import { compared } from '../report.ts';

type Ours = Awaited<ReturnType<typeof startOurs>>;

const medianOf = (read: () => Promise<unknown>) => async () => median(await latencies(100, read));

/** Rows are written straight to Postgres: a million real runs would take hours. */
async function historyOf(ours: Ours, count: number): Promise<() => Promise<void>> {
  const { automation } = await ours.api('POST', '/api/automations', {
    name: 'bench',
    prompt: 'Go.',
    agent: 'any',
    trigger: { type: 'webhook' },
  });
  const db = new pg.Client(ours.addresses.database.url);
  await db.connect();
  await db.query(
    `insert into runs (id, automation_id, number, key_hash, body_hash, cause, payload_bytes, status, result, finished_at)
     select gen_random_uuid(), $1, n, sha256(n::text::bytea), sha256(''), 'webhook', 1024, 'succeeded', '"done"', now()
     from generate_series(1, $2::integer) n`,
    [automation.id, count],
  );
  await db.query('update automations set accepted = $2, dispatched = $2 where id = $1', [automation.id, count]);
  await db.end();
  const path = `/api/automations/${automation.id}/runs`;
  return async () => {
    const { next } = await ours.api('GET', path);
    assert.equal((await ours.api('GET', `${path}?cursor=${next}`)).runs.length, 50);
  };
}

export async function firedEvery(ours: Ours, count: number) {
  const env = await ours.newEnv({
    clock: { virtual_time: '2030-01-01T00:00:00Z', virtual_seconds_per_real_second: 0 },
    triggers: [{ id: 'tick', when: { type: 'time', every: 'PT1S', count }, actions: [] }],
  });
  await env.put('/clock/advance', { virtual_time: '2031-01-01T00:00:00Z' });
  await requireFires(env, 'tick', count);
  return env;
}

async function logOf(ours: Ours, count: number): Promise<() => Promise<void>> {
  const env = await firedEvery(ours, count);
  return async () => assert.equal((await env.get(`/triggers/state?since=${count / 2}&limit=200`)).events.length, 200);
}

export async function run(): Promise<void> {
  const ours = await startOurs({ agents: { any: { command: ['true'] } } });
  // The small case is read while the tables are still small.
  const read = async (page: () => Promise<void>) => (await inTurns(5, { page: medianOf(page) })).page;
  const [fewRuns, fewEvents] = [await read(await historyOf(ours, 1000)), await read(await logOf(ours, 1000))];
  const target = { atMost: 2 };
  compared('A page of the firing log at 100,000 events', await read(await logOf(ours, 100_000)), ' ms', [
    { name: 'at 1,000', value: fewEvents, target },
  ]);
  compared('Two pages of run history at 1,000,000 runs', await read(await historyOf(ours, 1_000_000)), ' ms', [
    { name: 'at 1,000', value: fewRuns, target },
  ]);
  await ours.stop();
}
