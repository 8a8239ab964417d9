// What a browser adds to a request. It is tied to one origin, so nothing that it holds can go to another.
import type { IncomingHttpHeaders } from 'node:http';
import { unescape as decoded } from 'node:querystring';
import type { CookieJar } from 'tough-cookie';
import { causeOf } from '../lib/cause.ts';
import { deliveryOfStatus } from '../lib/delivery.ts';
import { MAX_PAGE_LENGTH } from '../lib/html.ts';
import type { HttpResponse } from '../lib/http.ts';
import { CannotSend, NotReady } from './caller.ts';

export interface PageRequest {
  method: string;
  /** From the origin's root, with the query. */
  path: string;
  /** In lower case. */
  headers?: Record<string, string>;
  body?: string;
  /** The page that it is sent from. */
  referer?: URL;
}

export interface Page {
  url: URL;
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
  /** Where it redirects to. */
  leadsTo?: URL;
}

/** Reaches one site, with the headers that every request of one caller has. */
export interface Connection {
  origin: string;
  /** The site's own path at that origin, without a trailing slash. */
  basePath: string;
  send(request: PageRequest): Promise<HttpResponse>;
}

/** Cookies that a site's own scripts repeat in a header: Django's, and the one that Laravel, Spring and axios use. */
const CSRF_HEADERS = new Map([
  ['csrftoken', 'x-csrftoken'],
  ['XSRF-TOKEN', 'x-xsrf-token'],
]);
const MAX_REDIRECTS = 10;

export const isRead = (method: string): boolean => method === 'GET' || method === 'HEAD';
export const pathOf = ({ pathname, search }: URL): string => pathname + search;
export const deliveryOfPage = ({ status, headers }: Page) => deliveryOfStatus(status, 'retry-after' in headers);
export const isReadableHtml = ({ headers, text }: Page): boolean =>
  /html/i.test(headers['content-type'] ?? 'html') && text.length <= MAX_PAGE_LENGTH;

export const newJar = async (): Promise<CookieJar> => new (await import('tough-cookie')).CookieJar();

/** A site behind a proxy sets cookies for its public name and for HTTPS. A jar serves one site, so only paths count. */
const inJar = ({ pathname }: URL): string => `https://localhost${pathname}`;
const withoutDomain = (cookie: string): string => cookie.replace(/;\s*domain\s*=[^;]*/gi, '');

function textOf({ headers, body }: HttpResponse): string {
  const charset = /charset="?([\w-]+)/i.exec(headers['content-type'] ?? '')?.[1];
  try {
    return new TextDecoder(charset, { ignoreBOM: true }).decode(body);
  } catch {
    return body.toString();
  }
}

export class Browser {
  readonly site: Connection;
  private readonly jar: CookieJar | undefined;

  constructor(site: Connection, jar?: CookieJar) {
    this.site = site;
    this.jar = jar;
  }

  urlOf(path: string): URL {
    return new URL(this.site.origin + path);
  }

  async cookieValues(): Promise<string[]> {
    return (await this.jar?.store.getAllCookies())?.map(({ value }) => value) ?? [];
  }

  async send(request: PageRequest): Promise<Page> {
    const url = this.urlOf(request.path);
    const answer = await this.site.send({ ...request, headers: await this.headersFor(request, url) });
    const { status, headers } = answer;
    for (const cookie of headers['set-cookie'] ?? [])
      await this.jar?.setCookie(withoutDomain(cookie), inJar(url), { ignoreError: true });
    const location = status >= 300 && status < 400 && headers.location;
    return {
      url,
      status,
      headers,
      text: textOf(answer),
      leadsTo: (location && URL.parse(location, url.href)) || undefined,
    };
  }

  /** For a request that comes before the call itself. However it fails, the call has not been sent. */
  async prepare(what: string, request: PageRequest): Promise<Page> {
    const headers = { accept: 'text/html,*/*;q=0.8', ...request.headers };
    const page = await this.send({ ...request, headers }).catch((error) => {
      throw new NotReady(`${what} got no answer: ${causeOf(error)}`);
    });
    if (page.status >= 500 || deliveryOfPage(page) === 'not-sent')
      throw new NotReady(`${what} was answered with HTTP ${page.status}`);
    return page;
  }

  /** Stops at a redirect to another origin. */
  async follow(what: string, first: Page): Promise<Page> {
    let page = first;
    for (let hops = 0; page.leadsTo?.origin === this.site.origin; hops++) {
      if (hops === MAX_REDIRECTS) throw new CannotSend(`${what} was redirected more than ${MAX_REDIRECTS} times`);
      page = await this.prepare(what, { method: 'GET', path: pathOf(page.leadsTo) });
    }
    return page;
  }

  private async headersFor({ method, headers = {}, referer }: PageRequest, url: URL): Promise<Record<string, string>> {
    const cookies = (await this.jar?.getCookies(inJar(url))) ?? [];
    const added: Record<string, string> = {};
    if (referer) added.referer = referer.href;
    if (referer && !isRead(method)) added.origin = this.site.origin;
    for (const { key, value } of isRead(method) ? [] : cookies) {
      const name = CSRF_HEADERS.get(key);
      if (name) added[name] = decoded(value);
    }
    const cookie = [...cookies.map((each) => each.cookieString()), headers.cookie].filter(Boolean).join('; ');
    return { ...added, ...headers, ...(cookie && { cookie }) };
  }
}
