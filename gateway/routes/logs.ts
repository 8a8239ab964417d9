import { Readable } from 'node:stream';
import { type Env, watchedRoles } from '../../api/env.ts';
import type { LOG_ROUTES } from '../../api/env-routes.ts';
import { MAX_EVENTS_PER_PAGE } from '../../api/requests.ts';
import type { TrajectoryLine, TriggerStateReport } from '../../api/shapes.ts';
import { catchUp, headOf, nextEventAt, readRows } from '../../envs/progress.ts';
import { inSnapshot, type Range, readEvents, readTrajectory, trajectoryText } from '../../store/envs/logs.ts';
import { takeNotifications } from '../../store/envs/notifications.ts';
import { DEFAULT_ROLE } from '../../triggers/schema/fields.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../triggers/schema/trigger.ts';
import { parseInstant } from '../../triggers/time/instants.ts';
import type { ToolResult } from '../../upstreams/world.ts';
import type { Handlers } from './router.ts';

const MAX_TIMELINE_LINE_BYTES = 64 * 1024;
const TIMELINE_PAGE = 200;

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

const pageOf = (total: number, after: number | undefined, limit: number): Range =>
  after === undefined ? [Math.max(total - limit, 0), total] : [after, after + limit];

/** A page of the timeline is held whole, so it leaves out what is large. */
function abridged(line: TrajectoryLine, bytes: number): TrajectoryLine {
  if (bytes <= MAX_TIMELINE_LINE_BYTES) return line;
  const text = `left out here: the trajectory has all ${bytes} bytes`;
  const { tool_call: call, tool_call_result: result } = line as { tool_call?: object; tool_call_result?: ToolResult };
  return {
    ...line,
    request: line.request && { omitted: text },
    response: line.response && { omitted: text },
    tool_call: call && { ...call, arguments: { '…': text } },
    tool_call_result: result && { isError: result.isError, content: [{ type: 'text', text }] },
  };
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

  timeline: ({ gateway, env, query }) =>
    inSnapshot(gateway.db, async (tx) => {
      const { events, traced } = await headOf(tx, env);
      const { limit = TIMELINE_PAGE } = query;
      const lines = [];
      for await (const read of readTrajectory(tx, env.ref, pageOf(traced, query.lines, limit)))
        lines.push(...read.map(([line, bytes]) => abridged(line, bytes)));
      return {
        events: await readEvents(tx, env.ref, pageOf(events, query.events, limit), { withTimes: true }),
        lines,
        total: { events, lines: traced },
      };
    }),

  async takeNotifications({ gateway, env, body: { to = DEFAULT_ROLE, until, take_id } }) {
    const upTo = until === undefined ? undefined : parseInstant(until);
    return {
      to,
      until: until ?? null,
      items: await takeNotifications(gateway.db, env.ref, { to, until: upTo, takeId: take_id }),
    };
  },
};
