import { unescape as percentDecode } from 'node:querystring';
import { abilitiesOf, type Card, extensionParams, WEBSITE_EXTENSION } from '../api/card.ts';

const CONVERTERS: Record<string, string> = {
  int: '\\d+',
  float: '\\d+(?:\\.\\d+)?',
  uuid: '[0-9a-fA-F]{8}-?(?:[0-9a-fA-F]{4}-?){3}[0-9a-fA-F]{12}',
  path: '.*',
};

interface Route {
  method: string;
  name: string;
  pattern: RegExp;
}

const routesByCard = new WeakMap<Card, Route[]>();

const patternOf = (path: string): RegExp =>
  new RegExp(
    `^${path.replace(/\{\w+(?::(\w+))?\}|[$()*+.?[\\\]^{|}]/g, (text, converter) => (text.length === 1 ? `\\${text}` : (CONVERTERS[converter] ?? '[^/]+')))}$`,
    's',
  );

/** The name of the first route on the site's card that serves a request. HEAD counts as GET. */
export function operationOf(card: Card | null | undefined, method: string, encoded: string): string | undefined {
  if (!card) return undefined;
  // An SDK site keeps an encoded slash inside its segment. Others decode the path before they route it.
  const kept = abilitiesOf(card) ? encoded.replace(/%(2f|25)/gi, '%25$1') : encoded;
  const path = encoded.includes('%') ? percentDecode(kept) : encoded;
  let routes = routesByCard.get(card);
  if (!routes) {
    const declared = extensionParams(card, WEBSITE_EXTENSION)?.routes ?? [];
    routes = declared.map((route) => ({ ...route, pattern: patternOf(route.path) }));
    routesByCard.set(card, routes);
  }
  const verb = method === 'HEAD' ? 'GET' : method;
  return routes.find((route) => route.method === verb && route.pattern.test(path))?.name;
}
