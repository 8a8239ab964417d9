// A server's questions for the agent's client: sampling, elicitation and roots.
import { randomUUID } from 'node:crypto';
import { playOf } from '../../api/env.ts';
import { CUT_AFTER_MS } from '../../envs/reset.ts';
import { isObject } from '../../lib/issues.ts';
import { INVALID_REQUEST, type RpcAnswer, type RpcCall, rpcError } from '../../lib/json-rpc.ts';
import type { MailAddress } from '../../store/envs/mail.ts';
import type { Capabilities } from '../../store/envs/remembered.ts';
import { FLUSH_WANTED } from '../../store/envs/topics.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import type { Visit } from './visit.ts';

const ANSWER_WAIT_MS = 300_000;
/** For each env at each gateway. A call that waits for an answer may hold no connection, so nothing else limits them. */
const MAX_OPEN_QUESTIONS = 100;

export const UNANSWERED: RpcAnswer = rpcError(INVALID_REQUEST, 'the client did not answer');

/** The capabilities that we pass on, with their options. */
const PASSED = { sampling: ['context', 'tools'], elicitation: ['form', 'url'], roots: ['listChanged'] };

const openQuestions = new WeakMap<ServedEnv, number>();
/** For each call that a settle or a reset is waiting for, the time after which no answer is waited for. */
const deadlines = new WeakMap<ServedEnv, Map<object, number>>();

const onSettleOrReset = ({ gateway, served }: Visit, begun: () => void): (() => void) =>
  gateway.bus.subscribe(FLUSH_WANTED, (ref) => {
    if (ref === served.env.ref) begun();
  });

/** A call may put its question only after a settle has begun to wait for it, or put one after another. */
export function withQuestionDeadline<T>(visit: Visit, work: () => Promise<T>): Promise<T> {
  const { served } = visit;
  const stop = onSettleOrReset(visit, () => {
    const known = deadlines.get(served) ?? new Map();
    if (!known.has(work)) deadlines.set(served, known.set(work, Date.now() + CUT_AFTER_MS));
  });
  return work().finally(() => {
    stop();
    deadlines.get(served)?.delete(work);
  });
}

const patienceMs = (served: ServedEnv): number =>
  [...(deadlines.get(served)?.values() ?? [])].reduce((least, at) => Math.min(least, at - Date.now()), ANSWER_WAIT_MS);

export function capabilitiesOf(declared: unknown): Capabilities {
  const kept = Object.entries(PASSED).flatMap(([name, options]) => {
    const given = isObject(declared) && declared[name];
    if (!isObject(given)) return [];
    const chosen = options.filter((option) => given[option]).map((option) => [option, option === 'listChanged' || {}]);
    return [[name, Object.fromEntries(chosen)]];
  });
  return Object.fromEntries(kept);
}

export function canAnswer({ capabilities, served }: Visit, { method, params }: RpcCall): boolean {
  const { sampling, elicitation, roots } = capabilities;
  if ((openQuestions.get(served) ?? 0) >= MAX_OPEN_QUESTIONS) return false;
  if (method === 'roots/list') return Boolean(roots);
  if (method === 'sampling/createMessage') return Boolean(params?.tools ? sampling?.tools : sampling);
  if (method !== 'elicitation/create' || !elicitation) return false;
  return Boolean(params?.mode === 'url' ? elicitation.url : (elicitation.form ?? !elicitation.url));
}

/** An answer counts only from the role that was asked, and only until the env is reset. */
export const answerAddress = ({ served: { env }, role }: Visit, id: string): MailAddress => [
  env.ref,
  `${id} ${playOf(env)} ${role}`,
];

/** Whether a client could have got this id from us. */
export const isQuestionId = (id: unknown): id is string => typeof id === 'string' && /^[\da-f-]{36}$/.test(id);

/**
 * `ask` puts a question under the id that it is given, and says whether it could. The answer may come to any gateway.
 * Gives nothing if none comes. A settle or a reset waits only briefly for it, so that an agent cannot hold those up.
 */
export async function awaitAnswer<T>(
  visit: Visit,
  withdrawn: AbortSignal,
  ask: (id: string) => boolean | Promise<boolean>,
): Promise<T | undefined> {
  const { gateway, served } = visit;
  const [id, patience] = [randomUUID(), new AbortController()];
  const giveUp = (): void => patience.abort();
  const timer = setTimeout(giveUp, withdrawn.aborted ? 0 : Math.max(0, patienceMs(served))).unref();
  const unsubscribe = onSettleOrReset(visit, () => setTimeout(giveUp, CUT_AFTER_MS).unref());
  withdrawn.addEventListener('abort', giveUp);
  openQuestions.set(served, (openQuestions.get(served) ?? 0) + 1);
  try {
    const { received } = await gateway.world.mail.expect<T>(answerAddress(visit, id), patience.signal);
    return (await ask(id)) ? await received : undefined;
  } finally {
    giveUp();
    openQuestions.set(served, (openQuestions.get(served) as number) - 1);
    withdrawn.removeEventListener('abort', giveUp);
    clearTimeout(timer);
    unsubscribe();
  }
}
