import dns from 'node:dns/promises';
import { BlockList, isIP } from 'node:net';
import { networkInterfaces } from 'node:os';

export interface Endpoint {
  host: string;
  port: number;
}

const DEFAULT_PORTS: Record<string, number> = { http: 80, https: 443, ws: 80, wss: 443, ssh: 22, postgres: 5432 };

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');

/** Takes addresses and subnets. It knows an IPv4 address in its IPv6 spelling too. */
export function addressSet(members: string[]): (address: string) => boolean {
  const list = new BlockList();
  for (const [address = '', bits] of members.map((member) => member.split('/'))) {
    if (bits) list.addSubnet(address, Number(bits), familyOf(address));
    else list.addAddress(address, familyOf(address));
  }
  return (address) => isIP(address) > 0 && list.check(address, familyOf(address));
}

export const isLoopback = addressSet(['127.0.0.0/8', '0.0.0.0', '::1', '::']);

const isPrivate = addressSet([
  ...['0.0.0.0/8', '10.0.0.0/8', '100.64.0.0/10', '127.0.0.0/8', '169.254.0.0/16', '172.16.0.0/12', '192.0.0.0/24'],
  ...['192.168.0.0/16', '198.18.0.0/15', '224.0.0.0/3', '::/96', '64:ff9b:1::/48', 'fc00::/7', 'fe80::/9', 'ff00::/8'],
]);

export function isThisMachine(address: string): boolean {
  const own = Object.values(networkInterfaces()).flatMap((each = []) => each.map((info) => info.address));
  return isLoopback(address) || addressSet(own)(address);
}

export const isPublic = (address: string): boolean => !isPrivate(address) && !isThisMachine(address);

export const isLocalhost = (host: string): boolean => /(^|\.)localhost$/.test(host) || isLoopback(host);

/** Reads a URL, or `host:port`. */
export function endpointOf(text: string): Endpoint | undefined {
  const url = /^([a-z][\w.-]*|(\d+\.){3}\d+|\[[\da-f:.]+\]):\d+$/i.test(text) ? `tcp://${text}` : text;
  if (!URL.canParse(url)) return undefined;
  const { protocol, hostname, port: written } = new URL(url);
  const port = Number(written) || DEFAULT_PORTS[protocol.replace(/(ql)?:$/, '')];
  if (!port || !hostname || !URL.canParse(`http://${hostname}`)) return undefined;
  // Only under a scheme that it knows does URL give each host one spelling.
  return { host: new URL(`http://${hostname}`).hostname.replace(/^\[|\]$|\.$/g, ''), port };
}

export const authorityOf = ({ host, port }: Endpoint): string => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** Empty for a name that this machine cannot resolve. */
export async function addressesOf(host: string): Promise<string[]> {
  if (isIP(host)) return [host];
  if (isLocalhost(host)) return ['127.0.0.1', '::1'];
  const found = await dns.lookup(host, { all: true }).catch(() => []);
  return found.map(({ address }) => address);
}
