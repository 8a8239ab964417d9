import { abilitiesOf } from '../../../api/card.ts';
import type { Upstream } from '../../../api/env-document.ts';
import { pythonRepr } from '../../../lib/python.ts';
import { compilePredicate } from '../../../triggers/predicates.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../../triggers/schema/trigger.ts';
import { encodeSegment, render, renderTarget } from '../../../triggers/templates.ts';
import type { SiteCall, SiteResponse } from '../../../upstreams/caller.ts';
import { operationOf } from '../../../upstreams/operations.ts';
import { asWrite, type CallResult, forLog, MissingUpstream, type Prepared, RESULTS, type StepContext } from './kind.ts';

type Expectation = NonNullable<ActionOf<'http'>['expect']>;

/** These ask for the same call elsewhere, so it was not acted on. */
const MOVED = [307, 308];
const SEE_OTHER = 303;

function siteNamed({ env }: StepContext, app: string): Upstream {
  if (!Object.hasOwn(env.setup.websites, app)) throw new MissingUpstream(`unknown website ${pythonRepr(app)}`);
  return env.setup.websites[app] as Upstream;
}

/** Where an answer leads. A place on the site itself is a path from its root, as an action would name it. */
function targetOf({ url }: Upstream, call: SiteCall, { location }: SiteResponse): string | undefined {
  const root = new URL(url).href.replace(/\/$/, '');
  const href = location && URL.parse(location, root + call.target)?.href;
  return href?.startsWith(`${root}/`) ? href.slice(root.length) : href;
}

function meets({ status: wanted = { lt: 400 }, location }: Expectation, status: number, target?: string): boolean {
  const hasStatus = typeof wanted === 'number' ? wanted === status : compilePredicate(wanted)(status);
  return hasStatus && (!location || compilePredicate(location)(target ?? null));
}

/** Without its query, and not at all if it repeats something that a request gave. */
function shownTarget({ isSecret, values }: StepContext, target: string): string {
  const path = target.replace(/[?#].*/s, '');
  const given = isSecret ? Object.values(values).map((value) => encodeSegment(String(value))) : [];
  return given.some((value) => value && path.includes(value)) ? 'a path that holds a value of the request' : path;
}

/** On an SDK site, only a handler's own `redirect()` answers 303 on a route. */
async function isHandlers({ world }: StepContext, site: Upstream, call: SiteCall, status: number): Promise<boolean> {
  if (status !== SEE_OTHER) return false;
  const card = await world.card(site).catch(() => null);
  return Boolean(abilitiesOf(card) && operationOf(card, call.method, call.target.split('?')[0] as string));
}

export async function callSite(
  context: StepContext,
  app: string,
  call: SiteCall,
  expect?: Expectation,
): Promise<CallResult> {
  await context.confirmLease();
  const site = siteNamed(context, app);
  const answer = await context.world.callSite(context.env, site, call);
  const { status, delivery, text } = answer;
  const target = targetOf(site, call, answer);
  const succeeded = expect
    ? meets(expect, status, target)
    : status < 300 || (await isHandlers(context, site, call, status));
  if (succeeded) return { result: 'ok', status, text };

  const reason = `${app} answered HTTP ${status}${target ? `, leading to ${shownTarget(context, target)}` : ''}`;
  if (delivery !== 'landed') return { result: RESULTS[delivery], reason, status, text };
  const result = MOVED.includes(status) ? 'refused' : 'unexpected';
  if (expect) return { result, reason: `${reason}, which is not what it expects`, status, text };
  return { result, reason, status, text, verifyDecides: true };
}

export function prepareHttp(action: ActionOf<'http'>, context: StepContext): Prepared {
  const { app, method, path, query, body, as, expect, timeout_seconds = DEFAULT_TIMEOUT_SECONDS } = action;
  const site = siteNamed(context, app);
  const isRead = method === 'GET' || method === 'HEAD';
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
  const send = (): Promise<CallResult> => callSite(context, app, call, expect);
  const abilities = async () => abilitiesOf(await context.world.card(site));
  return {
    detail,
    about: detail,
    traced: { kind: 'internal_http_call', fields: { ...detail, as: as ?? null } },
    send: isRead
      ? send
      : () =>
          asWrite(
            context,
            site,
            abilities().catch(() => undefined),
            send,
          ),
    isIdempotent: async () => action.idempotent ?? (isRead || (await abilities())?.idempotency === true),
  };
}
