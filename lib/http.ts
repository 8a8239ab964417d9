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

export type StreamRequest = Omit<HttpRequest, 'timeoutMs'> & { signal?: AbortSignal };

export interface HttpResponse<Body = Buffer> {
  status: number;
  headers: IncomingHttpHeaders;
  body: Body;
}

export interface HttpClient {
  /** `target` is appended to the base URL's path as it is, and both keep their query. Rejects unless the whole answer came. */
  send(base: string, target: string, request: HttpRequest): Promise<HttpResponse>;
  /** For an answer that is read as it comes. Only `signal` limits its time. */
  open(url: URL, request: StreamRequest): Promise<IncomingMessage>;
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

export const ANSWER_TOO_LARGE: string = `the answer is over ${MAX_ANSWER_BYTES} bytes`;

export const readBounded = (response: IncomingMessage): Promise<Buffer> =>
  getRawBody(response, { limit: MAX_ANSWER_BYTES }).catch((error) => {
    throw new Error(error.status === 413 ? ANSWER_TOO_LARGE : 'the answer was cut off');
  });

/** For sites and MCP servers, to which it keeps connections open. */
export function createHttpClient(): HttpClient {
  const options = { keepAlive: true, timeout: IDLE_SOCKET_MS };
  const agents = { 'http:': new http.Agent(options), 'https:': new https.Agent(options) };
  function optionsFor<Request extends StreamRequest>(url: URL, request: Request) {
    const length = request.body === undefined ? {} : { 'content-length': Buffer.byteLength(request.body) };
    const agent = agents[url.protocol as keyof typeof agents];
    return { ...request, agent, headers: { ...request.headers, ...length } };
  }
  return {
    async send(base, target, request) {
      const url = new URL(base);
      const path = target ? url.pathname.replace(/\/$/, '') + target : url.pathname;
      const query = target.includes('?') ? url.search.replace('?', '&') : url.search;
      return exchange(url, { ...optionsFor(url, request), path: path + query }, readBounded);
    },
    open: async (url, request) => (await exchange(url, optionsFor(url, request), async (response) => response)).body,
    close() {
      for (const agent of Object.values(agents)) agent.destroy();
    },
  };
}
