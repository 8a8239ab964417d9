import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server, ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { hasBody } from './proxy.ts';

export const CLIENT_TIMEOUTS = {
  /** For the request line and headers to arrive. */
  headersMs: 20_000,
  /** For the whole request to arrive. */
  requestMs: 600_000,
  /** Between requests on one connection. Longer than load balancers keep theirs. */
  keepAliveMs: 65_000,
  /** With nothing sent either way, in the middle of an exchange. */
  silenceMs: 3600_000,
};

export interface ListenOptions {
  host: string;
  port: number;
  timeouts?: Partial<typeof CLIENT_TIMEOUTS>;
}

export interface Listener {
  /** As this machine reaches it. */
  url: string;
  /** Lets requests end for `drainMs`, and then cuts the rest off. */
  close(drainMs: number): Promise<void>;
}

/** `serve` takes the requests that come through the tunnel as those of a new connection. */
export type OnConnect = (request: IncomingMessage, socket: Duplex, serve: (tunnel: Duplex) => void) => unknown;

const isWebSocket = (request: IncomingMessage): boolean =>
  request.method === 'GET' && request.headers.upgrade?.toLowerCase() === 'websocket' && !hasBody(request);

/** Node 26 reads an upgrade's body itself, so such a request could not be handed back. Node 20 ignores this option. */
const UPGRADE_OPTIONS = { shouldUpgradeCallback: (request: IncomingMessage): boolean => !hasBody(request) };

/** Java's client offers h2c on every request. An offer may be ignored, but Node has let go of the connection by now. */
function serveWithoutUpgrade(
  server: Server,
  { method, url, httpVersion, rawHeaders }: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): void {
  const headers = rawHeaders.flatMap((name, at) =>
    at % 2 || /^upgrade$/i.test(name) ? [] : `${name}: ${rawHeaders[at + 1]}\r\n`,
  );
  socket.unshift(
    Buffer.concat([Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${headers.join('')}\r\n`, 'latin1'), head]),
  );
  server.emit('connection', socket);
}

/** Node gives a WebSocket's handshake no response object. With one, it is a GET like any other until a site agrees. */
function responseTo(request: IncomingMessage, socket: Socket): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  socket.on('drain', () => response.emit('drain'));
  return response.once('finish', () => socket.destroySoon());
}

export async function listen(
  options: ListenOptions,
  onRequest: RequestListener,
  { takesWebSockets, onConnect }: { takesWebSockets?: boolean; onConnect?: OnConnect } = {},
): Promise<Listener> {
  const { headersMs, requestMs, keepAliveMs, silenceMs } = { ...CLIENT_TIMEOUTS, ...options.timeouts };
  const server = createServer(
    {
      headersTimeout: headersMs,
      requestTimeout: requestMs,
      keepAliveTimeout: keepAliveMs,
      connectionsCheckingInterval: headersMs / 4,
      ...UPGRADE_OPTIONS,
    },
    onRequest,
  ).setTimeout(silenceMs);
  const upgraded = new Set<Duplex>();
  const takeOver = (socket: Duplex, head: Buffer): void => {
    upgraded.add(socket);
    socket.on('error', () => socket.destroy()).once('close', () => upgraded.delete(socket));
    socket.unshift(head);
  };
  if (onConnect)
    server.on('connect', (request, socket, head) => {
      takeOver(socket, head);
      onConnect(request, socket, (tunnel) => {
        upgraded.delete(socket);
        server.emit('connection', tunnel);
      });
    });
  server.on('upgrade', (request, socket, head) => {
    if (!takesWebSockets || !isWebSocket(request)) return serveWithoutUpgrade(server, request, socket, head);
    takeOver(socket, head);
    onRequest(request, responseTo(request, (socket as Socket).setKeepAlive(true, keepAliveMs)));
  });
  await once(server.listen({ host: options.host, port: options.port, backlog: 4096 }), 'listening');

  const { address, port } = server.address() as AddressInfo;
  const isWildcard = address === '0.0.0.0' || address === '::';
  const host = isWildcard ? '127.0.0.1' : address.includes(':') ? `[${address}]` : address;
  return {
    url: `http://${host}:${port}`,
    async close(drainMs) {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of upgraded) socket.destroy();
      const idle = setInterval(() => server.closeIdleConnections(), 20);
      const cut = setTimeout(() => server.closeAllConnections(), drainMs);
      await closed;
      clearInterval(idle);
      clearTimeout(cut);
    },
  };
}
