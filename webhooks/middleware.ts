import type { RouterContext } from '@koa/router';
import type { Context, Middleware } from 'koa';
import type { Logger } from 'pino';
import { Counter } from 'prom-client';
import { automationRoutes, webhookRoutes } from '../api/automations/routes.ts';
import { ApiError, asRefusal, type ErrorCode } from '../api/errors.ts';
import { CODED_PATHS, EVALUATION_ROUTES } from '../api/evaluations.ts';
import type { Route } from '../api/route.ts';
import { createRouter, jsonReader, readQuery, type Serve } from '../api/router.ts';
import { parseOrRefuse } from '../lib/issues.ts';
import { bearerToken, matchesHash, sha256 } from '../lib/secrets.ts';
import { findAccount, readOperator } from '../store/automations/accounts.ts';
import type { Parts } from './context.ts';
import { evaluationHandlers } from './evaluations/manage.ts';
import { createGithubReceiver } from './github.ts';
import { managementHandlers } from './manage.ts';
import { createReceiver } from './receive.ts';

/** Each answers every path under /api/automations and /api/evaluations, and passes on all others. */
export interface Middlewares {
  /** For the gateway's port: management and the webhook addresses. */
  middleware: Middleware;
  /** For the webhook port: the webhook addresses only. */
  publicMiddleware: Middleware;
}

const MAX_DOCUMENT_BYTES = 1_048_576;
const WEBHOOK_ADDRESS = /^\/api\/automations\/(github\/)?[^/]+\/webhook\/?$/;
const ERROR_HEADERS: Partial<Record<ErrorCode, Record<string, string>>> = {
  'invalid-token': { 'WWW-Authenticate': 'Bearer' },
  'backlog-full': { 'Retry-After': '60' },
  unavailable: { 'Retry-After': '5' },
};

const readJson = jsonReader(MAX_DOCUMENT_BYTES, 'the body is not JSON');

function answerError(ctx: Context, error: unknown, log: Logger): ErrorCode {
  const refusal = asRefusal(error, log);
  const { status, code, message } =
    refusal instanceof ApiError ? refusal : new ApiError('invalid-request', refusal.message);
  ctx.status = status;
  ctx.set(ERROR_HEADERS[code] ?? {});
  // Node would otherwise read the rest of the body, to keep the connection.
  if (!ctx.req.complete) ctx.set('Connection', 'close');
  ctx.body = message && code !== 'internal-error' ? { error: code, message } : { error: code };
  return code;
}

function serveAutomationRoutes({ db, token }: Parts): Serve {
  const tokenHash = sha256(token);
  return async (ctx, route, handle) => {
    // Its handler checks the automation's own secret, which may be a signature of the body.
    if (route.access === 'webhook') return handle({});
    const bearer = bearerToken(ctx.get('authorization'));
    const account = bearer && (await (matchesHash(bearer, tokenHash) ? readOperator(db) : findAccount(db, bearer)));
    if (!account) throw new ApiError('invalid-token');
    if (route.access === 'token' && !account.isOperator)
      throw new ApiError('forbidden', 'this needs the control token');
    const query = readQuery(ctx, route);
    await handle({ account, query, body: route.body && parseOrRefuse(route.body, await readJson(ctx)) });
    ctx.set('Cache-Control', 'no-store');
  };
}

export function createMiddlewares(parts: Parts): Middlewares {
  const { log, metrics } = parts;
  const calls = new Counter({
    name: 'stagecue_webhook_calls_total',
    help: 'Calls to webhook addresses, by outcome or error code.',
    labelNames: ['outcome'],
    registers: [metrics],
  });
  const counted =
    (receive: (ctx: RouterContext) => Promise<string>) =>
    async ({ ctx }: { ctx: RouterContext }): Promise<void> => {
      calls.inc({ outcome: await receive(ctx).catch((error) => answerError(ctx, error, log)) });
    };
  const { callWebhook, getWebhookRun } = createReceiver(parts);
  const handlers = {
    ...managementHandlers(parts),
    ...evaluationHandlers(parts),
    callWebhook: counted(callWebhook),
    callGithubWebhook: counted(createGithubReceiver(parts)),
    getWebhookRun,
  };

  function middlewareOf<Name extends keyof typeof handlers>(table: Record<Name, Route>): Middleware {
    const routes = createRouter(table, handlers, serveAutomationRoutes(parts));
    return async (ctx, next) => {
      if (!CODED_PATHS.test(ctx.url)) return next();
      // A sender's test of the address. Every id gets the same answer, so it reveals nothing.
      if (ctx.method === 'HEAD' && WEBHOOK_ADDRESS.test(ctx.path)) ctx.status = 200;
      else await routes(ctx).catch((error) => answerError(ctx, error, log));
    };
  }
  return {
    middleware: middlewareOf({ ...automationRoutes, ...EVALUATION_ROUTES }),
    publicMiddleware: middlewareOf(webhookRoutes),
  };
}
