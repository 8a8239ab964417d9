import type { Context } from 'koa';
import { bind } from '../api/binding.ts';
import { checkRole } from '../api/call.ts';
import { bindPathParams } from '../api/path-params.ts';
import { errorReply, isHtml, type Reply, wrongMethod } from '../api/reply.ts';
import type { Route } from '../api/route.ts';
import { filePath } from '../config.ts';
import { InvalidPath, NotFound } from '../errors.ts';
import { isReserved, toggleSlash } from '../paths.ts';
import type { Runtime } from '../runtime.ts';
import { readBody } from './body.ts';
import { decoderFor, parseForm } from './charset.ts';
import { createPages, redirectTo, SENT } from './pages.ts';
import type { Visit } from './visit.ts';

export type Endpoint = (ctx: Context, visit: Visit) => Reply | Promise<Reply>;
/** Built-in endpoints by exact path, then by verb. */
export type Endpoints = Map<string, Record<string, Endpoint>>;

/** Finds who answers a request, in the contract's order of precedence. */
export function createDispatch(runtime: Runtime, builtIn: Endpoints): Endpoint {
  const { routes, options, callRoute } = runtime;
  const pages = options.static ? createPages(filePath(options.static)) : undefined;
  const methodsAt = (path: string): string[] => [
    ...Object.keys(builtIn.get(path) ?? {}),
    ...routes.filter((route) => route.path.match(path)).map(({ method }) => method),
  ];
  const notFound = (): Reply => errorReply(new NotFound());

  async function callDeclared(
    route: Route,
    sentParams: Record<string, string>,
    ctx: Context,
    visit: Visit,
  ): Promise<Reply> {
    checkRole(route, visit.role);
    const params = bindPathParams(route, sentParams);
    const sent = route.body && (await readBody(ctx));
    const args = {
      params,
      query: route.query && bind(route.query, declaredQuery(route.query.shape, ctx), 'text', 'query'),
      body: route.body && sent && bind(route.body, sent.value, sent.encoding, 'body'),
    };
    const reply = await callRoute(route, args, visit);
    if (reply.status !== 404 || route.method !== 'GET' || isHtml(reply.type)) return reply;
    return (ctx.get('accept').includes('text/html') && (await pages?.fallback(ctx, visit))) || reply;
  }

  async function callMounted(ctx: Context): Promise<Reply | undefined> {
    await options.mount?.(ctx, async () => {});
    if (ctx.respond === false) return SENT;
    if (ctx.status === 404) return undefined;
    const { body } = ctx;
    const isPage = isHtml(ctx.type) && (typeof body === 'string' || Buffer.isBuffer(body));
    return isPage ? { status: ctx.status, type: ctx.response.get('content-type'), body } : SENT;
  }

  async function callRest(method: string, ctx: Context, visit: Visit): Promise<Reply> {
    const allowed = methodsAt(visit.path);
    const readable = method === 'GET' ? pages : undefined;
    // A form may post to the path of its own page.
    const file = await readable?.file(ctx, visit);
    if (file) return file;
    if (allowed.length > 0) return wrongMethod(allowed);
    if (methodsAt(toggleSlash(visit.path)).length > 0) return redirectTo(toggleSlash(ctx.path), ctx, visit);
    return (await callMounted(ctx)) ?? (await readable?.fallback(ctx, visit)) ?? notFound();
  }

  return (ctx, visit) => {
    const { path } = ctx;
    const method = ctx.method === 'HEAD' ? 'GET' : ctx.method;
    const verbs = builtIn.get(path);
    const endpoint = verbs?.[method];
    if (endpoint) return endpoint(ctx, visit);
    if (isReserved(path)) return verbs ? wrongMethod(Object.keys(verbs)) : notFound();
    if (verbs && path !== runtime.healthPath) return wrongMethod(Object.keys(verbs));
    // A gateway closes these paths to agents, and another spelling must not get round that.
    if (!verbs && builtIn.has(visit.path)) throw new InvalidPath(`write this path as ${visit.path}`);
    for (const route of routes) {
      const params = route.method === method && route.path.match(visit.path);
      if (params) return callDeclared(route, params, ctx, visit);
    }
    return callRest(method, ctx, visit);
  };
}

function declaredQuery(shape: object, { query, querystring }: Context): object {
  const declared = Object.entries(query).filter(([name]) => Object.hasOwn(shape, name));
  // Koa turns bytes that are not UTF-8 into U+FFFD. A strict reading throws, unless the caller meant that character.
  if (declared.some(([, value]) => String(value).includes('\uFFFD')))
    parseForm(querystring, decoderFor('UTF-8', 'the query'));
  return Object.fromEntries(declared);
}
