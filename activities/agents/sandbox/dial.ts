import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { connect, isIP, type Socket } from 'node:net';
import { authorityOf, type Endpoint } from './addresses.ts';

/** Connects to addresses that were already judged, since a second look-up could give others. */
export async function dial({ host, port }: Endpoint, addresses: string[], signal: AbortSignal): Promise<Socket> {
  if (addresses.length === 0) throw new Error(`${host} has no address`);
  const all = addresses.map((address) => ({ address, family: isIP(address) }));
  const socket = connect({
    host,
    port,
    allowHalfOpen: true,
    noDelay: true,
    autoSelectFamily: true,
    lookup: (_host, _options, answer) => process.nextTick(answer, null, all),
  });
  await once(socket, 'connect', { signal }).catch((error) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

/** The proxy that these variables ask for, as curl reads them. */
export function proxyFor({ host, port }: Endpoint, variables: NodeJS.ProcessEnv): URL | undefined {
  const read = (name: string): string => variables[name] || variables[name.toUpperCase()] || '';
  const proxy = read(port === 80 ? 'http_proxy' : 'https_proxy');
  const isExempt = read('no_proxy')
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, '').replace(`:${port}`, ''))
    .some((entry) => entry === '*' || `.${host}`.endsWith(`.${entry}`));
  return proxy && !isExempt ? new URL(proxy.includes('://') ? proxy : `http://${proxy}`) : undefined;
}

export async function dialThrough(proxy: URL, target: Endpoint, signal: AbortSignal): Promise<Socket> {
  const path = authorityOf(target);
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString('base64');
  const headers = { host: path, ...(proxy.username && { 'proxy-authorization': `Basic ${login}` }) };
  const send = proxy.protocol === 'https:' ? httpsRequest : httpRequest;
  // Left to itself, Node would check the proxy's certificate against the Host header.
  const servername = isIP(proxy.hostname) ? '' : proxy.hostname;
  const request = send(proxy.origin, { method: 'CONNECT', path, headers, servername, agent: false, signal }).end();
  const [{ statusCode }, socket, head] = await once(request, 'connect');
  if (statusCode !== 200) {
    socket.destroy();
    throw new Error(`the worker's proxy answered HTTP ${statusCode}`);
  }
  socket.unshift(head);
  return socket;
}
