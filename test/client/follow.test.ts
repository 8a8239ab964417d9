import assert from 'node:assert/strict';
import fc from 'fast-check';
import { watch } from '../../client/follow.ts';
import { onOrders, shop } from './support.ts';

async function take(iterator, count) {
  const taken = [];
  while (taken.length < count) taken.push((await iterator.next()).value);
  return taken;
}

describe('following the firing log', () => {
  it('gives past and new events, notices a log that was emptied and has grown back, and ends at its signal', async () => {
    const { env, visit } = await shop();
    const stopping = new AbortController();
    const events = env.follow({ signal: stopping.signal });
    const next = async (count) => (await take(events, count)).map(({ seq, kind }) => `${seq} ${kind}`);
    assert.deepEqual(await next(1), ['1 added']);
    await visit('orders');
    assert.deepEqual(await next(3), ['2 detected', '3 action_ok', '4 fired']);

    await env.triggers.clear();
    await env.triggers.register({ triggers: [onOrders() as any] });
    await visit('orders');
    await visit('orders');
    assert.deepEqual((await next(7)).slice(0, 5), ['1 added', '2 detected', '3 action_ok', '4 fired', '5 detected']);
    const ending = events.next();
    stopping.abort();
    assert.equal((await ending).done, true);
  });

  it('fails once its env is gone', async () => {
    const { env } = await shop();
    const events = env.follow();
    await events.next();
    await env.delete();
    await assert.rejects(events.next(), { status: 404 });
  });

  it('keeps events and lines in order of time across pages, and stops within a page at its signal', async () => {
    const at = (ms) => new Date(ms).toISOString();
    const logs = {
      events: Array.from({ length: 30 }, (_, n) => ({ seq: n + 1, ts: at(n * 200 + 1) })),
      lines: Array.from({ length: 3000 }, (_, n) => ({ timestamp_utc: at(n * 2) })),
    };
    const read = async ({ events, lines, limit }: any): Promise<any> => ({
      events: logs.events.slice(events, events + limit),
      lines: logs.lines.slice(lines, lines + limit),
      total: { events: 30, lines: 3000 },
    });
    const stopping = new AbortController();
    const times = [];
    for await (const { event, line } of watch(read, true, { signal: stopping.signal }) as any)
      if (times.push(event?.ts ?? line.timestamp_utc) === 3020) stopping.abort();
    const all = [...logs.events.map(({ ts }) => ts), ...logs.lines.map(({ timestamp_utc }) => timestamp_utc)];
    assert.deepEqual(times, all.sort().slice(0, 3020));
  });

  it('gives the last events of a log of any length once each, in order', () =>
    fc.assert(
      fc.asyncProperty(
        fc.oneof(fc.nat(3), fc.integer({ min: 997, max: 1003 }), fc.nat(3500)),
        fc.option(fc.oneof(fc.nat(3), fc.nat(3500)), { nil: undefined }),
        async (length, last) => {
          const log = Array.from({ length }, (_, at) => ({ seq: at + 1, ts: '', kind: 'fired', trigger_id: 't' }));
          const total = { events: length, lines: 0 };
          const read = async ({ events, limit }: any) => ({
            events: log.slice(events, events + limit),
            lines: [],
            total,
          });
          const given = [];
          for await (const update of watch(read, false, { last })) {
            if (update.type !== 'event') break;
            given.push(update.event);
          }
          assert.deepEqual(given, log.slice(Math.max(0, length - (last ?? length))));
        },
      ),
      { seed: 7 },
    ));
});
