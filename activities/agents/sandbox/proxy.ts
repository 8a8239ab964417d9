// The agent's way out where the sandbox cannot take its connections as they come.
import { createServer, request as httpRequest, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { join } from '../../../lib/sockets.ts';
import { endpointOf } from './addresses.ts';
import type { Network } from './network.ts';

export function proxyVariables(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const lower = Object.entries({ http_proxy: url, https_proxy: url, no_proxy: 'localhost,127.0.0.1,::1' });
  const upper = lower.map(([name, value]) => [name.toUpperCase(), value]);
  return { ...Object.fromEntries([...lower, ...upper]), NODE_USE_ENV_PROXY: '1' };
}

/** An HTTP proxy that is not listening yet. */
export function createProxy(network: Network): Server {
  async function connect(url = ''): Promise<Socket> {
    const target = endpointOf(url);
    if (!target) throw new Error('this is a proxy, and the request names no host');
    return network.connect(target);
  }
  const server = createServer({ requestTimeout: 0 }, async (request, response) => {
    try {
      if (!request.url?.startsWith('http://')) throw new Error('this proxy takes http:// URLs, and CONNECT');
      const socket = await connect(request.url);
      const { 'proxy-connection': _, ...headers } = request.headers;
      const path = request.url.replace(/^http:\/\/[^/?]*\/?/, '/');
      const sent = httpRequest({ method: request.method, path, headers, createConnection: () => socket });
      sent.on('error', () => response.destroy());
      sent.on('response', (answer) => {
        // Node reads a status that it would throw on writing.
        response.writeHead(Math.max(answer.statusCode as number, 100), answer.rawHeaders);
        pipeline(answer, response, () => {});
      });
      response.once('close', () => socket.destroy());
      request.pipe(sent);
    } catch (error) {
      response.writeHead(502).end(`${(error as Error).message}\n`);
    }
  });
  server.on('connection', (socket) => network.adopt(socket));
  return server.on('connect', async (request, client, head) => {
    try {
      const socket = await connect(request.url);
      client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
      socket.write(head);
      join(client, socket);
    } catch (error) {
      client.end(`HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n${(error as Error).message}\n`);
    }
  });
}
