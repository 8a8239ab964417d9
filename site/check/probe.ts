import { randomBytes } from 'node:crypto';
import type { ZodType } from 'zod';
import { describeIssues, messageOf } from '../errors.ts';
import { type Answer, exchange } from '../http-client.ts';
import { type JsonObject, parseJson } from '../json.ts';

export interface Endpoint {
  method: string;
  path: string;
}

export interface Seen extends Answer {
  /** The verb and path, to name it in a report. */
  request: string;
}

type HeaderValues = Record<string, string>;

const MAX_ANSWER_BYTES = 256 * 1024 * 1024;
const EXCERPT_LENGTH = 200;

export const nonce = (): string => randomBytes(4).toString('hex');
export const isSuccess = ({ status }: Answer): boolean => status >= 200 && status < 300;

export function outcomeOf({ request, status, text }: Seen): string {
  return `${request} answered ${status}${status >= 400 && text ? `: ${text.slice(0, EXCERPT_LENGTH)}` : ''}`;
}

export function parsed<T>(value: unknown, schema: ZodType<T>, what: string): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new Error(`${what}: ${describeIssues(result.error)}`);
  return result.data;
}

export function readJson<T>(answer: Seen, schema: ZodType<T>): T {
  if (!isSuccess(answer)) throw new Error(outcomeOf(answer));
  const what = `the answer to ${answer.request}`;
  return parsed(parseJson(answer.text, what), schema, what);
}

/** The checker's client. It keeps cookies, follows no redirect, and talks to one origin only. */
export class Probe {
  /** Every answer so far, without its body. */
  readonly seen: Seen[] = [];
  /** While set, every request carries these headers, which select a rollout. */
  rollout?: HeaderValues;
  private readonly cookies = new Map<string, string>();

  constructor(
    private readonly base: URL,
    readonly timeoutMs: number,
    private readonly token?: string,
  ) {}

  get authorization(): HeaderValues {
    return this.token ? { authorization: `Bearer ${this.token}` } : {};
  }

  resolve(path: string): URL {
    const { origin, pathname } = this.base;
    const url = new URL(/^\/(?!\/)/.test(path) ? origin + pathname.replace(/\/$/, '') + path : path, this.base);
    if (url.origin !== origin) throw new Error(`${path} is on another origin, so it was not contacted`);
    return url;
  }

  get(path: string, headers?: HeaderValues): Promise<Seen> {
    return this.send({ method: 'GET', path }, headers);
  }

  /** Calls the data plane or an extension, with the control token. */
  control({ method, path }: Endpoint, args: JsonObject = {}): Promise<Seen> {
    if (method !== 'GET') return this.send({ method, path }, this.authorization, args);
    const query = String(new URLSearchParams(args as Record<string, string>));
    return this.get(query ? `${path}?${query}` : path, this.authorization);
  }

  async send({ method, path }: Endpoint, given: HeaderValues = {}, json?: JsonObject): Promise<Seen> {
    const headers = { ...this.rollout, ...given };
    if (json) headers['content-type'] = 'application/json';
    if (this.cookies.size > 0) headers.cookie = [...this.cookies.values()].join('; ');
    const request = `${method} ${path}`;
    const outgoing = { method, headers, body: JSON.stringify(json), timeoutMs: this.timeoutMs };
    const answer = await exchange(this.resolve(path), { ...outgoing, maxBytes: MAX_ANSWER_BYTES }).catch((error) => {
      throw new Error(`${request}: ${messageOf(error) || error.code}`);
    });
    for (const cookie of answer.headers['set-cookie'] ?? []) {
      // Kept, the sid cookie would send every later check to that copy.
      if (!isSidCookie(cookie)) this.cookies.set(cookieName(cookie), cookie.replace(/;.*/, ''));
    }
    this.seen.push({ ...answer, request, text: '' });
    return { ...answer, request };
  }
}

export const cookieName = (setCookie: string): string => setCookie.replace(/=.*/, '').trim();
export const isSidCookie = (cookie: string): boolean => cookie.startsWith('agentenv_sid');

export function expect(met: unknown, otherwise: string): asserts met {
  if (!met) throw new Error(otherwise);
}
