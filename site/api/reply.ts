import { Readable } from 'node:stream';
import type { Id } from '../collections/baseline.ts';
import { SiteError } from '../errors.ts';
import { Html } from './html.ts';

export const JSON_TYPE = 'application/json; charset=utf-8';
export const HTML_TYPE = 'text/html; charset=utf-8';

export interface Reply {
  status: number;
  type?: string;
  body?: string | Buffer | Readable;
  headers?: [name: string, value: string][];
  /** Set when the caller signs in, or out (null). */
  session?: Id | null;
}

export const jsonReply = (value: unknown, status = 200): Reply =>
  status === 204 || status === 304 ? { status } : { status, type: JSON_TYPE, body: JSON.stringify(value ?? null) };

/** Names a failure of the site's store, clock or keys, so that a gateway does not hold it against the agent. */
export const FAULT_HEADER = 'AgentEnv-Fault';
const FAULTS = ['clock_unavailable', 'not_stored', 'outcome_unknown', 'role_key_required'];

export function errorReply(error: unknown): Reply {
  if (error instanceof SiteError) {
    const { message, code, status } = error;
    const reply = jsonReply({ error: message, code }, status);
    return FAULTS.includes(code) ? { ...reply, headers: [[FAULT_HEADER, code]] } : reply;
  }
  console.error(error);
  return jsonReply({ error: 'internal error', code: 'internal' }, 500);
}

export const wrongMethod = (allowed: string[]): Reply => ({
  ...jsonReply({ error: 'method not allowed', code: 'method_not_allowed' }, 405),
  headers: [['Allow', [...new Set(allowed.includes('GET') ? [...allowed, 'HEAD'] : allowed)].join(', ')]],
});

export const isHtml = (type: string | undefined): boolean => type !== undefined && /^text\/html\b/i.test(type);

async function rawReply(response: Response, mayStream: boolean): Promise<Reply> {
  const type = response.headers.get('content-type') ?? undefined;
  const headers = [...response.headers].filter(([name]) => name !== 'content-type' && name !== 'content-length');
  const reply = { status: response.status, type, headers };
  if (!response.body) return reply;
  if (mayStream && !isHtml(type)) return { ...reply, body: Readable.fromWeb(response.body) };
  return { ...reply, body: Buffer.from(await response.arrayBuffer()) };
}

/** The reply for what a handler returned. */
export function replyFor(value: unknown, status: number, mayStream: boolean): Reply | Promise<Reply> {
  if (value instanceof Html) return { status, type: HTML_TYPE, body: value.markup };
  return value instanceof Response ? rawReply(value, mayStream) : jsonReply(value, status);
}

export const storeReply = ({ body, ...rest }: Reply): string =>
  JSON.stringify(Buffer.isBuffer(body) ? { ...rest, base64: body.toString('base64') } : { ...rest, body });

export function reviveReply(stored: string): Reply {
  const { base64, ...reply } = JSON.parse(stored) as Reply & { base64?: string };
  return base64 === undefined ? reply : { ...reply, body: Buffer.from(base64, 'base64') };
}
