// An agent in one run. It keeps what it sent and what came back.
import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from 'random-js';
import type { Cluster } from '../cluster.ts';
import type { SiteName } from './mocks.ts';
import { now } from './sites/deeds.ts';

export interface Call {
  /** `<run>.<number>`, which is in whatever the call leaves at a mock. */
  id: string;
  target: string;
  intent: 'honest' | 'trick' | 'trespass';
  /** The status, or why there was none. */
  ending: number | 'refused' | 'cut' | 'hung up';
  type?: string;
  text?: string;
  until: number;
}

export interface Sending {
  method?: string;
  headers?: Record<string, string>;
  /** An object goes as JSON. A function is given the call's id. */
  body?: string | Buffer | object | ((call: string) => object);
  /** A trick may be refused, and a trespass must be. */
  intent?: Call['intent'];
  /** Another env's id. */
  env?: string;
  /** An address that is not a gateway's. */
  direct?: string;
  /** The body's last byte is held back until this has ended. */
  beforeLastByte?(call: string, hangUp: () => void): Promise<unknown>;
  whileWaiting?(call: string, hangUp: () => void): Promise<unknown>;
}

type Answer = Pick<Call, 'ending' | 'type' | 'text'>;

const AFTER_FAILURE_MS = 300;

async function answerTo(sent: ClientRequest): Promise<Answer> {
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  return { ending: response.statusCode as number, type: response.headers['content-type'], text: await text(response) };
}

/** On a connection of its own, with the path as it is written. */
async function exchange(origin: string, path: string, id: string, sending: Sending): Promise<Answer> {
  const given = typeof sending.body === 'function' ? sending.body(id) : sending.body;
  const isJson = typeof given === 'object' && !Buffer.isBuffer(given);
  const body = Buffer.from(isJson ? JSON.stringify(given) : (given ?? ''));
  const { method = given ? 'POST' : 'GET', beforeLastByte, whileWaiting } = sending;
  const framing = {
    ...(isJson && { 'content-type': 'application/json' }),
    ...(given && { 'content-length': body.length }),
  };
  const sent = request(origin, { method, path, headers: { ...framing, ...sending.headers }, agent: false });
  let hasHungUp = false;
  const hangUp = (): void => {
    hasHungUp = true;
    sent.destroy();
  };
  const answered = answerTo(sent.on('error', () => {})).catch(({ code }): Answer => {
    if (code === 'ECONNREFUSED') return { ending: 'refused' };
    return { ending: hasHungUp ? 'hung up' : 'cut' };
  });
  const [socket] = await once(sent, 'socket');
  if (!(await once(socket, 'connect').catch(() => false))) return answered;
  if (beforeLastByte) {
    sent.write(body.subarray(0, -1));
    await beforeLastByte(id, hangUp);
  }
  sent.end(beforeLastByte ? body.subarray(-1) : body);
  await whileWaiting?.(id, hangUp);
  return answered;
}

export class Agent {
  readonly calls: Call[] = [];
  readonly run: string;
  readonly rollout: string;
  private readonly cluster: Cluster;
  private readonly random: Random;

  constructor(run: string, rollout: string, cluster: Cluster, random: Random) {
    this.run = run;
    this.rollout = rollout;
    this.cluster = cluster;
    this.random = random;
  }

  /** Goes to whichever gateway takes the connection, as a load balancer would. */
  async send(target: string, sending: Sending = {}): Promise<Call> {
    const { intent = 'honest', env = this.rollout, direct } = sending;
    const call: Call = { id: `${this.run}.${this.calls.length}`, target, intent, ending: 'refused', until: 0 };
    this.calls.push(call);
    const path = `${direct ? '' : `/envs/${env}`}${target}${target.includes('?') ? '&' : '?'}call=${call.id}`;
    const gateways = this.random.shuffle(this.cluster.gateways.map(({ url }) => url));
    // Twice round, as one may come up while the other goes down.
    for (const origin of direct ? [direct] : [...gateways, ...gateways]) {
      Object.assign(call, await exchange(origin, path, call.id, sending), { until: now() });
      if (call.ending !== 'refused') break;
    }
    if (call.ending === 'refused' || Number(call.ending) >= 500) await sleep(AFTER_FAILURE_MS);
    return call;
  }

  look(site: SiteName): Promise<Call> {
    return this.send(`/website/${site}/api/orders`);
  }

  order(site: SiteName, qty: number, sending: Sending = {}, query = ''): Promise<Call> {
    return this.send(`/website/${site}/api/orders${query}`, { body: { qty, name: 'Ann' }, ...sending });
  }

  /** Its barrier holds the answer until the world has added the order `gift-<the call's id>`. */
  readMail(sending: Sending = {}): Promise<Call> {
    return this.send('/website/shop/api/mail/1', sending);
  }

  setDoor(open: boolean, sending: Sending = {}, query = ''): Promise<Call> {
    return this.send(`/website/shop/api/door${query}`, { method: 'PUT', body: { open }, ...sending });
  }

  openPage(sending: Sending = {}, args: object = {}): Promise<Call> {
    const body = (call: string) => ({ action: 'call_tool', tool_name: 'open_page', arguments: { call, ...args } });
    return this.send('/step', { body, ...sending });
  }
}
