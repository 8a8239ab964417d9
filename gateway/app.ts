import type { RequestListener, ServerResponse } from 'node:http';
import Koa, { type Middleware } from 'koa';
import type { Logger } from 'pino';
import { isDatabaseDown } from '../store/database.ts';
import { ENV_ROUTES } from '../triggers/api/env-routes.ts';
import { Refusal } from '../triggers/issues.ts';
import { Denied } from './access.ts';
import type { GatewayContext } from './context.ts';
import { cardHandlers } from './routes/card.ts';
import { clockHandlers } from './routes/clock.ts';
import { lifecycleHandlers } from './routes/lifecycle.ts';
import { logHandlers } from './routes/logs.ts';
import { operationHandlers } from './routes/operations.ts';
import { routeTable } from './routes/router.ts';
import { toolHandlers } from './routes/tools.ts';
import { triggerHandlers } from './routes/triggers.ts';
import type { Sites } from './sites/index.ts';

const HANDLERS = {
  ...triggerHandlers,
  ...logHandlers,
  ...clockHandlers,
  ...toolHandlers,
  ...cardHandlers,
  ...lifecycleHandlers,
  ...operationHandlers,
};

/** Their errors have no `ok`. */
const PLAIN_ERRORS = /^(\/envs\/[^/]*)?\/(step$|tools\/)/;

export function asRefusal(error: unknown, log: Logger): Refusal {
  if (error instanceof Refusal) return error;
  if (isDatabaseDown(error)) return new Refusal('Postgres is unreachable; try again', { status: 503 });
  // Not the message, which might quote a request.
  const { name, stack = '', code } = error as NodeJS.ErrnoException;
  log.error({ name, code, frames: stack.split('\n').filter((line) => /^\s+at /.test(line)) }, 'A request failed');
  return new Refusal('the gateway failed; its log has the cause', { status: 500 });
}

function answerError(response: ServerResponse, refusal: Refusal, isPlain: boolean): void {
  if (response.headersSent) {
    response.destroy();
    return;
  }
  const error = refusal.message;
  response.statusCode = refusal.status;
  response.setHeader('content-type', 'application/json; charset=utf-8');
  if (refusal.status === 503) response.setHeader('retry-after', '1');
  // The rest of a body that is too large is not worth reading.
  if (refusal.status === 413) response.setHeader('connection', 'close');
  response.end(JSON.stringify(isPlain && !(refusal instanceof Denied) ? { error } : { ok: false, error }));
}

/** The routes that are not sites. The console serves these on its own port. */
export function controlRoutes(gateway: GatewayContext, mounted: Middleware): Middleware {
  const routes = routeTable(gateway, ENV_ROUTES, HANDLERS);
  return async (ctx) => {
    try {
      await mounted(ctx, async () => {
        await routes(ctx, async () => gateway.access.requireToken(ctx.req));
        if (ctx.body !== undefined || ctx.respond === false || ctx.status < 400) return;
        const why = ctx.status === 404 ? 'no such route' : `this route takes ${ctx.response.get('allow')}`;
        throw new Refusal(why, { status: ctx.status === 404 ? 404 : 405 });
      });
    } catch (error) {
      ctx.respond = false;
      ctx.remove('content-length');
      answerError(ctx.res, asRefusal(error, gateway.log), PLAIN_ERRORS.test(ctx.path));
    }
  };
}

/** Site traffic is relayed as raw streams, so it is spared the cost of a Koa context. */
export function createListener(gateway: GatewayContext, sites: Sites, control: Middleware): RequestListener {
  const { addresses, envs, log } = gateway;
  const app = new Koa().use(control);
  // Koa reports clients that left here; our own failures never reach it.
  app.on('error', (error) => log.debug(`A connection failed: ${error.code ?? error.name}`));
  const serveControl = app.callback();
  return async (request, response) => {
    try {
      const { envId, site } = addresses.parse(request.url as string, request.headers.host);
      if (site) await sites.serve(envs.ready(envId) ?? (await envs.use(envId)), site, request, response);
      else void serveControl(request, response);
    } catch (error) {
      answerError(response, asRefusal(error, log), true);
    }
  };
}
