import type { CLOCK_ROUTES } from '../../api/env-routes.ts';
import { advanceClock, clockState, jumpToNextEvent, setClock, setClockRate } from '../../envs/clock.ts';
import { Refusal } from '../../lib/issues.ts';
import { virtualTime } from '../../triggers/time/clock.ts';
import { formatInstant, parseDuration, parseInstant } from '../../triggers/time/instants.ts';
import type { Handlers } from './router.ts';

const WATCH_MS = 25_000;

export const clockHandlers: Handlers<typeof CLOCK_ROUTES> = {
  time({ env }) {
    const { clock } = env.live;
    if (!clock) throw new Refusal('clock not armed', { status: 404 });
    return { virtual_time: formatInstant(virtualTime(clock, Date.now())), virtual_seconds_per_real_second: clock.rate };
  },

  clock: ({ gateway, env }) => ({
    ...clockState(env.live.clock),
    env_get_time_url: env.live.clock ? gateway.addresses.clockUrl(env) : undefined,
  }),

  async watchClock({ gateway, served, query }) {
    await gateway.envs.until(served, ({ live }) => clockState(live.clock).version !== query.after, WATCH_MS);
    return clockState(served.env.live.clock);
  },

  setTime: ({ gateway, env, body }) => setClock(gateway, env, body),
  advance: ({ gateway, env, body: { virtual_time, by } }) =>
    advanceClock(gateway, env, (now) =>
      by === undefined ? parseInstant(virtual_time as string) : now + parseDuration(by),
    ),
  setRate: ({ gateway, env, body }) => setClockRate(gateway, env, body.virtual_seconds_per_real_second),
  next: ({ gateway, env, body }) => jumpToNextEvent(gateway, env, body.timeout_seconds),

  async clearClock({ gateway, env }) {
    await setClock(gateway, env, null);
    return { ok: true, armed: false };
  },
};
