import Koa, { type Context } from 'koa';
import { errorReply, isHtml, type Reply } from '../api/reply.ts';
import { type Reading, wallTime } from '../clock.ts';
import { createEndpoints } from '../control/endpoints.ts';
import { isReserved, MCP_PATH } from '../paths.ts';
import type { Runtime } from '../runtime.ts';
import { datePatch } from './date-patch.ts';
import { createDispatch } from './dispatch.ts';
import { insertInHead } from './markup.ts';
import { SENT } from './pages.ts';
import { SESSION_SECONDS } from './sessions.ts';
import { readVisit, type Visit } from './visit.ts';

const COOKIE_ATTRIBUTES = 'Path=/; HttpOnly; SameSite=Lax';

/** Formatting costs a twentieth of a small request, and a busy site answers many in a millisecond. */
let lastStamp = { time: Number.NaN, text: '' };

function stamp({ res }: Context, { time, rate }: Reading): void {
  if (time !== lastStamp.time) lastStamp = { time, text: new Date(time).toISOString() };
  res.setHeader('X-Universe-Now', lastStamp.text);
  if (rate !== undefined) res.setHeader('X-Universe-Rate', rate);
}

function write(ctx: Context, { status, type, body, headers }: Reply): void {
  ctx.status = status;
  for (const [name, value] of headers ?? []) ctx.append(name, value);
  if (type) ctx.res.setHeader('Content-Type', type);
  // A page that comes from the browser's cache fires no trigger, and shows an old time.
  if (isHtml(type) && !ctx.res.hasHeader('Cache-Control')) ctx.res.setHeader('Cache-Control', 'no-store');
  ctx.body = body ?? '';
}

function isPatchable({ status, type, body, headers }: Reply, ctx: Context): boolean {
  const encoded = ctx.res.hasHeader('Content-Encoding') || headers?.some(([name]) => name === 'content-encoding');
  return isHtml(type) && body !== undefined && status !== 206 && !encoded;
}

export async function createApp(runtime: Runtime): Promise<Koa> {
  const { sessions, options, tools } = runtime;
  const dispatch = createDispatch(runtime, await createEndpoints(runtime));

  /**
   * The control routes must work while the clock is down, or it could never be replaced. So must the health path,
   * since a restarted gateway may wait for the site before it serves the clock.
   */
  async function readClock(ctx: Context, visit: Visit): Promise<Reading | undefined> {
    try {
      return await visit.universe.clock?.read();
    } catch (error) {
      if (isReserved(ctx.path) || ctx.path === runtime.healthPath) return undefined;
      // A tool call may name another universe, and reads that one's clock itself.
      if (ctx.path === MCP_PATH && tools.length > 0) return undefined;
      throw error;
    }
  }

  async function answer(ctx: Context): Promise<Reply> {
    let visit: Visit;
    try {
      visit = readVisit(ctx, runtime);
    } catch (error) {
      stamp(ctx, wallTime());
      throw error;
    }
    const { clock } = visit.universe;
    const reading = clock ? await readClock(ctx, visit) : wallTime();
    if (reading) {
      stamp(ctx, reading);
      visit.time = reading.time;
    }
    if (visit.newSid) ctx.append('Set-Cookie', `${sessions.sidCookie}=${visit.newSid}; ${COOKIE_ATTRIBUTES}`);

    const reply = await dispatch(ctx, visit);
    if (reply.session !== undefined && reply.status < 400) {
      const value = sessions.sign(reply.session, visit.scope);
      ctx.append('Set-Cookie', `${sessions.cookie}=${value}; Max-Age=${SESSION_SECONDS}; ${COOKIE_ATTRIBUTES}`);
    }
    if (!options.clockPatch || !reading || !isPatchable(reply, ctx)) return reply;
    const patch = datePatch(reading.time, reading.rate ?? (await clock?.measureRate()) ?? 1);
    return { ...reply, body: insertInHead(Buffer.from(reply.body as string), patch) };
  }

  return new Koa().use(async (ctx) => {
    const reply = await answer(ctx).catch(errorReply);
    if (reply !== SENT) write(ctx, reply);
  });
}
