import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { gate, serve } from '../../../test/support/upstreams.ts';
import { eventually } from '../../../test/support/wait.ts';
import { inTurns, type Load, latencies, median, rate, request, timed, wrk } from '../measure.ts';
import { startFloor, startOurs } from '../ours.ts';
import { startInstantSite, startServer, startWebhook } from '../peers.ts';
import { compared, measured } from '../report.ts';

const BODY = JSON.stringify({ text: 'x'.repeat(1024 - 11) });
const UNLIMITED = { perHour: 100_000_000, backlog: 10_000_000 };
const AT_ONCE = 64;
const RUNS = 1000;

const callWith = (secret: string, key?: string): Load => ({
  method: 'POST',
  headers: {
    Authorization: `Bearer ${secret}`,
    'Content-Type': 'application/json',
    ...(key && { 'Idempotency-Key': key }),
  },
  body: BODY,
});

export async function run(): Promise<void> {
  let received = gate();
  const [site, listener] = await Promise.all([
    startInstantSite(),
    serve((_, response) => received.open() ?? response.end()),
  ]);
  const ours = await startOurs({ agents: { instant: { http: site.url }, listening: { http: listener.url } } });
  const db = new pg.Client(ours.addresses.database.url);
  await db.connect();
  assert.deepEqual(
    (await db.query("select current_setting('fsync') || current_setting('synchronous_commit') as on")).rows,
    [{ on: 'onon' }],
  );

  async function automation(agent: string, limits: object) {
    const created = await ours.api('POST', '/api/automations', {
      name: 'bench',
      prompt: 'Go.',
      agent,
      trigger: { type: 'webhook' },
      limits,
    });
    const { id } = created.automation;
    const count = async (status = '%'): Promise<number> =>
      Number(
        (await db.query('select count(*) from runs where automation_id = $1 and status like $2', [id, status])).rows[0]
          .count,
      );
    return { url: `${ours.url}/api/automations/${id}/webhook`, secret: created.webhookSecret, count };
  }

  // First, since Temporal stays busy for long after thousands of runs. With the default 100 an hour, nearly all of these wait.
  const flooded = await automation('instant', { backlog: UNLIMITED.backlog });
  const peer = await startWebhook(flooded.secret);
  const koa = await startServer('bare-koa');
  const load = { ...callWith(flooded.secret, 'key-{n}'), seconds: 3 };
  let answered = 0;
  const flood = async () => {
    const result = await wrk(flooded.url, load);
    answered += result.requests;
    return result;
  };
  while (answered < 30_000) await flood();
  const accepted = await inTurns(3, {
    ours: async () => (await flood()).perSecond,
    koa: async () => (await wrk(`${koa.url}/`, load)).perSecond,
    // It answers before it runs its command, so let it finish those before our turn.
    peer: () => wrk(`${peer.url}/hooks/run`, load).then(({ perSecond }) => sleep(3000, perSecond)),
  });
  compared('Webhooks accepted, 1 KiB, committed with fsync', accepted.ours, '/s', [
    { name: 'webhook, storing nothing', value: accepted.peer, target: { atLeast: 1.2 } },
    { name: 'Koa, checking and storing nothing', value: accepted.koa },
  ]);
  measured('… 99th percentile with over 10,000 runs waiting', (await flood()).p99Ms, ' ms', { atMost: 100 });
  assert.ok((await flooded.count()) >= answered);

  const single = await automation('listening', UNLIMITED);
  const waits = [];
  await latencies(200, async () => {
    received = gate();
    waits.push(await timed(() => Promise.all([request(single.url, callWith(single.secret)), received.opened])));
    await sleep(30);
  });
  measured('From POST to the agent, idle, median', median(waits.slice(100)), ' ms', { atMost: 50 });

  const busy = await automation('instant', { ...UNLIMITED, concurrency: AT_ONCE });
  const floor = await startFloor(ours.addresses.temporal, site.url);
  let sent = 0;
  async function completeRuns(): Promise<number> {
    sent += RUNS;
    const ms = await timed(async () => {
      await Promise.all(
        Array.from({ length: 10 }, () => latencies(RUNS / 10, () => request(busy.url, callWith(busy.secret)))),
      );
      await eventually(async () => assert.equal(await busy.count('succeeded'), sent), 300_000);
    });
    return (RUNS / ms) * 1000;
  }
  const completed = await inTurns(3, {
    ours: completeRuns,
    bare: () => rate(AT_ONCE, 6, () => request(`${floor.url}/run`)),
  });
  compared('Runs completed', completed.ours, '/s', [
    { name: 'bare one-activity workflows', value: completed.bare, target: { atLeast: 0.7 } },
  ]);
  await floor.stop();
  await Promise.all([db.end(), ...[ours, peer, koa, site].map(({ stop }) => stop())]);
}
