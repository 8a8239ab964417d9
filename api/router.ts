// Serves a table of routes. It needs Koa, so the client and the console's page import route.ts and never this.
import Router, { type RouterContext } from '@koa/router';
import type { Context } from 'koa';
import { koaBody } from 'koa-body';
import { parseOrRefuse, Refusal } from '../lib/issues.ts';
import { ApiError, tooLarge } from './errors.ts';
import type { BodyOf, QueryOf, ResponseOf, Route } from './route.ts';

/** One whose route has no `response` writes its own answer. */
export type Handler<R, Input> = (
  input: Input & { ctx: RouterContext; body: BodyOf<R>; query: QueryOf<R> },
) => R extends { response: unknown } ? ResponseOf<R> | Promise<ResponseOf<R>> : void | Promise<void>;

/** Calls the route's handler with this input, and answers with what it gives. */
export type Handle = (input: object) => Promise<void>;

/** Checks the caller and gathers the handler's input. It runs once a route has matched, so no spelling of a path avoids it. */
export type Serve = (ctx: RouterContext, route: Route, handle: Handle) => Promise<void>;

/** If no route matches it rejects with a 404 or 405, unless `checkUnrouted` throws first. */
export function createRouter<Name extends string>(
  table: Record<Name, Route>,
  handlers: Record<NoInfer<Name>, (input: never) => unknown>,
  serve: Serve,
  checkUnrouted?: (ctx: Context) => void,
): (ctx: Context) => Promise<void> {
  const router = new Router({ sensitive: true });
  for (const [name, route] of Object.entries<Route>(table)) {
    router.register(route.perEnv ? `{/envs/:envId}${route.path}` : route.path, [route.method], (ctx) =>
      serve(ctx, route, async (input) => {
        if (route.status) ctx.status = route.status;
        const answer = await handlers[name as Name]({ ctx, ...input } as never);
        if (route.response && answer !== undefined) ctx.body = answer;
      }),
    );
  }
  const dispatch = router.routes();
  return async (ctx) =>
    dispatch(ctx as RouterContext, async () => {
      checkUnrouted?.(ctx);
      const allowed = router.match(ctx.path, ctx.method).path.flatMap(({ methods }) => methods);
      if (allowed.length === 0) throw new ApiError('not-found', 'no such route');
      ctx.set('Allow', allowed.join(', '));
      throw new ApiError('method-not-allowed', `this route takes ${allowed.join(', ')}`);
    });
}

export const readQuery = (ctx: Context, { query }: Route): unknown => query && parseOrRefuse(query, { ...ctx.query });

/** Reads JSON of any content type. `notJson` begins the message for a body that cannot be parsed. */
export function jsonReader(limit: number, notJson: string): (ctx: Context) => Promise<unknown> {
  const parse = koaBody({
    jsonLimit: limit,
    jsonTypes: ['*/*'],
    urlencoded: false,
    text: false,
    onError(error) {
      throw (error as { status?: number }).status === 413
        ? tooLarge(limit)
        : new Refusal(`${notJson}: ${error.message}`);
    },
  });
  return (ctx) => parse(ctx, async () => {}).then(() => ctx.request.body);
}
