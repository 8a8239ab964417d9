import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import rawBody from 'raw-body';

export interface Outgoing {
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  timeoutMs: number;
  maxBytes: number;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** One request, with no redirect followed. Not `fetch`, which drops a custom Host and is several times slower. */
export async function exchange(url: URL, { body, timeoutMs, maxBytes, ...options }: Outgoing): Promise<Answer> {
  const request = (url.protocol === 'https:' ? https : http).request(url, options);
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise<Answer>((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
      const read = async (response: IncomingMessage): Promise<Answer> => ({
        status: response.statusCode ?? 0,
        headers: response.headers,
        text: await rawBody(response, { encoding: 'utf8', limit: maxBytes }),
      });
      request.on('error', reject).on('response', (response) => read(response).then(resolve, reject));
      request.end(body);
    });
  } catch (error) {
    request.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
