import { STATUS_CODES } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { IDEMPOTENCY_KEY_HEADER, urlAt } from '../api/automations/addresses.ts';
import { CODED_PATHS } from '../api/evaluations.ts';
import type { Route } from '../api/route.ts';
import { causeOf } from '../lib/cause.ts';
import { exchange, type HttpResponse } from '../lib/http.ts';
import { isObject } from '../lib/issues.ts';
import { jsonOrText } from '../triggers/paths.ts';
import { StagecueError } from './errors.ts';
import { type Answer, type Body, type Params, type Query, ROUTES, type RouteName } from './routes.ts';

export interface ClientOptions {
  /** The gateway's address. */
  url: string;
  /** The control token, or for automations alone an account's. */
  token?: string;
  /** How long a call may go unanswered, on top of the time that it asks the gateway to wait. */
  timeoutSeconds?: number;
}

export interface CallOptions {
  signal?: AbortSignal;
  headers?: Record<string, string>;
}

export interface KeyedOptions extends CallOptions {
  /** The same key again gives the same rollout or run. */
  idempotencyKey?: string;
}

export type Input<Name extends RouteName> = KeyedOptions & { query?: Query<Name>; body?: Body<Name> };

export type Call<Name extends RouteName> = Input<Name> & Params<Name>;

/** Longer than a reset may take. */
const DEFAULT_TIMEOUT_SECONDS = 180;

function segment(name: string, value: unknown): string {
  // No escape keeps these from leading to another route.
  if (typeof value !== 'string' || /^\.{0,2}$/.test(value))
    throw new StagecueError(`${JSON.stringify(value)} is not a valid ${name}`, { status: 400 });
  return encodeURIComponent(value);
}

function refusal({ path }: Route, status: number, text: string): StagecueError {
  const body = jsonOrText(text);
  if (!isObject(body) || typeof body.error !== 'string')
    return new StagecueError(`HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim(), { status, cause: body ?? text });
  const code = CODED_PATHS.test(path) ? body.error : undefined;
  return new StagecueError(String(body.message ?? body.error), { status, code, cause: body });
}

/** Calls routes by name. */
export class Transport {
  readonly url: string;
  // Really private, so that logging a client does not print it.
  readonly #token?: string;
  private readonly timeoutSeconds: number;

  constructor({ url, token, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS }: ClientOptions) {
    if (!/^https?:\/\/[^?#@]+$/i.test(url) || !URL.canParse(url))
      throw new TypeError("The gateway's URL must look like http://127.0.0.1:7400, with no query or password");
    this.url = urlAt(url, '');
    this.#token = token?.trim();
    if (/[^\x20-\x7e]/.test(this.#token ?? '')) throw new TypeError('The token must be printable ASCII');
    this.timeoutSeconds = timeoutSeconds;
  }

  async call<Name extends RouteName>(name: Name, call: Call<Name>): Promise<Answer<Name>> {
    const route: Route = ROUTES[name];
    const { status, body: text } = await this.send(name, call);
    if (!route.response) return text as Answer<Name>;
    const answer = jsonOrText(text);
    if (!isObject(answer))
      throw new StagecueError(`${this.url} did not answer with JSON; is it the gateway?`, { status, cause: text });
    return answer as Answer<Name>;
  }

  /** A success, unparsed. A `payload` goes as it is, in place of a JSON body. */
  async send<Name extends RouteName>(
    name: Name,
    call: Call<Name>,
    payload?: string | Uint8Array,
  ): Promise<HttpResponse<string>> {
    const route: Route = ROUTES[name];
    const { body, signal, idempotencyKey } = call;
    // An empty one, as from an unset variable, would count as none, and a retry would then do the work twice.
    if (idempotencyKey !== undefined && !/^ *[\x21-\x7e][\x20-\x7e]*$/.test(idempotencyKey))
      throw new StagecueError('an idempotency key must be printable ASCII, and not empty', { status: 400 });
    const url = this.address(route, call);
    const json = route.body && JSON.stringify(body ?? {});
    const asked = isObject(body) && Number(body.timeout_seconds);
    const seconds = this.timeoutSeconds + Math.max(0, asked || (route.waitSeconds ?? 0));
    const request = {
      body: payload ?? json,
      method: route.method,
      signal,
      timeout: Math.min(seconds * 1000, 2 ** 31 - 1),
      headers: {
        ...(this.#token && route.access !== 'open' && { authorization: `Bearer ${this.#token}` }),
        ...(json && { 'content-type': 'application/json' }),
        ...(idempotencyKey && { [IDEMPOTENCY_KEY_HEADER]: idempotencyKey }),
        ...call.headers,
      },
    };
    const answer = await exchange(url, request, readText).catch((cause) => {
      signal?.throwIfAborted();
      throw new StagecueError(`no answer from ${this.url}: ${causeOf(cause)}`, { code: cause.code, cause });
    });
    if (answer.status >= 300) throw refusal(route, answer.status, answer.body);
    return answer;
  }

  private address({ path, perEnv }: Route, { query = {}, ...params }: { query?: object }): URL {
    const filled = `${perEnv ? '/envs/:env' : ''}${path}`.replace(/:(\w+)/g, (_, name) =>
      segment(name, Reflect.get(params, name)),
    );
    const url = new URL(this.url + filled);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    return url;
  }
}
