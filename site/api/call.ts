import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Id, Schemas } from '../collections/baseline.ts';
import type { Actor } from '../collections/change.ts';
import type { Copy } from '../collections/copy.ts';
import { openStore } from '../collections/store.ts';
import { Transaction } from '../collections/transaction.ts';
import type { Universe } from '../collections/universe.ts';
import { Forbidden, InvalidParams, OutcomeUnknown } from '../errors.ts';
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
  errorReply(new OutcomeUnknown('the first request with this Idempotency-Key stopped midway')),
);

/** Tells a gateway that nothing was done, so that its triggers do not fire twice. */
const replayed = (reply: Reply): Reply => ({
  ...reply,
  headers: [...(reply.headers ?? []), ['Idempotent-Replayed', 'true']],
});

export function checkRole({ roles }: Route, role: string): void {
  if (roles && !roles.includes(role)) throw new Forbidden(`this needs the role ${roles.join(' or ')}`);
}

export const userOf = (session: Id | null | undefined, copy: Copy): Id | null =>
  session === undefined ? copy.baseline.user : session;

export function createCallRoute(schemas: Schemas, settings: JsonObject): CallRoute {
  const running = new WeakMap<Copy, Map<string, Promise<Reply>>>();

  async function runHandler(
    route: Route,
    args: Arguments,
    caller: Caller,
    transaction: Transaction,
    onWrite?: () => void,
  ): Promise<Reply> {
    let session: Id | null | undefined;
    try {
      const value = await route.handler({
        ...args,
        user: userOf(caller.session, transaction.copy),
        role: caller.role,
        publicUrl: caller.publicUrl,
        headers: caller.headers,
        store: openStore(transaction, schemas, { actor: caller.actor, beforeWrite: onWrite }),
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
      return { ...(await replyFor(value, route.status, caller.mayStream)), session };
    } catch (error) {
      return errorReply(error);
    }
  }

  /** With a key, the result is stored together with the writes. */
  async function run(route: Route, args: Arguments, caller: Caller, key?: string): Promise<Reply> {
    const transaction = new Transaction(caller.universe, caller.sid);
    let unmarked = key;
    // A handler that awaits can be killed between two writes. The mark reaches the disk with the first of them.
    const reply = await runHandler(route, args, caller, transaction, () => {
      if (unmarked) transaction.write({ type: 'result', key: unmarked, result: CUT_OFF });
      unmarked = undefined;
    });
    unmarked = undefined;
    // Triggers take an error to mean that nothing happened, and a refusal may be tried again.
    if (reply.status >= 400) transaction.rollBack();
    else {
      if (key) transaction.write({ type: 'result', key, result: storeReply(reply) });
      await transaction.commit();
    }
    return reply;
  }

  async function runOnce(route: Route, args: Arguments, caller: Caller, given: string): Promise<Reply> {
    if (given.length > MAX_KEY_LENGTH) {
      throw new InvalidParams(`an Idempotency-Key has at most ${MAX_KEY_LENGTH} characters`);
    }
    const copy = caller.universe.copy(caller.sid);
    // Scoped, so that one caller can neither read another's result nor use up its key.
    const scope = [caller.actor, caller.role, userOf(caller.session, copy), route.name];
    const key = JSON.stringify([given, ...scope, ...Object.values(args.params as JsonObject).map(String)]);
    const calls = running.get(copy) ?? new Map<string, Promise<Reply>>();
    running.set(copy, calls);
    const inFlight = calls.get(key);
    if (inFlight) return replayed(await inFlight);
    const kept = copy.result(key);
    if (kept) return replayed(reviveReply(kept));
    const call = run(route, args, caller, key).finally(() => calls.delete(key));
    calls.set(key, call);
    return call;
  }

  return async (route, args, caller) => {
    // A handler that is about to end gets to do so first, while its writes can still be taken back.
    if (caller.universe.writer) await nextTurn();
    const key = route.method === 'GET' ? undefined : caller.idempotencyKey;
    return key ? runOnce(route, args, caller, key) : run(route, args, caller);
  };
}
