import type { Id, Schemas } from '../collections/baseline.ts';
import type { Copy } from '../collections/copy.ts';
import type { Actor } from '../collections/overlay.ts';
import { openStore } from '../collections/store.ts';
import type { Universe } from '../collections/universe.ts';
import { Forbidden, InvalidParams, SiteError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { errorReply, type Reply, replyFor, reviveReply, storeReply } from './reply.ts';
import type { Context, Route } from './route.ts';

/** Who calls a route, over HTTP or MCP, and in which universe. */
export interface Caller {
  universe: Universe;
  sid: string;
  time: number;
  /** The session's user: null when signed out, undefined with no session. */
  session?: Id | null;
  role: string;
  actor: Actor;
  idempotencyKey?: string;
  publicUrl: string;
  headers: Context['headers'];
  /** Whether a raw response may be passed on as it is written. */
  mayStream: boolean;
}

export type Arguments = Pick<Context, 'params' | 'query' | 'body'>;
export type CallRoute = (route: Route, args: Arguments, caller: Caller) => Promise<Reply>;

const MAX_KEY_LENGTH = 1024;

const CUT_OFF = storeReply(
  errorReply(
    new SiteError('the site stopped midway through the first request with this Idempotency-Key', {
      code: 'outcome_unknown',
    }),
  ),
);

export function checkRole({ roles }: Route, role: string): void {
  if (roles && !roles.includes(role)) throw new Forbidden(`this needs the role ${roles.join(' or ')}`);
}

export const userOf = (session: Id | null | undefined, copy: Copy): Id | null =>
  session === undefined ? copy.baseline.user : session;

export function createCallRoute(schemas: Schemas, settings: JsonObject): CallRoute {
  const running = new WeakMap<Copy, Map<string, Promise<Reply>>>();

  async function run(route: Route, args: Arguments, caller: Caller, copy: Copy, onWrite?: () => void): Promise<Reply> {
    let session: Id | null | undefined;
    try {
      const value = await route.handler({
        params: args.params,
        query: args.query,
        body: args.body,
        user: userOf(caller.session, copy),
        role: caller.role,
        publicUrl: caller.publicUrl,
        headers: caller.headers,
        store: openStore(copy, schemas, { actor: caller.actor, beforeWrite: onWrite }),
        settings,
        timezone: caller.universe.clock?.sync.timezone,
        now: () => new Date(caller.time),
        signIn: (user) => {
          session = user;
        },
        signOut: () => {
          session = null;
        },
        redirect: (path) => Response.redirect(`${caller.publicUrl}/${path.replace(/^\//, '')}`, 303),
      });
      const reply = await replyFor(value, route.status, caller.mayStream);
      reply.session = session;
      return reply;
    } catch (error) {
      return errorReply(error);
    }
  }

  async function runAndKeep(route: Route, args: Arguments, caller: Caller, copy: Copy, key: string): Promise<Reply> {
    let mayMark = true;
    // A handler that awaits can be killed between two writes. The mark reaches the disk with the first of them.
    const reply = await run(route, args, caller, copy, () => {
      if (mayMark) copy.commit({ type: 'result', key, result: CUT_OFF });
      mayMark = false;
    });
    const wrote = !mayMark;
    mayMark = false;
    // A refusal that changed nothing may be tried again.
    if (wrote || reply.status < 400) copy.commit({ type: 'result', key, result: storeReply(reply) });
    return reply;
  }

  async function runOnce(route: Route, args: Arguments, caller: Caller, copy: Copy, given: string): Promise<Reply> {
    if (given.length > MAX_KEY_LENGTH) {
      throw new InvalidParams(`an Idempotency-Key has at most ${MAX_KEY_LENGTH} characters`);
    }
    // Scoped, so that one caller can neither read another's result nor use up its key.
    const scope = [caller.actor, caller.role, userOf(caller.session, copy), route.name];
    const key = JSON.stringify([given, ...scope, ...Object.values(args.params as JsonObject).map(String)]);
    const calls = running.get(copy) ?? new Map<string, Promise<Reply>>();
    running.set(copy, calls);
    const inFlight = calls.get(key);
    if (inFlight) return inFlight;
    const kept = copy.result(key);
    if (kept) return reviveReply(kept);
    const call = runAndKeep(route, args, caller, copy, key).finally(() => calls.delete(key));
    calls.set(key, call);
    return call;
  }

  return async (route, args, caller) => {
    const copy = caller.universe.copy(caller.sid);
    const key = route.method === 'GET' ? undefined : caller.idempotencyKey;
    const reply = await (key ? runOnce(route, args, caller, copy, key) : run(route, args, caller, copy));
    caller.universe.flush();
    return reply;
  };
}
