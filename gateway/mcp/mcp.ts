// Each request gets a server of its own, and says itself who sends it, so any gateway can take any request.
import { CLIENT_CAPABILITIES_META_KEY, classifyInboundRequest } from '@modelcontextprotocol/server';
import { isObject } from '../../lib/issues.ts';
import type { RpcMessage } from '../../lib/json-rpc.ts';
import type { Capabilities } from '../../store/envs/remembered.ts';
import { jsonOrText } from '../../triggers/paths.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import type { GatewayContext } from '../context.ts';
import { greetServers } from './listing.ts';
import { capabilitiesOf } from './questions.ts';
import { serveInSession, serveStream } from './sessions.ts';
import { serveStateless } from './stateless.ts';
import type { Visit } from './visit.ts';

const SESSION_HEADER = 'mcp-session-id';

/** A session's id ends with its client's capabilities. They need no signature, being the client's own word. */
function withCapabilities(sessionId: string, capabilities: Capabilities): string {
  if (Object.keys(capabilities).length === 0) return sessionId;
  return `${sessionId}.${Buffer.from(JSON.stringify(capabilities)).toString('base64url')}`;
}

function capabilitiesIn(sessionId: string): Capabilities {
  const encoded = sessionId.split('.')[3];
  return encoded ? capabilitiesOf(jsonOrText(Buffer.from(encoded, 'base64url').toString())) : {};
}

function clientOf(
  { access }: GatewayContext,
  { env }: ServedEnv,
  { request, response }: OpenCall,
  { method, params }: RpcMessage,
): Pick<Visit, 'role' | 'session' | 'capabilities'> {
  const sessionId = request.headers[SESSION_HEADER];
  if (typeof sessionId === 'string' && method !== 'initialize')
    return { ...access.readSession(env, sessionId), capabilities: capabilitiesIn(sessionId) };
  const role = access.roleOf(request, env);
  if (method !== 'initialize')
    return { role, capabilities: capabilitiesOf(params?._meta?.[CLIENT_CAPABILITIES_META_KEY]) };
  const capabilities = capabilitiesOf(params?.capabilities);
  response.setHeader(SESSION_HEADER, withCapabilities(access.openSession(env, role), capabilities));
  return { role, capabilities };
}

export async function serveMcp(
  gateway: GatewayContext,
  served: ServedEnv,
  open: OpenCall,
  body?: unknown,
): Promise<void> {
  const { headers, method: httpMethod = '' } = open.request;
  const takesEvents = /text\/event-stream/i.test(headers.accept ?? '');
  const visit = { gateway, served, open, takesEvents, ...clientOf(gateway, served, open, isObject(body) ? body : {}) };
  greetServers(visit);
  if (httpMethod !== 'POST') return serveStream(visit);
  const protocolVersionHeader = headers['mcp-protocol-version'] as string | undefined;
  const { kind } = classifyInboundRequest({ httpMethod, protocolVersionHeader, body });
  await (kind === 'legacy' ? serveInSession(visit, body as RpcMessage) : serveStateless(visit, body));
}
