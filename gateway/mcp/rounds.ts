// In revision 2026-07-28 a question is the answer to a request, which the client then repeats with what was asked.
// The call itself goes on at the gateway where it began, so triggers and the trajectory see it once.
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isObject } from '../../lib/issues.ts';
import { INVALID_PARAMS, type RpcAnswer, type RpcCall, type RpcParams, rpcError } from '../../lib/json-rpc.ts';
import { cancelledTopic, notifiedTopic } from '../../store/envs/topics.ts';
import type { Requester } from '../../upstreams/world.ts';
import { CALL_TIMEOUT_MS } from './call.ts';
import { answerAddress, awaitAnswer, canAnswer, isQuestionId, UNANSWERED } from './questions.ts';
import { type ClientCall, type Recipient, recipientOf, type Visit } from './visit.ts';

/** One HTTP request of a call. */
export interface Round {
  notify(notification: RpcCall): void;
  /** Aborts when its client hangs up, which is how it cancels. */
  signal: AbortSignal;
}

/** A repeated request, as it is mailed to the gateway that has the call. */
interface Repeat {
  id: string;
  inputResponses: Record<string, unknown>;
}

type Reply = RpcAnswer | { isDropped: true };

interface Waiting {
  question: RpcCall;
  settle(answer?: RpcAnswer): void;
}

const UNKNOWN_STATE: RpcAnswer = rpcError(INVALID_PARAMS, 'Invalid or expired requestState');

function answerOf({ open }: Visit, reply: Reply): RpcAnswer {
  if (!('isDropped' in reply)) return reply;
  open.response.destroy();
  return UNANSWERED;
}

class CallInRounds {
  private readonly visit: Visit;
  private readonly cancelling = new AbortController();
  private readonly waiting: Waiting[] = [];
  private outcome: Reply | undefined;
  private isDropped = false;
  /** Its client has not come back, so it is asked nothing more. */
  private isAbandoned = false;
  private hasAsked = false;
  private wake = (): void => {};
  private notify: Round['notify'];
  private reply: (reply: Reply) => unknown;
  private endRound: () => void;

  constructor(visit: Visit, { notify, signal }: Round, reply: (reply: Reply) => void) {
    const cancel = (): void => this.cancelling.abort();
    this.visit = visit;
    this.notify = notify;
    this.reply = reply;
    signal.addEventListener('abort', cancel);
    this.endRound = () => signal.removeEventListener('abort', cancel);
  }

  async run(requester: Requester, work: (client: ClientCall) => Promise<RpcAnswer>): Promise<void> {
    let end: (wasSent: boolean) => void = () => {};
    const working = work({
      recipient: this.recipient(new Promise((resolve) => (end = resolve))),
      requester: { ...requester, notify: (each) => this.notify(each), ask: (question) => this.ask(question) },
      cancelled: this.cancelling.signal,
      drop: () => {
        this.isDropped = true;
      },
    }).then((answer) => {
      this.outcome = this.isDropped ? { isDropped: true } : answer;
    });
    try {
      while (!this.outcome) {
        const asked = new Promise<void>((resolve) => {
          this.wake = resolve;
        });
        if (this.waiting.length > 0) await this.askWaiting();
        else await Promise.race([working, asked]);
        if (this.isAbandoned) return await working;
      }
      end((await this.send(this.outcome)) && !this.cancelling.signal.aborted);
    } finally {
      end(false);
      for (const { settle } of this.waiting.splice(0)) settle();
    }
  }

  /** The first request ends with the first question, though its client stays. */
  private recipient(wasSent: Promise<boolean>): Recipient {
    const first = recipientOf(this.visit.open.response);
    return {
      hasLeft: () => (this.hasAsked ? this.isAbandoned : first.hasLeft()),
      served: async () => {
        if (!(await wasSent)) throw new Error('the client did not come back for the answer');
        if (!this.hasAsked) await first.served();
      },
    };
  }

  private async ask(question: RpcCall): Promise<RpcAnswer | undefined> {
    if (this.isAbandoned) return UNANSWERED;
    if (this.outcome || !canAnswer(this.visit, question)) return undefined;
    return new Promise((settle) => {
      this.waiting.push({ question, settle });
      this.wake();
    });
  }

  private async send(reply: Reply): Promise<boolean> {
    this.endRound();
    this.notify = () => {};
    return (await this.reply(reply)) !== false;
  }

  private async askWaiting(): Promise<void> {
    // Questions that were asked together go out together.
    await nextTurn();
    this.hasAsked = true;
    const asked = this.waiting.splice(0);
    const inputRequests = Object.fromEntries(asked.map(({ question }, at) => [`input${at}`, question]));
    const repeat = await awaitAnswer<Repeat>(this.visit, this.cancelling.signal, (requestState) =>
      this.send({ result: { resultType: 'input_required', inputRequests, requestState } }),
    ).catch(() => undefined);
    if (repeat) this.beginRound(repeat.id);
    this.isAbandoned = !repeat;
    for (const [at, { settle }] of asked.entries()) {
      const result = repeat?.inputResponses[`input${at}`];
      settle(isObject(result) ? { result } : UNANSWERED);
    }
    if (!repeat) for (const { settle } of this.waiting.splice(0)) settle(UNANSWERED);
  }

  private beginRound(id: string): void {
    const { bus, world } = this.visit.gateway;
    const address = answerAddress(this.visit, id);
    this.notify = (notification) => bus.publish(notifiedTopic(id), JSON.stringify(notification));
    this.reply = (reply) => world.mail.send(address, reply).catch(() => false);
    this.endRound = bus.subscribe(cancelledTopic(id), () => this.cancelling.abort());
  }
}

/** Gives the call's answer, or its first questions. */
export async function beginCall(
  visit: Visit,
  round: Round,
  requester: Requester,
  work: (client: ClientCall) => Promise<RpcAnswer>,
): Promise<RpcAnswer> {
  const reply = await new Promise<Reply>((resolve, reject) => {
    new CallInRounds(visit, round, resolve).run(requester, work).then(() => resolve(UNANSWERED), reject);
  });
  return answerOf(visit, reply);
}

/** Hands a repeated request's answers to its call, and gives what that says next. Its arguments are not read again. */
export async function continueCall(visit: Visit, round: Round, state: unknown, answers: RpcParams): Promise<RpcAnswer> {
  const { bus, world } = visit.gateway;
  if (!isQuestionId(state)) return UNKNOWN_STATE;
  const [id, ending] = [randomUUID(), new AbortController()];
  const cancel = (): void => {
    bus.publish(cancelledTopic(id));
    ending.abort();
  };
  round.signal.addEventListener('abort', cancel);
  const timer = setTimeout(cancel, CALL_TIMEOUT_MS);
  const unsubscribe = bus.subscribe(notifiedTopic(id), (text) => round.notify(JSON.parse(text)));
  try {
    const { received } = await world.mail.expect<Reply>(answerAddress(visit, id), ending.signal);
    const repeat: Repeat = { id, inputResponses: answers };
    if (!(await world.mail.send(answerAddress(visit, state), repeat))) return UNKNOWN_STATE;
    return answerOf(visit, (await received) ?? UNKNOWN_STATE);
  } finally {
    round.signal.removeEventListener('abort', cancel);
    clearTimeout(timer);
    unsubscribe();
    ending.abort();
  }
}
