// The gateway as a client's proxy. It leads to one env's sites, and never looks a name up or connects to one.
import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { asRefusal } from '../../api/errors.ts';
import { basicCredentials, Denied } from '../../envs/access.ts';
import type { Address } from '../../envs/addresses.ts';
import { readDomains, siteNamed } from '../../envs/domains.ts';
import { Refusal } from '../../lib/issues.ts';
import type { OnConnect } from '../../lib/listener.ts';
import { DEFAULT_ROLE } from '../../triggers/schema/fields.ts';
import { STORE_WAIT_MS } from '../barrier/recorder.ts';
import { traceLine } from '../barrier/trace.ts';
import { reportUnserved } from '../barrier/unserved.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import { requireUnfinished } from '../callers.ts';
import type { GatewayContext } from '../context.ts';
import { PROXY_CHALLENGE } from '../refusals.ts';

interface Target {
  host: string;
  port: number;
}

interface Tunnel {
  envId: string;
  ref: string;
  scheme: Scheme;
  /** What it was opened to, for a request that names no host. */
  host: string;
}

const PORTS = { http: 80, https: 443 };
type Scheme = keyof typeof PORTS;

const MAX_NAME_LENGTH = 253;
const ABSOLUTE = /^(https?):\/\/([^/?#]*)(.*)$/is;

/** By the connection on which their requests arrive. */
const tunnels = new WeakMap<Duplex, Tunnel>();

const unknownCaller = (): Denied =>
  new Denied("this proxy takes a rollout's proxy.username and proxy.password", { status: 407 });

/** What is no valid name is kept too, with its end, since a hijacked agent may send data as a subdomain. */
function targetOf(authority: string, scheme: Scheme): Target {
  const [, port = PORTS[scheme]] = /:(\d{1,5})$/.exec(authority) ?? [];
  const host = authority.toLowerCase().replace(/:\d*$/, '').slice(-MAX_NAME_LENGTH).replace(/\.+$/, '');
  return { host, port: Number(port) };
}

/** A reset is not waited for here, but by the request's own admission. */
const envFor = ({ envs }: GatewayContext, id: string): ServedEnv | Promise<ServedEnv> =>
  envs.ready(id) ??
  envs
    .use(id, { awaitsReset: false, isAgents: true })
    .catch((error) => Promise.reject(error.status === 404 ? unknownCaller() : error));

async function authenticate(gateway: GatewayContext, { headers }: IncomingMessage): Promise<ServedEnv> {
  const given = basicCredentials(headers['proxy-authorization']);
  const served = given && (await envFor(gateway, given.user));
  if (!served || !gateway.access.isProxyPassword(given.password, served.env)) throw unknownCaller();
  return served;
}

/** Gives the site that has the name. Otherwise writes the attempt to the trajectory, and refuses it. */
async function siteFor(gateway: GatewayContext, served: ServedEnv, method: string, target: Target): Promise<string> {
  const { world, recorder } = gateway;
  const { env } = served;
  const { host, port } = target;
  const isServed = (port === PORTS.http || port === PORTS.https) && /^[\w.-]+$/.test(host);
  const find = (): string | undefined => (isServed ? siteNamed(world, env, host) : undefined);
  const known = find();
  if (known) return known;
  const unreached = await readDomains(world, env);
  const site = find();
  if (site) return site;

  const role = env.setup.rollout?.role ?? DEFAULT_ROLE;
  requireUnfinished(served.env, role);
  const line = traceLine(env, 'host_refused', { method, host, port, role });
  await recorder.briefly(env, STORE_WAIT_MS, recorder.record(env, { line }));
  if (unreached.length === 0)
    throw new Refusal(`${host}:${port} cannot be reached through this proxy`, { status: 403 });
  await reportUnserved(gateway, env, `${host} may be a name of ${unreached.join(' or ')}, which could not be reached`);
  throw new Refusal(`${host} could not be reached`, { status: 502 });
}

export const isProxied = ({ socket, url = '/' }: IncomingMessage): boolean => tunnels.has(socket) || ABSOLUTE.test(url);

/** For a request in a tunnel, or with a whole address as its target. Each goes by its own host name. */
export async function proxiedAddress(gateway: GatewayContext, request: IncomingMessage): Promise<Address> {
  const { url = '', method = '', headers } = request;
  const tunnel = tunnels.get(request.socket);
  const served = await (tunnel ? envFor(gateway, tunnel.envId) : authenticate(gateway, request));
  if (tunnel && tunnel.ref !== served.env.ref) throw unknownCaller();
  const [, given, authority = headers.host ?? tunnel?.host ?? '', rest = url] = ABSOLUTE.exec(url) ?? [];
  const scheme = tunnel?.scheme ?? (given?.toLowerCase() as Scheme);
  const target = targetOf(authority, scheme);
  const name = await siteFor(gateway, served, method, target);
  if (!/^([/?]|$)/.test(rest)) throw new Refusal('the request target must be a path');
  // The client has no say in what the site is told of its own address.
  delete headers['x-forwarded-host'];
  delete headers['agentenv-site-root'];
  Object.assign(headers, { host: target.host, 'x-forwarded-proto': scheme });
  return { envId: served.env.id, url, site: { route: 'website', name, prefix: '', rest, isProxied: true } };
}

function refuseTunnel(socket: Duplex, { status, message }: Refusal): void {
  const body = JSON.stringify({ error: message });
  const headers = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status]}`,
    ...(status === 407 ? [`Proxy-Authenticate: ${PROXY_CHALLENGE}`] : []),
    'Content-Type: application/json; charset=utf-8',
    `Content-Length: ${Buffer.byteLength(body)}`,
    'Connection: close',
  ];
  socket.resume().end(`${headers.join('\r\n')}\r\n\r\n${body}`, () => socket.destroy());
}

/** Answers CONNECT by serving the tunnel's requests itself: with TLS for port 443, and without for 80. */
export const openTunnel =
  (gateway: GatewayContext): OnConnect =>
  async (request, socket, serve) => {
    try {
      if (tunnels.has(socket)) throw new Refusal('CONNECT is not served here', { status: 405 });
      const served = await authenticate(gateway, request);
      const target = targetOf(request.url ?? '', 'https');
      await siteFor(gateway, served, 'CONNECT', target);
      const scheme = target.port === PORTS.https ? 'https' : 'http';
      const secureContext = scheme === 'https' ? await gateway.authority.contextFor(target.host) : undefined;
      if (socket.destroyed) return;
      socket.write('HTTP/1.1 200 Connection Established\r\n\r\n');
      const inner = secureContext
        ? new TLSSocket(socket, { isServer: true, secureContext, ALPNProtocols: ['http/1.1'] })
        : socket;
      tunnels.set(inner, { envId: served.env.id, ref: served.env.ref, scheme, host: target.host });
      serve(inner);
    } catch (error) {
      refuseTunnel(socket, asRefusal(error, gateway.log));
    }
  };
