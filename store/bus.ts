import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import pg from 'pg';
import type { Database, DatabaseAddress } from './database.ts';

/**
 * Word between processes that something changed. A message can be lost, so it only ever
 * shortens a wait: every listener also has a slower way to find out.
 */
export interface Bus {
  publish(topic: string, message?: string): void;
  subscribe(topic: string, listener: (message: string) => void): () => void;
  /** Resolves at the next message on the topic, or after `ms`. */
  next(topic: string, ms: number): Promise<void>;
  close(): Promise<void>;
}

const CHANNEL = 'stagecue';
const RECONNECT_MS = 500;
const MAX_NOTIFY_BYTES = 7900;
const MAX_OUTBOX = 10_000;
/** Under load, messages gather for this long and share one statement. */
const SEND_GAP_MS = 5;

export function openBus(db: Database, address: DatabaseAddress): Bus {
  const local = new EventEmitter().setMaxListeners(0);
  const remote = address.singleSession || address.isPrivate ? undefined : relayThroughPostgres(db, address.url, local);
  const subscribe: Bus['subscribe'] = (topic, listener) => {
    local.on(topic, listener);
    return () => local.off(topic, listener);
  };
  return {
    subscribe,
    publish(topic, message = '') {
      local.emit(topic, message);
      remote?.publish(topic, message);
    },
    next: (topic, ms) =>
      new Promise((resolve) => {
        const finish = (): void => {
          clearTimeout(timer);
          unsubscribe();
          resolve();
        };
        const timer = setTimeout(finish, ms);
        const unsubscribe = subscribe(topic, finish);
      }),
    close: async () => remote?.close(),
  };
}

function relayThroughPostgres(db: Database, url: string, local: EventEmitter): Pick<Bus, 'publish' | 'close'> {
  const self = randomUUID().slice(0, 8);
  const outbox = new Set<string>();
  let sending = false;
  let closed = false;
  let listener: pg.Client;

  function listen(): void {
    if (closed) return;
    const client = new pg.Client({ connectionString: url, keepAlive: true });
    listener = client;
    client.on('notification', ({ payload = '' }) => {
      const [sender, topic, message] = JSON.parse(payload);
      if (sender !== self) local.emit(topic, message);
    });
    client.on('error', () => void client.end());
    client.once('end', () => setTimeout(listen, RECONNECT_MS).unref());
    client
      .connect()
      .then(() => client.query(`listen ${CHANNEL}`))
      .catch(() => client.end());
  }

  async function flush(): Promise<void> {
    sending = outbox.size > 0 && !closed;
    if (!sending) return;
    const payloads = [...outbox];
    outbox.clear();
    await db
      .query({ name: 'notify', text: `select pg_notify('${CHANNEL}', unnest($1::text[]))`, values: [payloads] })
      .catch(() => {});
    setTimeout(flush, SEND_GAP_MS);
  }

  listen();
  return {
    publish(topic, message) {
      const payload = JSON.stringify([self, topic, message]);
      if (outbox.size < MAX_OUTBOX && Buffer.byteLength(payload) <= MAX_NOTIFY_BYTES) outbox.add(payload);
      if (!sending) void flush();
    },
    async close() {
      closed = true;
      await listener.end();
    },
  };
}
