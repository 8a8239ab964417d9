// Any gateway can take any request, so a message may arrive in one process while another waits for it.
import { within } from '../lib/timing.ts';
import type { Bus } from '../store/bus.ts';
import type { Queryable } from '../store/database.ts';
import {
  createMailbox,
  fillMailbox,
  hasMailbox,
  type MailAddress,
  removeMailbox,
  takeMail,
} from '../store/envs/mail.ts';
import { mailTopic, waitFor } from '../store/envs/topics.ts';

export interface Mail {
  /** Resolves once others can send to the address. `received` gives the message, or nothing once `signal` aborts. */
  expect<T>(address: MailAddress, signal: AbortSignal): Promise<{ received: Promise<T | undefined> }>;
  /** False if nobody expects it, or nobody came for it. */
  send(address: MailAddress, message: object): Promise<boolean>;
  /** Leaves a message for whoever takes it first, and calls `announce` until someone has. False if nobody did. */
  offer(address: MailAddress, message: object, announce: () => void): Promise<boolean>;
  take<T>(address: MailAddress): Promise<T | undefined>;
}

const POLL_MS = 500;
const PICK_UP_MS = 5000;
/** Within one process, mail works without Postgres. */
const STORE_WAIT_MS = 1000;

export function createMail(db: Queryable, bus: Bus): Mail {
  const expectedHere = new Map<string, (message: unknown) => void>();
  const topicOf = ([, id]: MailAddress): string => mailTopic(id);
  const briefly = (query: Promise<unknown>): Promise<unknown> => within(STORE_WAIT_MS, query).catch(() => {});

  async function take<T>(address: MailAddress): Promise<T | undefined> {
    const body = await takeMail(db, address).catch(() => undefined);
    return body === undefined ? undefined : JSON.parse(body);
  }

  async function poll(address: MailAddress): Promise<void> {
    for (let word = bus.next(topicOf(address), POLL_MS); expectedHere.has(`${address}`); ) {
      await word;
      word = bus.next(topicOf(address), POLL_MS);
      const message = expectedHere.has(`${address}`) && (await take(address));
      if (message) expectedHere.get(`${address}`)?.(message);
    }
  }

  async function awaitPickUp(address: MailAddress, announce: () => void): Promise<boolean> {
    const isTaken = async (): Promise<boolean> => {
      announce();
      return !(await hasMailbox(db, address));
    };
    // Nobody publishes this topic, so the pauses alone set the pace.
    return (await waitFor(bus, '', Date.now() + PICK_UP_MS, isTaken)) || !(await removeMailbox(db, address));
  }

  return {
    take,

    async expect<T>(address: MailAddress, signal: AbortSignal) {
      await briefly(createMailbox(db, address));
      const received = new Promise<T | undefined>((resolve) => {
        const giveUp = (): void => {
          void briefly(removeMailbox(db, address));
          receive(undefined);
        };
        const receive = (message: unknown): void => {
          expectedHere.delete(`${address}`);
          signal.removeEventListener('abort', giveUp);
          resolve(message as T);
        };
        expectedHere.set(`${address}`, receive);
        if (signal.aborted) giveUp();
        else signal.addEventListener('abort', giveUp);
      });
      void poll(address);
      return { received };
    },

    async send(address, message) {
      if (expectedHere.has(`${address}`)) {
        await briefly(removeMailbox(db, address));
        const receive = expectedHere.get(`${address}`);
        receive?.(message);
        return receive !== undefined;
      }
      if (!(await fillMailbox(db, address, JSON.stringify(message)))) return false;
      return awaitPickUp(address, () => bus.publish(topicOf(address)));
    },

    async offer(address, message, announce) {
      await createMailbox(db, address, JSON.stringify(message));
      return awaitPickUp(address, announce);
    },
  };
}
