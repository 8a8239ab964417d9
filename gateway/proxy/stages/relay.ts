import type { IncomingMessage, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { joinUpgraded } from '../../../lib/proxy.ts';
import type { Intercept } from '../../../triggers/schema/trigger.ts';
import { reportUnanswered } from '../../barrier/unserved.ts';
import type { GatewayContext } from '../../context.ts';
import { responseHeaders } from '../headers.ts';
import type { Stage, Visit } from '../visit.ts';

const FAILURE: Intercept = { status: 502, body: { error: 'Proxy request failed' } };

function sendOwn(response: ServerResponse, { status, body, headers = {} }: Intercept): void {
  const isText = typeof body === 'string';
  if (body !== undefined) response.setHeader('content-type', isText ? 'text/plain; charset=utf-8' : 'application/json');
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  response.statusCode = status as number;
  response.end(isText ? body : JSON.stringify(body));
}

function writeHead(answer: IncomingMessage, { response, mount, cookie, ownHeaders }: Visit, ...more: string[]): void {
  const headers = responseHeaders(answer, mount, ownHeaders);
  if (cookie) headers.push('Set-Cookie', cookie);
  headers.push(...more);
  response.writeHead(answer.statusCode as number, answer.statusMessage, headers);
}

function upgrade(answer: IncomingMessage, visit: Visit): void {
  writeHead(answer, visit, 'Connection', 'Upgrade', 'Upgrade', 'websocket');
  joinUpgraded(answer, visit.response);
}

/** Whether triggers depend on the whole answer, even if its caller has left. */
const isNeeded = ({ whenWritten, answerBody }: Visit): boolean => whenWritten !== undefined || answerBody === 'cut off';

async function endWhenWritten(
  answer: IncomingMessage,
  response: ServerResponse,
  whenWritten: () => unknown,
): Promise<void> {
  await finished(answer).catch(() => {});
  await whenWritten();
  response.end();
}

export function relay(gateway: GatewayContext): Stage {
  /** The client must learn that the body was cut short, and only the connection can tell it. */
  function cutShort(visit: Visit): void {
    const { env, call, response, isAgents, watched } = visit;
    const wasAbandoned = response.destroyed;
    if (isAgents && (!wasAbandoned || isNeeded(visit)))
      void reportUnanswered(gateway, env, { call, watch: watched?.watch, delivery: 'unknown', wasAbandoned });
    response.destroy();
  }

  function stream(answer: IncomingMessage, visit: Visit): void {
    const { response, whenWritten } = visit;
    answer.once('close', () => answer.readableEnded || cutShort(visit));
    if (response.destroyed) {
      answer.resume();
      return;
    }
    writeHead(answer, visit);
    // Most answers have come whole by now, and a pipe costs more than the rest of the stages.
    if (!whenWritten && answer.readableLength === Number(answer.headers['content-length'])) {
      response.end(answer.read());
      answer.resume();
      return;
    }
    if (answer.readableLength === 0 && !answer.complete) response.flushHeaders();
    response.once('close', () => answer.readableEnded || (whenWritten ? answer.unpipe().resume() : answer.destroy()));
    answer.pipe(response, { end: !whenWritten });
  }

  /** Gives the caller the site's answer, an intercept's, or our own 502. */
  return ({ state: { visit } }) => {
    const { response, answer, answerBody, intercept, whenWritten } = visit;
    if (intercept?.drop) response.destroy();
    if (!answer) return response.destroyed || sendOwn(response, intercept?.status === undefined ? FAILURE : intercept);

    if (response.destroyed && !isNeeded(visit)) answer.destroy();
    else if (Buffer.isBuffer(answerBody)) {
      writeHead(answer, visit);
      response.end(answerBody);
    } else if (answer.statusCode === 101 && !answer.socket.destroyed) upgrade(answer, visit);
    else if (answer.destroyed) cutShort(visit);
    else stream(answer, visit);
    return whenWritten && endWhenWritten(answer, response, whenWritten);
  };
}
