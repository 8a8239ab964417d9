import { abilitiesOf } from '../../../api/card.ts';
import type { Upstream } from '../../../api/env-document.ts';
import { causeOf } from '../../../lib/cause.ts';
import { pythonRepr } from '../../../lib/python.ts';
import { compilePredicate } from '../../../triggers/predicates.ts';
import { hideSecrets } from '../../../triggers/redaction.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import { DEFAULT_ROLE, formPageOf, type SiteRequest } from '../../../triggers/schema/fields.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../../triggers/schema/trigger.ts';
import { unknownIdentity } from '../../../triggers/site-rules.ts';
import {
  encodeSegment,
  render,
  renderForm,
  renderHeaders,
  renderTarget,
  type Values,
} from '../../../triggers/templates.ts';
import { isRead } from '../../../upstreams/browser.ts';
import { CannotSend, NotReady, type SiteCall, type SiteResponse } from '../../../upstreams/caller.ts';
import { operationOf } from '../../../upstreams/operations.ts';
import { isDenial } from '../../../upstreams/sign-in.ts';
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

/** The part of a call that actions and checks write in the same way. */
export function renderRequest(request: SiteRequest, values: Values): Omit<SiteCall, 'method' | 'caller' | 'timeoutMs'> {
  const { path, query, body, headers, form } = request;
  const page = formPageOf(request);
  return {
    target: renderTarget(path, query, values),
    body: render(body, values),
    headers: headers && renderHeaders(headers, values),
    form: form && renderForm(form, values),
    formFrom: page && { target: renderTarget(page.path, undefined, values), select: page.select },
  };
}

/** Registration lets an unknown name pass while the site is down, and the identities may have changed since. */
async function requireIdentity({ world }: StepContext, app: string, site: Upstream, role?: string): Promise<void> {
  const unknown = unknownIdentity(app, site, role);
  if (!unknown) return;
  const card = await world.card(site).catch((error) => {
    throw new NotReady(`${app} could not be reached: ${causeOf(error)}`);
  });
  if (!card) throw new CannotSend(`'as' ${unknown}`);
}

async function hasSucceeded(
  context: StepContext,
  site: Upstream,
  call: SiteCall,
  answer: SiteResponse,
  expect?: Expectation,
): Promise<boolean> {
  const { status, leadsToLogin, showsFormAgain } = answer;
  const target = targetOf(site, call, answer);
  // The login page counts only where it is asked for exactly, as after signing out: `^/admin/` would match it too.
  if (leadsToLogin) return expect?.location?.equals !== undefined && meets(expect, status, target);
  if (expect) return meets(expect, status, target);
  return status < 300 ? !showsFormAgain : isHandlers(context, site, call, status);
}

export async function callSite(
  context: StepContext,
  app: string,
  call: SiteCall,
  expect?: Expectation,
): Promise<CallResult> {
  const site = siteNamed(context, app);
  await requireIdentity(context, app, site, call.caller.role);
  const answer = await context.world.callSite(context.env, site, { ...call, beforeSending: context.confirmLease });
  const { status, delivery, leadsToLogin, showsFormAgain, secrets } = answer;
  if (await hasSucceeded(context, site, call, answer, expect))
    return { result: 'ok', status, text: answer.text, secrets };

  const target = targetOf(site, call, answer);
  const shown = target && hideSecrets(shownTarget(context, target), secrets);
  const reason = `${app} answered HTTP ${status}${shown ? `, leading to ${shown}` : ''}`;
  const mayHaveCredentials = site.identities !== undefined || call.headers !== undefined;
  const isShutOut = leadsToLogin || (mayHaveCredentials && isDenial(status));
  const failed = { reason, status, text: hideSecrets(answer.text, secrets), isShutOut };
  if (leadsToLogin) {
    const when =
      delivery === 'unknown'
        ? 'before or after it acted'
        : `and did not let ${pythonRepr(call.caller.role ?? DEFAULT_ROLE)} in`;
    return { ...failed, result: RESULTS[delivery], reason: `${reason}: it asked for a login, ${when}`, text: '' };
  }
  if (delivery !== 'landed') return { ...failed, result: RESULTS[delivery] };
  const result = MOVED.includes(status) ? 'refused' : 'unexpected';
  if (expect) return { ...failed, result, reason: `${reason}, which is not what it expects` };
  if (!showsFormAgain) return { ...failed, result, verifyDecides: true };
  const again = `${reason} and showed the form again, as sites do when a field is wrong; if that is success here, add 'expect' or 'verify'`;
  return { result, reason: again, status, verifyDecides: true };
}

export function prepareHttp(action: ActionOf<'http'>, context: StepContext): Prepared {
  const { app, method, path, query, body, headers, form, form_from, as, expect } = action;
  const site = siteNamed(context, app);
  const call: SiteCall = {
    method,
    ...renderRequest(action, context.values),
    isRepeatable: action.idempotent,
    caller: { role: as, forWorld: true, idempotencyKey: context.key },
    timeoutMs: (action.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS) * 1000,
  };
  // The path as written, since a value in it would show through any key.
  const detail = {
    app,
    method,
    path,
    query: query && forLog(context, query),
    body: body === undefined ? body : forLog(context, body),
    headers: headers && forLog(context, headers),
    form: form && forLog(context, form),
    form_from,
    as,
  };
  const send = (): Promise<CallResult> => callSite(context, app, call, expect);
  const abilities = async () => abilitiesOf(await context.world.card(site));
  return {
    detail,
    about: detail,
    traced: { kind: 'internal_http_call', fields: { ...detail, as: as ?? null } },
    send: isRead(method)
      ? send
      : () =>
          asWrite(
            context,
            site,
            abilities().catch(() => undefined),
            send,
          ),
    isIdempotent: async () => action.idempotent ?? (isRead(method) || (await abilities())?.idempotency === true),
  };
}
