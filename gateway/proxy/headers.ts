import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { SiteAddress } from '../../envs/addresses.ts';

/** How the client sees a site, and where the site really is. */
export interface Mount {
  upstream: URL;
  /** The upstream URL's own path, without a trailing slash. */
  basePath: string;
  proto: string;
  host: string;
  prefix: string;
  /** `host` is one of the site's real names. */
  isProxied?: boolean;
}

const HOP_BY_HOP = new Set([
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'upgrade',
]);
/** Without these the site could read part of a body as another request. */
const FRAMING = new Set(['content-length', 'transfer-encoding']);
const OURS_TO_WRITE = new Set(['transfer-encoding', 'date', 'server']);
const LOOPBACK = new Set(['localhost', '127.0.0.1', '[::1]', '0.0.0.0']);

const first = (value: string | string[] | undefined): string | undefined =>
  value && String(value).split(',')[0]?.trim();

function namedInConnection({ connection }: IncomingHttpHeaders): string[] {
  return !connection || connection === 'keep-alive'
    ? []
    : connection
        .toLowerCase()
        .split(/\s*,\s*/)
        .filter((name) => !FRAMING.has(name));
}

export function mountOf({ headers }: IncomingMessage, upstream: URL, { prefix, isProxied }: SiteAddress): Mount {
  // A client that serves the site at a root of its own says so, and may say which.
  const root = first(headers['agentenv-site-root']);
  const origin = root && /^https?:/.test(root) ? URL.parse(root) : null;
  return {
    upstream,
    basePath: upstream.pathname === '/' ? '' : upstream.pathname.replace(/\/$/, ''),
    proto: origin?.protocol.slice(0, -1) ?? (first(headers['x-forwarded-proto']) === 'https' ? 'https' : 'http'),
    host: origin?.host ?? (first(headers['x-forwarded-host']) || headers.host || upstream.host),
    prefix: root ? '' : prefix,
    isProxied,
  };
}

/** The client's headers, less those that are the connection's or only ours to send, plus `own`. */
export function requestHeaders(
  given: IncomingHttpHeaders,
  mount: Mount,
  own: Record<string, string>,
): IncomingHttpHeaders {
  const dropped = namedInConnection(given);
  for (const name in given) {
    const isOurs = name.startsWith('agentenv') && /^agentenv[-_]/.test(name);
    if (isOurs || HOP_BY_HOP.has(name) || dropped.includes(name) || name === 'expect' || name === 'x-forwarded-prefix')
      continue;
    own[name] ??= given[name] as string;
  }
  own.host = mount.upstream.host;
  own['x-forwarded-host'] = mount.host;
  own['x-forwarded-proto'] = mount.proto;
  if (mount.prefix) own['x-forwarded-prefix'] = mount.prefix;
  return own;
}

/**
 * Against forged posts, an app compares Origin or Referer with Host or with X-Forwarded-Host. So a request from one of
 * the site's own pages names the site's real address in all four. One from elsewhere keeps its origin, and is refused.
 */
export function presentAsLocal(headers: IncomingHttpHeaders, mount: Mount): void {
  if (headers.origin === undefined && headers.referer === undefined) return;
  const { upstream, basePath, prefix } = mount;
  const referer = URL.parse(headers.referer ?? '');
  const origin = headers.origin === undefined ? referer : URL.parse(headers.origin);
  if (origin?.host !== mount.host) return;
  if (headers.origin !== undefined) headers.origin = upstream.origin;
  if (referer?.host === mount.host) {
    const path = isUnder(referer.pathname, prefix) ? referer.pathname.slice(prefix.length) : referer.pathname;
    headers.referer = upstream.origin + basePath + path + referer.search;
  }
  headers['x-forwarded-host'] = upstream.host;
  headers['x-forwarded-proto'] = upstream.protocol.slice(0, -1);
}

