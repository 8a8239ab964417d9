import http, {
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestOptions,
} from 'node:http';
import https from 'node:https';
import getRawBody from 'raw-body';
import { CallTimeout } from './delivery.ts';

export interface HttpRequest {
  method: string;
  headers: OutgoingHttpHeaders;
  body?: string;
  timeoutMs: number;
}

export interface HttpResponse<Body = Buffer> {
  status: number;
  headers: IncomingHttpHeaders;
  body: Body;
}

export interface HttpClient {
  /** `target` is appended to the base URL's path as it is. Rejects unless the whole answer came. */
  send(base: string, target: string, request: HttpRequest): Promise<HttpResponse>;
  close(): void;
}

export const MAX_ANSWER_BYTES = 64 * 1024 * 1024;
/** Shorter than servers keep idle connections, so that a call rarely meets one as it closes. */
const IDLE_SOCKET_MS = 1000;

/**
 * One request, whose answer goes through `read`. `timeoutMs` bounds all of it, and Node's `timeout` each silence.
 * Not `fetch`, which gives up on an answer after five minutes.
 */
export function exchange<Body>(
  url: URL,
  { body, timeoutMs, ...options }: RequestOptions & { body?: string | Uint8Array; timeoutMs?: number },
  read: (response: IncomingMessage) => Promise<Body>,
): Promise<HttpResponse<Body>> {
  const request = (url.protocol === 'https:' ? https : http).request(url, options);
  let timer: NodeJS.Timeout | undefined;
  return new Promise<HttpResponse<Body>>((resolve, reject) => {
    const fail = (error: unknown): void => {
      reject(error);
      request.destroy();
    };
    const { timeout } = options;
    if (timeout)
      request.on('timeout', () =>
        fail(Object.assign(new Error(`silent for ${timeout / 1000} s`), { code: 'ETIMEDOUT' })),
      );
    if (timeoutMs !== undefined)
      timer = setTimeout(() => fail(new CallTimeout(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    request.on('error', fail).once('response', (response) => {
      // A server may answer and hang up before it has read the request. If that answer is whole, it counts.
      let cause: unknown;
      request.off('error', fail).on('error', (error) => {
        cause ??= error;
      });
      read(response).then(
        (body) => resolve({ status: response.statusCode as number, headers: response.headers, body }),
        (error) => fail(cause ?? error),
      );
    });
    request.end(body);
  }).finally(() => clearTimeout(timer));
}

const readBounded = (response: IncomingMessage): Promise<Buffer> =>
  getRawBody(response, { limit: MAX_ANSWER_BYTES }).catch((error) => {
    throw new Error(error.status === 413 ? `the answer is over ${MAX_ANSWER_BYTES} bytes` : 'the answer was cut off');
  });

/** For sites and MCP servers, to which it keeps connections open. */
export function createHttpClient(): HttpClient {
  const options = { keepAlive: true, timeout: IDLE_SOCKET_MS };
  const agents = { 'http:': new http.Agent(options), 'https:': new https.Agent(options) };
  return {
    async send(base, target, request) {
      const url = new URL(base);
      const path = target ? url.pathname.replace(/\/$/, '') + target : url.pathname;
      const length = request.body === undefined ? {} : { 'content-length': Buffer.byteLength(request.body) };
      const agent = agents[url.protocol as keyof typeof agents];
      return exchange(url, { ...request, agent, path, headers: { ...request.headers, ...length } }, readBounded);
    },
    close() {
      for (const agent of Object.values(agents)) agent.destroy();
    },
  };
}
