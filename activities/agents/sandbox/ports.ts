// Serves the ports that listen.ts opens in an agent's own network.
import type { ChildProcess } from 'node:child_process';
import type { Socket as Datagrams } from 'node:dgram';
import { isIP, type Server, type Socket } from 'node:net';
import which from 'which';
import { join } from '../../../lib/sockets.ts';
import { isLocalhost } from './addresses.ts';
import type { Listening } from './listen.ts';
import { Names } from './names.ts';
import type { Network } from './network.ts';
import { createProxy } from './proxy.ts';

export const NAME_SERVER = '127.0.0.53';

const PUBLIC_PORTS = [22, 80, 443];
const FIRST_PROXY_PORT = 31_280;
/** Each costs the worker two descriptors. */
const MAX_CONNECTIONS = 512;

export interface Ports extends Listening {
  /** Set if the agent has to use a proxy for some hosts. */
  proxyPort?: number;
}

/** Without capabilities, nothing in the sandbox can open a port below 1024, as a name server and HTTPS need. */
export function portsFor({ gateway, named }: Network, hasCapabilities: boolean): Ports {
  const endpoints = [gateway, ...named];
  const wanted = new Set([...PUBLIC_PORTS, ...endpoints.map(({ port }) => port)]);
  let proxyPort = FIRST_PROXY_PORT;
  while (wanted.has(proxyPort)) proxyPort++;
  if (!hasCapabilities) return { ports: [...wanted, proxyPort].filter((port) => port >= 1024), proxyPort };

  const open = { ports: [...wanted], nameServer: NAME_SERVER };
  const addresses = [...new Set(endpoints.map(({ host }) => host))].filter((host) => isIP(host) && !isLocalhost(host));
  if (addresses.length === 0) return open;
  const ip = which.sync('ip', { nothrow: true, path: `${process.env.PATH}:/usr/sbin:/sbin` });
  return ip ? { ...open, claim: { ip, addresses } } : { ...open, ports: [...wanted, proxyPort], proxyPort };
}

export function servePorts(child: ChildProcess, network: Network, { proxyPort }: Ports): void {
  const names = new Names();
  const proxy = proxyPort === undefined ? undefined : createProxy(network);

  async function accept(client: Socket): Promise<void> {
    if (proxy && client.localPort === proxyPort) return void proxy.emit('connection', client);
    network.adopt(client).setNoDelay().allowHalfOpen = true;
    const host = names.hostAt((client.localAddress ?? '').replace(/^::ffff:/, ''));
    await network.connect({ host, port: client.localPort as number }).then(
      (socket) => join(client, socket),
      () => client.destroy(),
    );
  }

  function answerNames(socket: Datagrams): void {
    socket.on('message', (query, { port, address }) => {
      const answer = names.answer(query);
      if (answer && port > 0) socket.send(answer, port, address);
    });
  }

  child.on('message', (kind, sent) => {
    const handle = sent as Server | Datagrams | undefined;
    if (!handle) return;
    if (network.ended.aborted) return void handle.close();
    network.ended.addEventListener('abort', () => handle.close());
    (handle as Server).on('error', () => {});
    if (kind === 'names') answerNames(handle as Datagrams);
    else (handle as Server).on('connection', accept).maxConnections = MAX_CONNECTIONS;
  });
}
