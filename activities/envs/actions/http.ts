import { pythonRepr } from '../../../triggers/python.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import type { Upstream } from '../../../triggers/schema/env.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../../triggers/schema/trigger.ts';
import { render, renderTarget } from '../../../triggers/templates.ts';
import { extensionParams, type SiteCall, WEBSITE_EXTENSION } from '../../../triggers/world.ts';
import { type Answer, forLog, MissingUpstream, type Prepared, type StepContext } from './kind.ts';

function siteNamed({ env }: StepContext, app: string): Upstream {
  if (!Object.hasOwn(env.setup.websites, app)) throw new MissingUpstream(`unknown website ${pythonRepr(app)}`);
  return env.setup.websites[app] as Upstream;
}

export async function callSite(context: StepContext, app: string, call: SiteCall): Promise<Answer> {
  await context.confirmLease();
  const { status, text } = await context.world.callSite(context.env, siteNamed(context, app), call);
  if (status < 400) return { result: 'ok', text };
  return {
    result: status >= 500 || status === 429 ? 'unavailable' : 'refused',
    reason: `${app} answered HTTP ${status}`,
    text,
  };
}

export function prepareHttp(action: ActionOf<'http'>, context: StepContext): Prepared {
  const { app, method, path, query, body, as, timeout_seconds = DEFAULT_TIMEOUT_SECONDS } = action;
  const call: SiteCall = {
    method,
    target: renderTarget(path, query, context.values),
    body: render(body, context.values),
    caller: { role: as, forWorld: true, idempotencyKey: context.key },
    timeoutMs: timeout_seconds * 1000,
  };
  // The path as written, since a value in it would show through any key.
  const detail = {
    app,
    method,
    path,
    query: query && forLog(context, query),
    body: body === undefined ? body : forLog(context, body),
    as,
  };
  return {
    detail,
    about: detail,
    traced: { kind: 'internal_http_call', fields: { ...detail, as: as ?? null } },
    send: () => callSite(context, app, call),
    async isIdempotent() {
      if (action.idempotent !== undefined) return action.idempotent;
      if (method === 'GET' || method === 'HEAD') return true;
      const card = await context.world.card(siteNamed(context, app));
      return extensionParams(card, WEBSITE_EXTENSION)?.stagecue?.idempotency === true;
    },
  };
}
