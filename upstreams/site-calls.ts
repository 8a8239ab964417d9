import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Env, playOf } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { HttpClient } from '../lib/http.ts';
import { Browser, type Connection, deliveryOfPage, isRead, newJar, type Page, pathOf } from './browser.ts';
import { CannotSend, callerHeaders, type SiteCall } from './caller.ts';
import { identityHeaders, identityOf, secretsOf } from './credentials.ts';
import { targetInCopy } from './sharing.ts';
import { deferredToLogin, type Session, type SignedOut, signedOutBy, signIn } from './sign-in.ts';
import { fetchFormPage, requestFor, showsFormAgain } from './site-requests.ts';
import type { World } from './world.ts';

const MAX_SESSIONS = 10_000;

interface Outcome {
  browser: Browser;
  page: Page;
  signedOut?: SignedOut;
  mayHaveLanded?: boolean;
}

const isRepeatable = (call: SiteCall): boolean => call.isCheck || (call.isRepeatable ?? isRead(call.method));

async function send(browser: Browser, call: SiteCall, formPage: Page | undefined, isSignedIn: boolean): Promise<Page> {
  const request = await requestFor(browser, call, formPage, isSignedIn);
  await call.beforeSending?.();
  return browser.send(request);
}

async function callOnce(site: Connection, call: SiteCall, { identities = {} }: Upstream): Promise<Outcome> {
  // A form's token may go with a cookie that its page sets.
  const browser = new Browser(site, call.formFrom && (await newJar()));
  const page = await send(browser, call, await fetchFormPage(browser, call), false);
  const logins = Object.values(identities).flatMap(({ login }) => login ?? []);
  return { browser, page, signedOut: deferredToLogin(browser, logins, page) };
}

/** Asked first, since a write cannot always be sent again, and a site may answer a stranger's read with a 404. */
async function hasEnded(browser: Browser, session: Session): Promise<boolean> {
  if (!session.landing) return false;
  const page = await browser.prepare('the test of its session', { method: 'GET', path: pathOf(session.landing) });
  return (await signedOutBy(browser, session, page)) !== undefined;
}

export function createSiteCaller({ http, cards }: { http: HttpClient; cards: Pick<World, 'card'> }): World['callSite'] {
  const sessions = new LRUCache<string, Promise<Session>>({ max: MAX_SESSIONS });

  /** Whoever comes while it signs in waits for the same session. `end` leaves a newer one alone. */
  async function open(key: string, begin: () => Promise<Session>) {
    const known = sessions.get(key);
    const opening = known ?? begin();
    sessions.set(key, opening);
    const end = (): unknown => sessions.peek(key) === opening && sessions.delete(key);
    opening.catch(end);
    return { session: await opening, isNew: !known, end };
  }

  async function callSignedIn(
    site: Connection,
    call: SiteCall,
    key: string,
    begin: () => Promise<Session>,
  ): Promise<Outcome> {
    const first = await open(key, begin);
    if (!first.isNew && (await hasEnded(new Browser(site, first.session.jar), first.session))) first.end();
    for (let isLastTry = false; ; isLastTry = true) {
      const { session, end } = await open(key, begin);
      const browser = new Browser(site, session.jar);
      const formPage = await fetchFormPage(browser, call);
      if (formPage && (await signedOutBy(browser, session, formPage))) {
        if (isLastTry)
          throw new CannotSend(
            `the page in 'form_from' is closed to it even after signing in (HTTP ${formPage.status})`,
          );
        end();
        continue;
      }
      const page = await send(browser, call, formPage, true);
      const signedOut = await signedOutBy(browser, session, page);
      if (signedOut && !isLastTry) end();
      const mayHaveLanded = signedOut === 'login-page' && !isRepeatable(call);
      if (!signedOut || isLastTry || mayHaveLanded) return { browser, page, signedOut, mayHaveLanded };
    }
  }

  async function connect(
    env: Env,
    upstream: Upstream,
    call: SiteCall,
    own: Record<string, string>,
  ): Promise<Connection> {
    const { caller, control, timeoutMs } = call;
    // The key belongs to the call itself, and not to the requests that prepare it.
    const ours = callerHeaders(env, upstream, { ...caller, idempotencyKey: undefined });
    if (control && upstream.controlToken) ours.authorization = `Bearer ${upstream.controlToken}`;
    const card = upstream.rolloutParam ? await cards.card(upstream) : undefined;
    const { origin, pathname } = new URL(upstream.url);
    return {
      origin,
      basePath: pathname.replace(/\/$/, ''),
      send({ method, path, headers = {}, body }) {
        const cookie = [own.cookie, headers.cookie].filter(Boolean).join('; ');
        const all = { ...own, ...headers, ...(cookie && { cookie }), ...ours };
        return http.send(origin, targetInCopy(env, upstream, card, path), { method, headers: all, body, timeoutMs });
      },
    };
  }

  return async (env, upstream, call) => {
    const { role = '', forWorld } = call.caller;
    const identity = forWorld ? identityOf(upstream, role) : undefined;
    const site = await connect(env, upstream, call, identityHeaders(identity));
    const login = identity?.login;
    const sessionKey = (): string =>
      hash('sha256', JSON.stringify([env.ref, playOf(env), upstream.url, role, identity]));
    const { browser, page, signedOut, mayHaveLanded } = await (login
      ? callSignedIn(site, call, sessionKey(), () => signIn(site, role, login))
      : callOnce(site, call, upstream));
    const leadsToLogin = signedOut === 'deferred' || signedOut === 'login-page';
    return {
      status: page.status,
      delivery: mayHaveLanded ? 'unknown' : leadsToLogin ? 'refused' : deliveryOfPage(page),
      location: page.headers.location,
      text: page.text,
      leadsToLogin,
      showsFormAgain: !call.isCheck && (await showsFormAgain(call, page)),
      secrets: secretsOf(upstream, await browser.cookieValues()),
    };
  };
}
