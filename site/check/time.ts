import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { SiteCard } from './card.ts';
import { Skipped, type Subject } from './check.ts';
import { type Endpoint, expect, outcomeOf, type Seen } from './probe.ts';

const START = Date.parse('2031-05-06T07:08:09Z');
const TOLERANCE_MS = 120_000;
const FROZEN_WATCH_MS = 100;

const instant = z.iso.datetime({ offset: true });
const iso = (time: number): string => new Date(time).toISOString();

function skipOnRealTime({ clock }: SiteCard): void {
  if (clock === 'real') throw new Skipped('the site says that it runs on real time');
}

function stampOf({ request, headers }: Seen): number {
  const stamp = instant.safeParse(headers['x-universe-now']).data;
  expect(stamp, `${request} has no ISO 8601 X-Universe-Now`);
  return Date.parse(stamp);
}

/** Syncs the site to a clock of the checker's own while `work` runs, then returns it to wall time. */
async function onClock(subject: Subject, rate: number, work: (now: () => number) => Promise<string>): Promise<string> {
  const { probe, card, clockHost } = subject;
  const since = Date.now();
  let read = () => ({ time: START + (Date.now() - since) * rate, rate });
  const server = createServer((_, response) => {
    const reading = read();
    response.writeHead(200, { 'content-type': 'application/json', connection: 'close' });
    response.end(JSON.stringify({ virtual_time: iso(reading.time), virtual_seconds_per_real_second: reading.rate }));
  });
  await once(server.listen(0, /^(127\.0\.0\.1|localhost)$/.test(clockHost) ? '127.0.0.1' : undefined), 'listening');
  const url = `http://${clockHost}:${(server.address() as AddressInfo).port}/clock/time`;
  const sync = (to: string): Promise<Seen> => probe.control(card.syncTime as Endpoint, { env_get_time_url: to });
  try {
    const answer = await sync(url);
    expect(answer.status < 400, outcomeOf(answer));
    return await work(() => read().time);
  } finally {
    const answersSoFar = probe.seen.length;
    // Some sites can't un-sync and run on from their last reading, so that reading is the real time.
    read = () => ({ time: Date.now(), rate: 1 });
    for (const to of [url, '']) await sync(to).catch(() => {});
    probe.seen.length = answersSoFar;
    server.close();
  }
}

export async function clock(subject: Subject): Promise<string> {
  skipOnRealTime(subject.card);
  expect(subject.card.syncTime, 'the card offers no sync_time');
  return onClock(subject, 1, async (now) => {
    const stamp = stampOf(await subject.probe.get('/'));
    expect(Math.abs(stamp - now()) <= TOLERANCE_MS, `synced to ${iso(now())}, it says ${iso(stamp)}`);
    return 'it follows the clock that it is given';
  });
}

export async function frozenClock(subject: Subject): Promise<string> {
  skipOnRealTime(subject.card);
  if (!subject.card.syncTime) throw new Skipped('the card offers no sync_time');
  return onClock(subject, 0, async () => {
    await sleep(FROZEN_WATCH_MS);
    const stamp = stampOf(await subject.probe.get('/'));
    expect(stamp === START, `on a clock frozen at ${iso(START)}, it says ${iso(stamp)}`);
    return 'its time stands still with the clock';
  });
}

export async function universeNow({ probe, card }: Subject): Promise<string> {
  skipOnRealTime(card);
  probe.seen.forEach(stampOf);
  return `all ${probe.seen.length} answers carry X-Universe-Now`;
}
