// JSON-RPC messages, and how MCP's Streamable HTTP carries them to a client.
import type { ServerResponse } from 'node:http';
import { isObject } from './issues.ts';

export type RpcId = string | number;

export interface RpcParams {
  _meta?: Record<string, unknown>;
  [name: string]: unknown;
}

export interface RpcError {
  code: number;
  message: string;
  data?: unknown;
}

export interface RpcCall {
  method: string;
  params?: RpcParams;
}

export type RpcAnswer = { result: RpcParams; error?: undefined } | { error: RpcError; result?: undefined };

/** A request has a method and an id, a notification only a method, and an answer only an id. */
export interface RpcMessage extends Partial<RpcCall> {
  id?: RpcId | null;
  result?: RpcParams;
  error?: RpcError;
}

export const INVALID_REQUEST = -32600;
export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;

/** The requests in the course of which a server may ask its client something. */
export const MAY_ASK: string[] = ['tools/call', 'prompts/get', 'resources/read'];

export const rpcError = (code: number, message: string, data?: unknown): { error: RpcError } => ({
  error: { code, message, data },
});

/** Nothing, for text that is not a message. */
export function parseMessage(text: string): RpcMessage | undefined {
  try {
    const value = JSON.parse(text);
    return isObject(value) && value.jsonrpc === '2.0' ? value : undefined;
  } catch {
    return undefined;
  }
}

export const messageText = (message: RpcMessage): string => JSON.stringify({ jsonrpc: '2.0', ...message });

/** Often enough that no client or proxy takes a quiet stream for a dead one. */
const KEEP_ALIVE_MS = 15_000;
/** A client that is this far behind with reading gets no more notifications until it has caught up. */
export const MAX_UNREAD_BYTES: number = 4 * 1024 * 1024;

const isOver = (response: ServerResponse): boolean => response.writableEnded || response.destroyed;

export function openEventStream(response: ServerResponse): void {
  if (response.headersSent || isOver(response)) return;
  const headers = { 'content-type': 'text/event-stream', 'cache-control': 'no-cache', 'x-accel-buffering': 'no' };
  response.writeHead(200, headers).flushHeaders();
  const timer = setInterval(() => isOver(response) || response.write(': keep-alive\n\n'), KEEP_ALIVE_MS).unref();
  response.once('close', () => clearInterval(timer));
}

/** Sends a message ahead of the answer, which makes the response a stream of events. False if it was not sent. */
export function sendEvent(response: ServerResponse, message: RpcMessage): boolean {
  if (isOver(response) || (message.id === undefined && response.writableLength > MAX_UNREAD_BYTES)) return false;
  openEventStream(response);
  response.write(`event: message\ndata: ${messageText(message)}\n\n`);
  return true;
}

/** As plain JSON, unless events went before it. A list is a batch's answers, which may be none. */
export function sendAnswer(response: ServerResponse, answer: RpcMessage | RpcMessage[], status = 200): void {
  if (isOver(response)) return;
  const answers = [answer].flat();
  if (response.headersSent) {
    for (const each of answers) sendEvent(response, each);
    response.end();
  } else if (answers.length === 0) response.writeHead(202).end();
  else {
    const text = Array.isArray(answer) ? `[${answers.map(messageText)}]` : messageText(answer);
    response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) });
    response.end(text);
  }
}
