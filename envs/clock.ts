import { hash } from 'node:crypto';
import { clockFrom, type Env } from '../api/env.ts';
import type { ClockSetting } from '../api/env-document.ts';
import { CLOCK_ROUTES } from '../api/env-routes.ts';
import type { ClockMoved, ClockState } from '../api/shapes.ts';
import { causeOf } from '../lib/cause.ts';
import { Refusal } from '../lib/issues.ts';
import type { Changed } from '../store/envs/envs.ts';
import { appendEntry } from '../store/envs/journal.ts';
import { readDetectedBy, readHead } from '../store/envs/logs.ts';
import { type Clock, virtualTime } from '../triggers/time/clock.ts';
import { formatInstant, LAST_INSTANT, type Micros } from '../triggers/time/instants.ts';
import type { Admin } from './admin.ts';
import { announce, commit } from './change.ts';
import { GET_TIME } from './own-tools.ts';
import { awaitIdle, nextEventAt } from './progress.ts';
import { distinctBackends, syncClock } from './upstreams.ts';

const CATCH_UP_MS = 5000;

export function clockState(clock: Clock | null): ClockState {
  const version = hash('sha256', JSON.stringify(clock)).slice(0, 16);
  if (!clock) return { armed: false, version };
  return {
    armed: true,
    t0: formatInstant(clock.t0),
    virtual_seconds_per_real_second: clock.rate,
    virtual_time: formatInstant(virtualTime(clock, Date.now())),
    time_zone: clock.timeZone,
    version,
  };
}

/** Gives the env's clock to its sites, and says which did not take it. */
export async function syncClocks(admin: Admin, env: Env): Promise<string[]> {
  const syncs = distinctBackends(env).map((backend) =>
    syncClock(admin, env, backend).then(
      () => [],
      (error) => [`${backend.name} did not take the env's clock: ${causeOf(error)}`],
    ),
  );
  return (await Promise.all(syncs)).flat();
}

/** Sites learn the new time before the fires that it makes due reach them. */
export const announceClock = (admin: Admin, changed: Changed): Promise<void> =>
  announce(admin, changed, async () => {
    const { env } = changed;
    const { db, log, workflows } = admin;
    const kind = 'clock_not_synced';
    for (const detail of await syncClocks(admin, env)) {
      log.warn({ env: env.id, kind }, detail);
      const position = await appendEntry(db, env.ref, { type: 'incident', kind, detail, triggers: [], at: Date.now() });
      if (position) workflows.signal(env.ref, { head: position.entry, entries: [] });
    }
  });

async function writeClock(
  admin: Admin,
  env: Env,
  restart: boolean,
  next: (clock: Clock | null, wallMs: number) => Clock | null,
): Promise<Changed> {
  const changed = await commit(admin, env, ({ live }) => {
    const at = Date.now();
    const clock = next(live.clock, at);
    return { live: { ...live, clock }, entries: [{ type: 'clock', clock, restart }], at };
  });
  await announceClock(admin, changed);
  return changed;
}

/** With null, unsets the clock. */
export async function setClock(admin: Admin, env: Env, setting: ClockSetting | null): Promise<ClockState> {
  if (setting && (await admin.world.catalog(env)).byName.has(GET_TIME)) {
    throw new Refusal(`'${GET_TIME}' is already registered by a backing server`, { status: 409 });
  }
  const changed = await writeClock(admin, env, true, (_, wallMs) => setting && clockFrom(setting, wallMs));
  return clockState(changed.env.live.clock);
}

function armedClock(clock: Clock | null): Clock {
  if (!clock) throw new Refusal('clock is not armed: PUT /clock/set-time first');
  return clock;
}

/** Keeps t0 and the marks. `alter` gets the clock as it reads now. */
async function moveClock(
  admin: Admin,
  env: Env,
  alter: (clock: Clock) => Partial<Clock>,
  catchUp = (head: number): Promise<boolean> => admin.workflows.caughtUp(env.ref, head, Date.now() + CATCH_UP_MS),
): Promise<ClockMoved> {
  const { db } = admin;
  const { head = 0, env: moved } = await writeClock(admin, env, false, (before, wallMs) => {
    const clock = armedClock(before);
    const current = { ...clock, virtual: virtualTime(clock, wallMs), wallMs };
    return { ...current, ...alter(current) };
  });
  const caught_up = await catchUp(head);
  const [due, progress] = await Promise.all([readDetectedBy(db, env.ref, head), readHead(db, env.ref)]);
  return { ...clockState(moved.live.clock), due, next_event_at: nextEventAt(progress), caught_up };
}

export const advanceClock = (admin: Admin, env: Env, target: (now: Micros) => Micros): Promise<ClockMoved> =>
  moveClock(admin, env, ({ virtual }) => {
    const to = target(virtual);
    if (to > LAST_INSTANT) throw new Refusal(`the clock cannot pass ${formatInstant(LAST_INSTANT)}`);
    if (to < virtual) throw new Refusal(`advance only moves forward, and the clock reads ${formatInstant(virtual)}`);
    return { virtual: to };
  });

export const setClockRate = (admin: Admin, env: Env, rate: number): Promise<ClockMoved> =>
  moveClock(admin, env, () => ({ rate }));

export async function jumpToNextEvent(
  admin: Admin,
  env: Env,
  timeoutSeconds: number = CLOCK_ROUTES.next.waitSeconds,
): Promise<ClockMoved & { advanced: boolean }> {
  const clock = armedClock(env.live.clock);
  const deadline = Date.now() + timeoutSeconds * 1000;
  const idle = async (what: string) => {
    const head = await awaitIdle(admin, env, deadline);
    if (head) return head;
    throw new Refusal(`fires were still running after ${timeoutSeconds} s; the clock ${what}`, { status: 504 });
  };
  const next = (await idle('has not moved')).summary?.nextEventAt ?? null;
  if (next === null) return { ...clockState(clock), advanced: false, due: [], next_event_at: null, caught_up: true };
  const toNext = ({ virtual }: Clock): Partial<Clock> => ({ virtual: Math.max(virtual, next) });
  return { ...(await moveClock(admin, env, toNext, () => idle('has moved').then(Boolean))), advanced: true };
}
