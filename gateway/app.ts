import type { RequestListener } from 'node:http';
import Koa, { type Middleware } from 'koa';
import { ENV_ROUTES } from '../api/env-routes.ts';
import { asRefusal } from '../api/errors.ts';
import { createRouter } from '../api/router.ts';
import { Denied } from '../envs/access.ts';
import type { SiteProxy } from '../lib/proxy.ts';
import type { GatewayContext } from './context.ts';
import { isProxied, proxiedAddress } from './hosts/proxy.ts';
import { prefixOfReferer } from './proxy/browsers.ts';
import { siteStages } from './proxy/index.ts';
import { sendRefusal } from './refusals.ts';
import { cardHandlers } from './routes/card.ts';
import { clockHandlers } from './routes/clock.ts';
import { episodeHandlers } from './routes/episodes.ts';
import { lifecycleHandlers } from './routes/lifecycle.ts';
import { logHandlers } from './routes/logs.ts';
import { operationHandlers } from './routes/operations.ts';
import { serveEnvRoutes } from './routes/router.ts';
import { toolHandlers } from './routes/tools.ts';
import { triggerHandlers } from './routes/triggers.ts';

const HANDLERS = {
  ...triggerHandlers,
  ...logHandlers,
  ...clockHandlers,
  ...toolHandlers,
  ...cardHandlers,
  ...lifecycleHandlers,
  ...episodeHandlers,
  ...operationHandlers,
};

/** Their errors have no `ok`. */
const PLAIN_ERRORS = /^(\/envs\/[^/]*)?\/(step$|tools\/)/;

/** The routes that are not sites. The console serves these on its own port. */
export function controlRoutes(gateway: GatewayContext, mounted: Middleware): Middleware {
  const { access, addresses, log } = gateway;
  const notOurs = `this route takes the env's control token, if it is the gateway's. A site whose pages ask for paths from the root has a host name of its own: <app>--<env>${addresses.hostSuffix}`;
  const routes = createRouter(ENV_ROUTES, HANDLERS, serveEnvRoutes(gateway), (ctx) => {
    if (!access.hasToken(ctx.req)) throw new Denied(notOurs, { status: 401 });
  });
  return async (ctx) => {
    try {
      await mounted(ctx, () => routes(ctx));
    } catch (error) {
      ctx.respond = false;
      ctx.remove('content-length');
      const refusal = asRefusal(error, log);
      const prefix = refusal.status === 401 && prefixOfReferer(addresses, ctx.req);
      if (prefix)
        ctx.res.writeHead(307, 'Temporary Redirect', { location: prefix + ctx.url, 'cache-control': 'no-store' }).end();
      else sendRefusal(ctx.res, refusal, PLAIN_ERRORS.test(ctx.path));
    }
  };
}

export function createListener(
  gateway: GatewayContext,
  proxy: SiteProxy,
  control: Middleware,
  openEnv: Middleware,
): RequestListener {
  const { addresses, log } = gateway;
  const app = new Koa();
  // Koa reports clients that left here; our own failures never reach it.
  app.on('error', (error) => log.debug(`A connection failed: ${error.code ?? error.name}`));
  app.use(async (ctx, next) => {
    try {
      const { envId, site } = isProxied(ctx.req)
        ? await proxiedAddress(gateway, ctx.req)
        : addresses.parse(ctx.url, ctx.req.headers.host);
      if (!site) return await (ctx.url.startsWith('/openenv/') ? openEnv : control)(ctx, next);
      // The stages relay a site's answer as a raw stream.
      ctx.respond = false;
      ctx.state = { envId, address: site };
      await next();
    } catch (error) {
      ctx.respond = false;
      sendRefusal(ctx.res, asRefusal(error, log), true);
    }
  });
  for (const stage of siteStages(gateway, proxy)) app.use(stage);
  return app.callback();
}
