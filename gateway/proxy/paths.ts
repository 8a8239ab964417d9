import { posix } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { CARD_PATH, type Card, extensionParams, STATE_PATH, WEBSITE_EXTENSION } from '../../api/card.ts';

export interface SitePath {
  /** For the site: dot segments resolved, and still percent-encoded. */
  encoded: string;
  /** For triggers. */
  decoded: string;
  /** With its `?`, or empty. */
  query: string;
}

const DOT_SEGMENT = /\/(\.|%2e){1,2}(\/|$)/i;
const RPC_PATH = '/agentenv';
const MAX_DECODINGS = 3;

function resolveDots(path: string): string {
  const kept: string[] = [];
  const segments = path.slice(1).split('/');
  for (const [index, segment] of segments.entries()) {
    const dots = /^(\.|%2e){1,2}$/i.test(segment) ? percentDecode(segment) : undefined;
    if (dots === '..') kept.pop();
    if (!dots) kept.push(segment);
    else if (index === segments.length - 1) kept.push('');
  }
  return `/${kept.join('/')}`;
}

export function sitePathOf(rest: string): SitePath {
  // No client sends a fragment, and a site would cut the path short at one.
  const target = rest.includes('#') ? rest.replaceAll('#', '%23') : rest;
  const queryAt = target.indexOf('?');
  const raw = (queryAt < 0 ? target : target.slice(0, queryAt)) || '/';
  const encoded = DOT_SEGMENT.test(raw) ? resolveDots(raw) : raw;
  return {
    encoded,
    decoded: encoded.includes('%') ? percentDecode(encoded) : encoded,
    query: queryAt < 0 ? '' : target.slice(queryAt),
  };
}

/** The ways in which servers may read a path: decoded again, with backslashes, matrix parameters, or as `//host/path`. */
function readings(decoded: string): string[] {
  const lower = decoded.toLowerCase();
  if (!/[^\w/.~-]|\/[./]|\.(\/|$)/.test(lower)) return [lower];
  const all = [lower];
  for (let round = 0; round < MAX_DECODINGS; round++) all.push(percentDecode(all[round] as string).toLowerCase());
  return all
    .flatMap((path) => [path, path.replaceAll('\\', '/')])
    .flatMap((path) => [path, path.replace(/^\/\/+[^/]*/, '') || '/'])
    .flatMap((path) => [path, path.replace(/;[^/]*|[?#\0].*|[\s\p{Cc}]/gsu, '')])
    .flatMap((path) => [path.replace(/\/+/g, '/'), posix.normalize(path)]);
}

interface Reserved {
  exact: string[];
  withSubpaths: string[];
}

const NO_CARD: Reserved = { exact: [CARD_PATH], withSubpaths: [RPC_PATH] };
const reservedByCard = new WeakMap<Card, Reserved>();

function reservedBy(card: Card): Reserved {
  const endpoints = (card.capabilities?.extensions ?? []).flatMap(({ params }) => [
    params?.endpoint,
    ...Object.values(params?.methods ?? {}).map(({ endpoint }) => endpoint),
  ]);
  const paths = (urls: (string | undefined)[]): string[] =>
    urls.flatMap(
      (url) =>
        (url &&
          percentDecode(URL.parse(url, 'http://site')?.pathname ?? '')
            .toLowerCase()
            .replace(/\/$/, '')) ||
        [],
    );
  const ownsStatePath = extensionParams(card, WEBSITE_EXTENSION)?.routes?.some(({ path }) => path === STATE_PATH);
  return {
    exact: paths([
      CARD_PATH,
      ownsStatePath ? undefined : STATE_PATH,
      extensionParams(card, WEBSITE_EXTENSION)?.state?.path,
    ]),
    withSubpaths: paths([RPC_PATH, card.url, ...(card.additionalInterfaces ?? []).map(({ url }) => url), ...endpoints]),
  };
}

/**
 * Whether any spelling of the path leads to the site's card, data plane, extensions or state. On a site with no card
 * /go may be an ordinary page, so `hidesState` says whether it is the operator's.
 */
export function isControlPath(decoded: string, card: Card | undefined, hidesState: boolean): boolean {
  if (card && !reservedByCard.has(card)) reservedByCard.set(card, reservedBy(card));
  const { exact, withSubpaths } = (card && reservedByCard.get(card)) ?? NO_CARD;
  return readings(decoded).some((reading) => {
    const path = reading.endsWith('/') ? reading.slice(0, -1) : reading;
    if (exact.includes(path) || (hidesState && path === STATE_PATH)) return true;
    return withSubpaths.some(
      (root) => path.startsWith(root) && (path.length === root.length || path[root.length] === '/'),
    );
  });
}
