import http, { type IncomingHttpHeaders, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import getRawBody from 'raw-body';
import { CallTimeout } from './delivery.ts';

export interface HttpRequest {
  method: string;
  headers: OutgoingHttpHeaders;
  body?: string;
  timeoutMs: number;
}

export interface HttpAnswer {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface HttpClient {
  /** `target` is appended to the base URL's path as it is. Rejects unless the whole answer came. */
  send(base: string, target: string, request: HttpRequest): Promise<HttpAnswer>;
  close(): void;
}

export const MAX_ANSWER_BYTES = 64 * 1024 * 1024;
/** Shorter than servers keep idle connections, so that a call rarely meets one as it closes. */
const IDLE_SOCKET_MS = 1000;

export function createHttpClient(): HttpClient {
  const options = { keepAlive: true, timeout: IDLE_SOCKET_MS };
  const agents = { 'http:': new http.Agent(options), 'https:': new https.Agent(options) };

  function send(base: string, target: string, { method, headers, body, timeoutMs }: HttpRequest): Promise<HttpAnswer> {
    const url = new URL(base);
    const path = target ? url.pathname.replace(/\/$/, '') + target : url.pathname;
    const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
    const agent = agents[url.protocol as keyof typeof agents];
    let timer: NodeJS.Timeout;
    return new Promise<HttpAnswer>((resolve, reject) => {
      const request = http.request(url, { agent, method, path, headers: { ...headers, ...length } });
      const fail = (error: unknown): void => {
        reject(error);
        request.destroy();
      };
      timer = setTimeout(() => fail(new CallTimeout(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
      request.on('error', fail).once('response', (response: IncomingMessage) => {
        getRawBody(response, { limit: MAX_ANSWER_BYTES }).then(
          (answer) => resolve({ status: response.statusCode as number, headers: response.headers, body: answer }),
          (error) =>
            fail(
              new Error(
                error.status === 413 ? `the answer is over ${MAX_ANSWER_BYTES} bytes` : 'the answer was cut off',
              ),
            ),
        );
      });
      request.end(body);
    }).finally(() => clearTimeout(timer));
  }

  return {
    send,
    close() {
      for (const agent of Object.values(agents)) agent.destroy();
    },
  };
}
