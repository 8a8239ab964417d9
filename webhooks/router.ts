import Router, { type RouterContext } from '@koa/router';
import type { Context, Middleware } from 'koa';
import { koaBody } from 'koa-body';
import { Counter } from 'prom-client';
import { AUTOMATIONS_PATH } from '../api/automations/addresses.ts';
import { managementRoutes, webhookRoutes } from '../api/automations/routes.ts';
import type { Route } from '../api/route.ts';
import { parseOrRefuse } from '../lib/issues.ts';
import { bearerToken, matchesHash, sha256 } from '../lib/secrets.ts';
import { type Account, findAccount, readOperator } from '../store/automations/accounts.ts';
import type { Parts } from './context.ts';
import { ApiError, answerError } from './errors.ts';
import { createGithubReceiver } from './github.ts';
import { type Handlers, managementHandlers } from './manage.ts';
import { createReceiver } from './receive.ts';

type Endpoint = [Route, (ctx: RouterContext) => Promise<void>];

const OWN_PATH = new RegExp(`^${AUTOMATIONS_PATH}([/?]|$)`);
const MAX_DOCUMENT_BYTES = 1_048_576;
const parseJson = koaBody({ jsonLimit: MAX_DOCUMENT_BYTES, jsonTypes: ['*/*'], urlencoded: false, text: false });

async function readDocument(ctx: Context): Promise<unknown> {
  try {
    await parseJson(ctx, async () => {});
  } catch (error) {
    const { status, message } = error as Error & { status?: number };
    throw status === 413
      ? new ApiError('request-too-large', `the body is over ${MAX_DOCUMENT_BYTES} bytes`)
      : new ApiError('invalid-request', `the body is not JSON: ${message}`);
  }
  return ctx.request.body;
}

export function managementEndpoints(parts: Parts): Endpoint[] {
  const handlers = managementHandlers(parts);
  const tokenHash = sha256(parts.token);

  async function authenticate(ctx: Context): Promise<Account> {
    const bearer = bearerToken(ctx.get('authorization'));
    const account =
      bearer && (await (matchesHash(bearer, tokenHash) ? readOperator(parts.db) : findAccount(parts.db, bearer)));
    if (!account) throw new ApiError('invalid-token');
    return account;
  }

  return Object.entries<Route>(managementRoutes).map(([name, route]) => [
    route,
    async (ctx) => {
      const account = await authenticate(ctx);
      if (route.access === 'token' && !account.isOperator)
        throw new ApiError('forbidden', 'this needs the control token');
      const query = route.query && parseOrRefuse(route.query, ctx.query);
      const body = route.body && parseOrRefuse(route.body, await readDocument(ctx));
      ctx.body = await handlers[name as keyof Handlers]({ ctx, account, query, body } as never);
      ctx.status = route.status ?? 200;
      ctx.set('Cache-Control', 'no-store');
    },
  ]);
}

export function webhookEndpoints(parts: Parts): Endpoint[] {
  const calls = new Counter({
    name: 'stagecue_webhook_calls_total',
    help: 'Calls to webhook addresses, by outcome or error code.',
    labelNames: ['outcome'],
    registers: [parts.metrics],
  });
  const counted = (receive: (ctx: RouterContext) => Promise<string>) => async (ctx: RouterContext) =>
    calls.inc({ outcome: await receive(ctx).catch((error) => answerError(ctx, error, parts.log)) });
  const { callWebhook, getWebhookRun } = createReceiver(parts);
  return [
    [webhookRoutes.callWebhook, counted(callWebhook)],
    [webhookRoutes.getWebhookRun, getWebhookRun],
    [webhookRoutes.callGithubWebhook, counted(createGithubReceiver(parts))],
  ];
}

/** Answers every path under /api/automations, and passes on all others. */
export function middlewareOf(endpoints: Endpoint[], { log }: Parts): Middleware {
  const router = new Router({ sensitive: true, exclusive: true });
  for (const [{ method, path }, handle] of endpoints) router.register(path, [method], handle);
  const route = router.routes();

  return (ctx, next) => {
    if (!OWN_PATH.test(ctx.url)) return next();
    const unrouted = async (): Promise<never> => {
      const allowed = router.match(ctx.path, ctx.method).path.flatMap(({ methods }) => methods);
      if (allowed.length === 0) throw new ApiError('not-found', 'there is no such route');
      ctx.set('Allow', allowed.join(', '));
      throw new ApiError('method-not-allowed', `this address takes ${allowed.join(', ')}`);
    };
    return route(ctx as RouterContext, unrouted).catch((error: unknown) => answerError(ctx, error, log));
  };
}
