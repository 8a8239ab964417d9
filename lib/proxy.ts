// The only file that knows http-proxy.

import http, { type ClientRequest, type IncomingMessage, type ServerResponse } from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import httpProxy, { type ServerOptions } from 'http-proxy';
import { NotSent } from './delivery.ts';
import { join } from './sockets.ts';

export interface Destination {
  origin: URL;
  /** The path and query, sent exactly as they are. */
  target: string;
}

export interface Forwarding {
  /** Rejects if the site gives no answer. After a 101, the answer's socket is the WebSocket. */
  response: Promise<IncomingMessage>;
  abort(): void;
}

const CONNECT_TIMEOUT_MS = 10_000;
/** Shorter than sites keep idle connections, so that a request rarely meets one as it closes. */
const IDLE_SOCKET_MS = 1500;
const REPEATABLE = new Set(['GET', 'HEAD', 'OPTIONS']);

export const hasBody = ({ headers }: IncomingMessage): boolean =>
  headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;

export class SiteProxy {
  private readonly server = httpProxy.createProxyServer({ selfHandleResponse: true, ignorePath: true });
  private readonly agents: Record<string, http.Agent> = {
    'http:': new http.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS }),
    'https:': new https.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS }),
  };

  /** Sends `incoming` with the headers that it has now. `body` stands in for one that has been read already. */
  forward(incoming: IncomingMessage, outgoing: ServerResponse, destination: Destination, body?: Readable): Forwarding {
    const encoding = incoming.headers['transfer-encoding'];
    let request: ClientRequest | undefined;
    let upgraded: Socket | undefined;
    let isAborted = false;

    const response = new Promise<IncomingMessage>((resolve, reject) => {
      const send = (agent: http.Agent | false): void => {
        const onRequest = (sent: ClientRequest): void => {
          request = sent;
          // http-proxy would collapse double slashes, and send a chunked DELETE's body unframed.
          sent.path = destination.target;
          if (encoding) sent.setHeader('transfer-encoding', encoding).removeHeader('content-length');
          if (!sent.reusedSocket) sent.once('socket', (socket) => limitConnecting(sent, socket));
          let isAnswered = false;
          sent.once('response', (answer) => {
            isAnswered = true;
            resolve(answer);
          });
          if (incoming.headers.upgrade)
            sent.once('upgrade', (answer, socket, head) => {
              upgraded = socket.on('error', () => socket.destroy());
              socket.unshift(head);
              resolve(answer);
            });
          sent.on('error', (error) => {
            // The site closed a kept connection just as we used it. Only a read can be sent again.
            const repeats =
              sent.reusedSocket && !isAnswered && !isAborted && REPEATABLE.has(sent.method) && !hasBody(incoming);
            if (repeats) send(false);
            else reject(error);
          });
          if (isAborted) sent.destroy();
          else if (hasBody(incoming)) upload(body ?? incoming, sent);
          else sent.end();
          // Were it left unread, http-proxy would abort the call as soon as the client left.
          if (!hasBody(incoming)) incoming.resume();
        };
        // The proxyReq event can come after the request line has gone out. `buffer.pipe` is called before.
        const options = { target: targetOf(destination), agent, buffer: { pipe: onRequest } as unknown as Readable };
        this.server.web(incoming, outgoing, options, (error) => request ?? reject(error));
      };
      send(this.agents[destination.origin.protocol] as http.Agent);
    });

    return {
      response,
      abort() {
        isAborted = true;
        request?.destroy();
        upgraded?.destroySoon();
      },
    };
  }

  close(): void {
    for (const agent of Object.values(this.agents)) agent.destroy();
  }
}

/** The site has agreed to a WebSocket, so from here on the two connections are one. Write the answer's head first. */
export function joinUpgraded(answer: IncomingMessage, response: ServerResponse): void {
  const [client, site] = [response.socket as Socket, answer.socket];
  response.flushHeaders();
  join(client.setTimeout(0).setNoDelay(), site.setTimeout(0).setNoDelay());
}

const targetOf = ({ origin }: Destination): ServerOptions['target'] => ({
  protocol: origin.protocol,
  hostname: origin.hostname.replace(/^\[|\]$/g, ''),
  port: origin.port,
});

/** A site may answer before it has read the body. Node then stops saying when the request can take more. */
function upload(body: Readable, sent: ClientRequest): void {
  body.pipe(sent);
  sent.once('close', () => body.readableEnded || body.unpipe(sent).resume());
  sent.once('response', ({ socket }) => {
    if (sent.writableEnded) return;
    const drain = (): boolean => sent.emit('drain');
    socket.on('drain', drain);
    sent.once('finish', () => socket.off('drain', drain));
  });
}

function limitConnecting(request: ClientRequest, socket: Socket): void {
  if (!socket.connecting) return;
  const timer = setTimeout(() => request.destroy(new NotSent('connecting timed out')), CONNECT_TIMEOUT_MS);
  socket.once('connect', () => clearTimeout(timer)).once('close', () => clearTimeout(timer));
}
