import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Intercept } from '../../triggers/schema/trigger.ts';
import { type Mount, responseHeaders } from './headers.ts';

function writeHead(answer: IncomingMessage, response: ServerResponse, mount: Mount): void {
  response.writeHead(answer.statusCode as number, answer.statusMessage, responseHeaders(answer, mount));
}

/** For an answer whose body has been read. */
export function relayWhole(answer: IncomingMessage, body: Buffer, response: ServerResponse, mount: Mount): void {
  writeHead(answer, response, mount);
  response.end(body);
}

/** Streams the site's answer. With `end: false`, the caller ends a response whose answer came whole. */
export function relay(answer: IncomingMessage, response: ServerResponse, mount: Mount, options?: { end: false }): void {
  if (answer.destroyed || response.destroyed) {
    answer.destroy();
    response.destroy();
    return;
  }
  writeHead(answer, response, mount);
  if (answer.readableLength === 0 && !answer.complete) response.flushHeaders();
  // The client must learn that the body was cut short, and only the connection can tell it.
  answer.once('close', () => answer.readableEnded || response.destroy());
  answer.pipe(response, options);
}

export function sendFailure(response: ServerResponse): void {
  response
    .writeHead(502, { 'content-type': 'application/json' })
    .end(JSON.stringify({ error: 'Proxy request failed' }));
}

export function sendIntercept(response: ServerResponse, { status, body, headers = {} }: Intercept): void {
  const isText = typeof body === 'string';
  if (body !== undefined) response.setHeader('content-type', isText ? 'text/plain; charset=utf-8' : 'application/json');
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  response.statusCode = status as number;
  response.end(isText ? body : JSON.stringify(body));
}
