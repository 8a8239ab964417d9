// Each copy is reached through a small server in its worker. That gives gateways one way to it on any machine, keeps
// other envs out of a port that is used again, and sees whose each write is.
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import type { CopyAddress } from '../../api/env-document.ts';
import { causeOf } from '../../lib/cause.ts';
import { hasBody, joinUpgraded, type SiteProxy } from '../../lib/proxy.ts';
import { bearerToken, matchesHash, sha256 } from '../../lib/secrets.ts';
import { COPY_PATHS } from '../../upstreams/copies.ts';
import type { Actor, Turns } from './turns.ts';

/** Resolves when the app has done with the request. Never rejects. */
export type Serve = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

export interface Behind {
  serve: Serve;
  isAlive(): Promise<boolean>;
  turns?: Turns;
}

const READS = new Set(['GET', 'HEAD', 'OPTIONS']);
const NAMING_A_HOST = ['host', 'origin', 'referer', 'x-forwarded-host'];

/** Undefined if it is taken to change nothing. The world's GETs take a turn, so that the agent is never blamed for them. */
function writerOf({ method, headers }: IncomingMessage): Actor | undefined {
  if ('agentenv-read-only' in headers) return undefined;
  if (headers['agentenv-actor'] === 'world') return 'world';
  return READS.has(method as string) ? undefined : 'agent';
}

/** The app sees its own address where the gateway wrote the front's, and the gateway the other way round. */
export const forwardTo =
  (proxy: SiteProxy, app: URL): Serve =>
  async (request, response) => {
    const { headers } = request;
    const front = headers.host as string;
    const swap = (text: string, from: string, to: string): string =>
      text.replaceAll(new RegExp(`${from.replace(/[^\w:-]/g, '\\$&')}(?![\\w.-]|:\\d)`, 'g'), () => to);
    for (const name of NAMING_A_HOST) {
      const value = headers[name];
      if (typeof value === 'string') headers[name] = swap(swap(value, `http://${front}`, app.origin), front, app.host);
    }
    const forwarding = proxy.forward(request, response, { origin: app, target: request.url as string });
    // The app goes on with a write whose caller has left, so that keeps its turn until it is answered.
    const isWrite = !READS.has(request.method as string);
    response.once('close', () => {
      if (!response.writableFinished && (!isWrite || (hasBody(request) && !request.complete))) forwarding.abort();
    });
    try {
      const answer = await forwarding.response;
      const answered = answer.rawHeaders.map((text) => swap(text, app.origin, `http://${front}`));
      if (response.destroyed) return void answer.destroy();
      response.writeHead(answer.statusCode as number, answer.statusMessage, answered);
      if (answer.statusCode === 101) return joinUpgraded(answer, response);
      if (answer.readableLength === 0) response.flushHeaders();
      response.once('close', () => answer.destroy());
      await finished(answer.once('error', () => response.destroy()).pipe(response));
    } catch {
      // Only the connection can tell the gateway that no answer came.
      response.destroy();
    }
  };

export function createFront(keys: Omit<CopyAddress, 'url'>, { serve, isAlive, turns }: Behind): RequestListener {
  const [roleKey, controlToken] = [sha256(keys.roleKey), sha256(keys.controlToken)];

  async function control({ url, headers }: IncomingMessage): Promise<[status: number, body: string]> {
    if (!matchesHash(bearerToken(headers.authorization) ?? '', controlToken) || !(await isAlive())) return [410, ''];
    return [200, JSON.stringify((url === COPY_PATHS.state && (await turns?.report())) || {})];
  }

  return async (request, response) => {
    const key = request.headers['agentenv-role-key'];
    if (key === undefined && Object.values<string>(COPY_PATHS).includes(request.url as string)) {
      const [status, body] = await control(request).catch((error) => [500, causeOf(error)] as const);
      return void response.writeHead(status).end(body);
    }
    if (!matchesHash(String(key), roleKey)) return void response.destroy();
    const actor = turns && writerOf(request);
    if (!actor) return serve(request, response);
    const isStalled = (): boolean => !request.complete || response.writableNeedDrain;
    const isRead = READS.has(request.method as string);
    const wasRefused = (): boolean => response.statusCode >= 400;
    await turns.take({ actor, isRead, isStalled, wasRefused }, async () =>
      response.destroyed ? undefined : serve(request, response),
    );
  };
}
