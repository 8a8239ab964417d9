// A sandboxed agent has no network. The worker makes each connection for it, if these rules allow.
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { addAbortSignal, type Duplex } from 'node:stream';
import {
  addressesOf,
  addressSet,
  authorityOf,
  type Endpoint,
  endpointOf,
  isLocalhost,
  isPublic,
  isThisMachine,
} from './addresses.ts';
import type { Backstage } from './backstage.ts';
import { dial, dialThrough, proxyFor } from './dial.ts';
import type { Command } from './launch.ts';

export const PROXY_VARIABLE = /^(https?|all|no)_proxy$/i;

const isSame = (one: Endpoint, other: Endpoint): boolean =>
  one.port === other.port && (one.host === other.host || (isLocalhost(one.host) && isLocalhost(other.host)));

export class Network {
  readonly gateway: Endpoint;
  /** What the agent's arguments and variables name, such as a model on this machine. */
  readonly named: Endpoint[];
  private readonly hostSuffix: string;
  private readonly closed: Endpoint[];
  private readonly variables: NodeJS.ProcessEnv;
  private readonly ending = new AbortController();
  /** Aborts when the agent has ended. */
  readonly ended: AbortSignal = this.ending.signal;

  constructor({ args }: Command, granted: Command['env'], { gateway, urls }: Backstage) {
    const values = Object.entries(granted).flatMap(([name, value]) => (PROXY_VARIABLE.test(name) ? [] : value));
    const words = [...values, ...args.map((arg) => arg.replace(/^[\w.-]+=/, ''))];
    this.named = words.flatMap((word) => endpointOf(word) ?? []);
    this.gateway = endpointOf(gateway.url) as Endpoint;
    this.hostSuffix = `.${gateway.hostSuffix.toLowerCase()}`;
    this.closed = urls.flatMap((url) => endpointOf(url) ?? []);
    this.variables = { ...process.env, ...granted };
    setMaxListeners(0, this.ended);
  }

  end(): void {
    this.ending.abort();
  }

  /** Whether the endpoint is open to the agent, and if so the addresses at which. */
  async judge(target: Endpoint): Promise<string[] | undefined> {
    const addresses = await addressesOf(target.host);
    if (this.closed.some((each) => isSame(each, target))) return undefined;
    if (this.named.some((each) => isSame(each, target))) {
      // A public address may serve both a site and the model, as a CDN's does.
      const local = addresses.filter((address) => !isPublic(address));
      const samePort = this.closed.filter(({ port }) => port === target.port);
      return (await overlaps(local, samePort)) ? undefined : addresses;
    }
    // A site may answer on more ports than the one in its URL.
    if (!addresses.every(isPublic) || this.closed.some(({ host }) => host === target.host)) return undefined;
    return (await overlaps(addresses, this.closed)) ? undefined : addresses;
  }

  async connect(wanted: Endpoint): Promise<Socket> {
    const { host, port } = wanted;
    const isGateway =
      port === this.gateway.port && (host === this.gateway.host || isLocalhost(host) || host.endsWith(this.hostSuffix));
    // A model may have the same port on this machine as the gateway has on another.
    const isNamed = this.named.some((each) => isSame(each, wanted) && !isSame(each, this.gateway));
    const target = isGateway && !isNamed ? this.gateway : wanted;
    const addresses = await (target === this.gateway ? addressesOf(target.host) : this.judge(target));
    if (!addresses) throw new Error(`the agent's sandbox does not let it reach ${authorityOf(wanted)}`);
    const proxy = addresses.every(isPublic) ? proxyFor(target, this.variables) : undefined;
    const socket = await (proxy ? dialThrough(proxy, target, this.ended) : dial(target, addresses, this.ended));
    return this.adopt(socket);
  }

  /** Ends the socket with the agent. */
  adopt<T extends Duplex>(socket: T): T {
    return addAbortSignal(this.ended, socket).on('error', () => {});
  }
}

async function overlaps(addresses: string[], endpoints: Endpoint[]): Promise<boolean> {
  if (addresses.length === 0) return false;
  const hosts = new Set(endpoints.map(({ host }) => host));
  const theirs = (await Promise.all([...hosts].map(addressesOf))).flat();
  return addresses.some(addressSet(theirs)) || (addresses.some(isThisMachine) && theirs.some(isThisMachine));
}
