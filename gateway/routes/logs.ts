import { Readable } from 'node:stream';
import { type Env, watchedRoles } from '../../api/env.ts';
import type { LOG_ROUTES } from '../../api/env-routes.ts';
import { MAX_EVENTS_PER_PAGE } from '../../api/requests.ts';
import type { TriggerStateReport } from '../../api/shapes.ts';
import { catchUp, headOf, nextEventAt, readRows } from '../../envs/progress.ts';
import { inSnapshot, type Range, readEvents, trajectoryText } from '../../store/envs/logs.ts';
import { takeNotifications } from '../../store/envs/notifications.ts';
import { DEFAULT_ROLE } from '../../triggers/schema/fields.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../triggers/schema/trigger.ts';
import { parseInstant } from '../../triggers/time/instants.ts';
import type { Handlers } from './router.ts';
import { readTimeline } from './timeline.ts';

function configReport(env: Env): TriggerStateReport['config'] {
  const { executor, executors } = env.live.config;
  const watch_roles = env.live.config.watch_roles ? watchedRoles(env) : [];
  const names = Object.keys(executors).sort();
  const timeouts = [...(executor ? [null] : []), ...names].map((name) => ({
    name,
    timeout_seconds: (name === null ? executor : executors[name])?.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS,
  }));
  return { watch_roles, executor_configured: executor !== undefined, executors: names, executor_timeouts: timeouts };
}

/** With no cursor, a log longer than a page gives its first tenth and its end. */
function rangesOf(total: number, since: number | undefined, limit: number): Range[] {
  if (since !== undefined || total <= limit) return [[since ?? 0, (since ?? 0) + limit]];
  const first = Math.floor(limit / 10);
  return [
    [0, first],
    [total - limit + first, total],
  ];
}

export const logHandlers: Handlers<typeof LOG_ROUTES> = {
  async state({ gateway, env, query: { since, limit = MAX_EVENTS_PER_PAGE } }) {
    const caught_up = await catchUp(gateway, env);
    return inSnapshot(gateway.db, async (tx) => {
      const head = await headOf(tx, env);
      const events = [];
      for (const range of rangesOf(head.events, since, limit)) events.push(...(await readEvents(tx, env.ref, range)));
      return {
        config: configReport(env),
        settings: { concurrent_fires: env.live.concurrentFires },
        triggers: await readRows(tx, env),
        next_event_at: nextEventAt(head),
        events,
        events_dropped: since === undefined ? head.events - events.length : 0,
        last_seq: head.events,
        caught_up,
      };
    });
  },

  async trajectory({ gateway, env, ctx }) {
    await catchUp(gateway, env);
    const { traced } = await headOf(gateway.db, env);
    // Read twice, since the size goes first and the log may be larger than memory.
    let bytes = 0;
    for await (const text of trajectoryText(gateway.db, env.ref, traced)) bytes += Buffer.byteLength(text);
    ctx.set({ 'content-type': 'application/jsonl', 'x-trajectory-total-bytes': String(bytes) });
    ctx.body = Readable.from(trajectoryText(gateway.db, env.ref, traced), { objectMode: false });
  },

  timeline: ({ gateway, env, query }) => inSnapshot(gateway.db, (tx) => readTimeline(tx, env, query)),

  async takeNotifications({ gateway, env, body: { to = DEFAULT_ROLE, until, take_id } }) {
    const upTo = until === undefined ? undefined : parseInstant(until);
    return {
      to,
      until: until ?? null,
      items: await takeNotifications(gateway.db, env.ref, { to, until: upTo, takeId: take_id }),
    };
  },
};