const isUnder = (path: string, prefix: string): boolean =>
  path.startsWith(prefix) && /^([/?#]|$)/.test(path.slice(prefix.length));

/** A path of the site's, as the client must ask for it. A site that honours X-Forwarded-Prefix has done this itself. */
function publicPath(path: string, { prefix, basePath }: Mount): string {
  if (prefix && isUnder(path, prefix)) return path;
  const inSite = basePath && isUnder(path, basePath) ? path.slice(basePath.length) : path;
  return prefix + (inSite.startsWith('/') ? inSite : `/${inSite}`);
}

function isSitesOwn(url: URL, { upstream }: Mount): boolean {
  const isLoopbackAlias = url.port === upstream.port && LOOPBACK.has(url.hostname) && LOOPBACK.has(upstream.hostname);
  return url.host === upstream.host || isLoopbackAlias;
}

/** An address that leads somewhere, as the client must ask for it. */
function rewriteLocation(location: string, mount: Mount): string {
  if (/^\/(?!\/)/.test(location)) return publicPath(location, mount);
  const url = /^(https?:)?\/\//i.test(location) ? URL.parse(location, mount.upstream.href) : null;
  // The gateway's own host may be meant for another of its sites.
  const isPublicRoot = url?.host === mount.host && !/^\/(envs|website|svc)\//.test(url.pathname);
  if (!url || !(isSitesOwn(url, mount) || isPublicRoot)) return location;
  return `${mount.proto}://${mount.host}${publicPath(url.pathname + url.search + url.hash, mount)}`;
}

/** Every absolute address of the site's in a text. One that is only an origin stays an origin. */
const rewriteAddresses = (text: string, mount: Mount): string =>
  text.replace(/\b(http|ws)s?(:\/\/[\w.:[\]-]+)(\/[^\s"'<>,;]*)?/gi, (whole, scheme: string, host, path) => {
    const url = URL.parse(mount.upstream.protocol.slice(0, -1) + host);
    if (!url || !isSitesOwn(url, mount)) return whole;
    const origin = `${mount.proto.replace('http', scheme.toLowerCase())}://${mount.host}`;
    return path === undefined ? origin : origin + publicPath(path, mount);
  });

/** Scopes a cookie to its own site, so that sites and rollouts that share the gateway's origin keep theirs apart. */
export function rewriteCookie(cookie: string, mount: Mount): string {
  const hostOnly = cookie.replace(/;\s*domain\s*=\s*\.?([^;]*)/gi, (attribute, domain: string) =>
    mount.isProxied && `.${mount.host}`.endsWith(`.${domain.trim().toLowerCase()}`) ? attribute : '',
  );
  // Browsers take such a cookie only with Path=/.
  if (/^\s*__Host-/i.test(cookie)) return hostOnly;
  const scoped = (path: string): string => (path === '/' && mount.prefix) || publicPath(path, mount);
  return hostOnly.replace(/(;\s*path\s*=\s*)(\/[^;]*)/gi, (_, name, path) => name + scoped(path.trim()));
}

/** Policies that keep a page's path from its own origin, each with one that tells other origins no more. */
const NAMING_OWN_PAGES = new Map([
  ['no-referrer', 'same-origin'],
  ['origin', 'origin-when-cross-origin'],
  ['strict-origin', 'strict-origin-when-cross-origin'],
]);

/** Under a prefix, only its Referer says which site a path from the root is meant for. */
const rewriteReferrerPolicy = (policies: string, { prefix }: Mount): string =>
  prefix ? policies.replace(/[\w-]+/g, (policy) => NAMING_OWN_PAGES.get(policy.toLowerCase()) ?? policy) : policies;

/** Headers in which a path from the root, too, is the site's. In any other, only an absolute address is. */
const REWRITERS = new Map<string, (value: string, mount: Mount) => string>([
  ['location', rewriteLocation],
  ['content-location', rewriteLocation],
  ['hx-redirect', rewriteLocation],
  ['x-inertia-location', rewriteLocation],
  ['set-cookie', rewriteCookie],
  ['referrer-policy', rewriteReferrerPolicy],
  ['link', (links, mount) => links.replace(/(?<=<)[^>]*(?=>)/g, (target) => rewriteLocation(target, mount))],
  [
    'refresh',
    (refresh, mount) =>
      refresh.replace(
        /^([\d.\s]*[;,]\s*(?:url\s*=\s*)?["']?)([^"']+)/i,
        (_, start, to) => start + rewriteLocation(to, mount),
      ),
  ],
]);

/** In the site's own order and spelling, as a flat list of names and values. */
export function responseHeaders(
  { headers, rawHeaders }: IncomingMessage,
  mount: Mount,
  own?: Record<string, string | undefined>,
): string[] {
  const dropped = namedInConnection(headers);
  const kept: string[] = [];
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const [name, value] = [rawHeaders[at] as string, rawHeaders[at + 1] as string];
    const lower = name.toLowerCase();
    if (HOP_BY_HOP.has(lower) || OURS_TO_WRITE.has(lower) || dropped.includes(lower)) continue;
    if (own && Object.hasOwn(own, lower)) continue;
    const rewrite = REWRITERS.get(lower) ?? (value.includes('://') ? rewriteAddresses : undefined);
    kept.push(name, rewrite?.(value, mount) ?? value);
  }
  for (const name in own) if (own[name] !== undefined) kept.push(name, own[name]);
  return kept;
}
