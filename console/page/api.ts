import type { automationRoutes } from '../../api/automations/routes.ts';
import type { DEFAULT_ENV } from '../../api/env-document.ts';
import type { ENV_ROUTES } from '../../api/env-routes.ts';
import type { ResponseOf, Route } from '../../api/route.ts';
import { session, signOut } from './session.ts';
import { withdraw } from './ui/notices.tsx';

type Routes = typeof ENV_ROUTES & typeof automationRoutes;
export type ResultOf<Name extends keyof Routes> = ResponseOf<Routes[Name]>;

export type Query = Record<string, string | number | undefined>;

/** The config file's env. It is not imported, since its module would bring every schema into the page. */
export const CONFIG_ENV: typeof DEFAULT_ENV = 'default';

/** A cursor past the end of any log, for when only the rest of an answer is wanted. */
export const PAST_THE_END = 1e15;

/** A page that waited without end for a paused gateway would go on looking live. */
const READ_TIMEOUT_MS = 20_000;

/** In the past tense, since a form keeps showing it after Stagecue is back. */
const UNANSWERED = 'Stagecue did not answer, so this may not have been done.';

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

/** A template tag that keeps each value within its path segment. */
export const path = (parts: TemplateStringsArray, ...values: string[]): string =>
  String.raw(parts, ...values.map(encodeURIComponent));

async function respond(method: Route['method'], target: string, body?: object): Promise<Response> {
  const response = await fetch(`.${target}`, {
    method,
    headers: { authorization: `Bearer ${session.get().token}`, ...(body && { 'content-type': 'application/json' }) },
    body: body && JSON.stringify(body),
    signal: method === 'GET' ? AbortSignal.timeout(READ_TIMEOUT_MS) : undefined,
  }).catch(() => {
    throw new ApiError(method === 'GET' ? 'Stagecue is not answering. Is it still running?' : UNANSWERED);
  });
  withdraw(UNANSWERED);
  if (response.ok) return response;
  if (response.status === 401) signOut('The saved token is no longer accepted.');
  const { message, error } = await response.json().catch(() => ({}));
  throw new ApiError(message ?? error ?? `Stagecue answered HTTP ${response.status}.`, response.status);
}

export async function send<T>(method: Route['method'], target: string, body?: object): Promise<T> {
  const response = await respond(method, target, body);
  return response.status === 204 ? (undefined as T) : response.json();
}

/** The start of an answer in JSON Lines, which may be larger than a page can hold. */
export async function getLines<T>(target: string, maxCharacters: number): Promise<{ lines: T[]; isWhole: boolean }> {
  const reader = (await respond('GET', target)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  for (let read = await reader?.read(); read?.value !== undefined; read = await reader?.read()) {
    text += read.value;
    if (text.length > maxCharacters) await reader?.cancel();
  }
  return {
    lines: text
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
    isWhole: text.length <= maxCharacters,
  };
}

export function get<T>(target: string, query: Query = {}): Promise<T> {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return send('GET', given.length > 0 ? `${target}?${new URLSearchParams(given)}` : target);
}
