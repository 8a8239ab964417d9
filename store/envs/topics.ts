import type { Bus } from '../bus.ts';

/** Some env's setup, triggers, clock or rules changed. */
export const ENVS_CHANGED = 'envs-changed';
/** A gateway reported what it has seen and what it holds. Message: the version that every gateway has. */
export const GATEWAY_SYNCED = 'gateway-synced';
/** Message: an env's ref. Gateways that hold nothing for it should say so now. */
export const FLUSH_WANTED = 'flush-wanted';
/** Message: an env's ref. Its sessions with MCP servers are over. */
export const SESSIONS_ENDED = 'sessions-ended';
/** Message: JSON of what an MCP server said outside any call, for the processes that do not hold its stream. */
export const SERVER_NEWS = 'server-news';
/** Message: JSON of [ref, keys] for triggers that can never fire again. */
export const TRIGGERS_FINISHED = 'triggers-spent';

/** Message: the last entry that the env's workflow has committed. */
export const progressTopic = (ref: string): string => `progress ${ref}`;

/** A new run of the env's workflow has begun. */
export const openedTopic = (ref: string): string => `opened ${ref}`;

/** Something was put into this mailbox, or taken out. */
export const mailTopic = (id: string): string => `mail ${id}`;

/** An MCP client has cancelled this call. */
export const cancelledTopic = (call: string): string => `cancelled ${call}`;

/** Message: JSON of a notification, for the gateway that holds this request of a call that began at another. */
export const notifiedTopic = (request: string): string => `notified ${request}`;

const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 250;

/** Tries `probe` at each word on the topic, with backoff as the fallback. Gives its last answer at the deadline. */
export async function waitFor<T>(
  bus: Bus,
  topic: string,
  deadline: number,
  probe: () => Promise<T>,
  isFinal: (answer: T) => boolean = Boolean,
): Promise<T> {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    const word = bus.next(topic, pause);
    const answer = await probe();
    if (isFinal(answer) || Date.now() >= deadline) return answer;
    await word;
  }
}
