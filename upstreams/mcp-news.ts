// What a server says outside any call comes on one stream, which any gateway or worker may hold. This passes it on.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RpcAnswer, RpcCall } from '../lib/json-rpc.ts';
import { within } from '../lib/timing.ts';
import type { Bus } from '../store/bus.ts';
import { SERVER_NEWS } from '../store/envs/topics.ts';
import type { Mail } from './mcp-mail.ts';
import type { Listener } from './world.ts';

/** An env, and a hash that names one of its servers. */
export type Source = [ref: string, server: string];

interface Word {
  source: Source;
  /** Set when the sender has told its own listeners. */
  sender?: string;
  notification?: RpcCall;
  /** A question waits in the mailbox of this id. */
  questionId?: string;
}

const CLIENT_WAIT_MS = 5000;
const RETRY_MS = 100;
const LONGEST_ANSWER_MS = 600_000;

const answerBox = (questionId: string): string => `answer to ${questionId}`;

export class News {
  private readonly self = randomUUID();
  private readonly listeners = new Map<string, Set<Listener>>();
  private readonly bus: Bus;
  private readonly mail: Mail;
  readonly close: () => void;

  constructor(bus: Bus, mail: Mail) {
    this.bus = bus;
    this.mail = mail;
    this.close = bus.subscribe(SERVER_NEWS, (text) => {
      const { source, sender, notification, questionId }: Word = JSON.parse(text);
      if (notification && sender !== this.self) this.tellHere(source, notification);
      if (questionId) this.answerOffered(source, questionId).catch(() => {});
    });
  }

  listen(source: Source, listener: Listener): () => void {
    const key = `${source}`;
    const listeners = this.listeners.get(key) ?? new Set();
    this.listeners.set(key, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.listeners.delete(key);
    };
  }

  tellHere(source: Source, notification: RpcCall): void {
    for (const listener of this.listeners.get(`${source}`) ?? []) listener.notify?.(notification);
  }

  tellEverywhere(source: Source, notification: RpcCall): void {
    this.tellHere(source, notification);
    this.publish({ source, sender: this.self, notification });
  }

  /** Asks one client, at whichever gateway. One that is just connecting has a few seconds to open its stream. */
  async ask(source: Source, question: RpcCall, signal: AbortSignal): Promise<RpcAnswer | undefined> {
    for (const deadline = Date.now() + CLIENT_WAIT_MS; Date.now() < deadline && !signal.aborted; ) {
      const answer = (await this.askHere(source, question, signal)) ?? (await this.offer(source, question, signal));
      if (answer) return answer;
      await sleep(RETRY_MS);
    }
    return undefined;
  }

  private async offer(source: Source, question: RpcCall, signal: AbortSignal): Promise<RpcAnswer | undefined> {
    const [[ref], questionId, untaken] = [source, randomUUID(), new AbortController()];
    const waiting = AbortSignal.any([signal, untaken.signal]);
    const { received } = await this.mail.expect<{ answer?: RpcAnswer }>([ref, answerBox(questionId)], waiting);
    const offered = this.mail.offer([ref, questionId], question, () => this.publish({ source, questionId }));
    if (!(await offered.catch(() => false))) untaken.abort();
    // The gateway that took it may die.
    return (await within(LONGEST_ANSWER_MS, received).finally(() => untaken.abort()))?.answer;
  }

  private publish(word: Word): void {
    this.bus.publish(SERVER_NEWS, JSON.stringify(word));
  }

  /** The newest listener comes first, which is the call that the server is most likely at. */
  private askers(source: Source): Listener[] {
    return [...(this.listeners.get(`${source}`) ?? [])].filter(({ ask }) => ask).reverse();
  }

  private async askHere(source: Source, question: RpcCall, signal: AbortSignal): Promise<RpcAnswer | undefined> {
    for (const listener of this.askers(source)) {
      const answer = await listener.ask?.(question, signal);
      if (answer) return answer;
    }
    return undefined;
  }

  private async answerOffered(source: Source, questionId: string): Promise<void> {
    const [ref] = source;
    const question = this.askers(source).length > 0 && (await this.mail.take<RpcCall>([ref, questionId]));
    if (!question) return;
    const answer = await this.askHere(source, question, new AbortController().signal);
    await this.mail.send([ref, answerBox(questionId)], { answer });
  }
}
