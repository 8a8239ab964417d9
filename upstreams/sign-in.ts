// Signing in through a site's login form, and telling when the session has ended.
import type { CookieJar } from 'tough-cookie';
import type { Login } from '../api/identities.ts';
import { pythonRepr } from '../lib/python.ts';
import { renderTarget } from '../triggers/templates.ts';
import { Browser, type Connection, isReadableHtml, newJar, type Page, pathOf } from './browser.ts';
import { CannotSend } from './caller.ts';
import { bestFitting, encodeForm, type Form, fillIn, formsIn, hasField, isSamePage } from './forms.ts';

export interface Session {
  jar: CookieJar;
  /** The login page as it was given and as it was found, and where its form is sent. */
  loginPages: URL[];
  /** The names of the login form's password inputs. */
  passwordFields: string[];
  /** The page that signing in led to. */
  landing?: URL;
}

/**
 * How an answer shows that nobody is signed in. `denied` is a 401 or 403, and `deferred` a redirect to the login page
 * that names the request as the place to return to: the site has not acted on either. After `login-page` it may have.
 */
export type SignedOut = 'denied' | 'deferred' | 'login-page';

export const isDenial = (status: number): boolean => status === 401 || status === 403;

const isLoginPage = ({ loginPages }: Session, url: URL): boolean => loginPages.some((page) => isSamePage(page, url));

const returnsTo = (loginPage: URL, asked: URL): boolean =>
  [...loginPage.searchParams.values()].some((value) => {
    const place = /^(\/|http)/.test(value) && URL.parse(value, asked.href);
    return place && isSamePage(place, asked);
  });

const passwordsIn = ({ controls }: Form): string[] =>
  controls.filter(({ type }) => type === 'password').map(({ name }) => name);

async function showsLoginForm(session: Session, page: Page): Promise<boolean> {
  if (!isReadableHtml(page) || !/type\s*=\s*["']?password/i.test(page.text)) return false;
  return (await formsIn(page.text, page.url)).some(
    (form) =>
      isLoginPage(session, form.action) && passwordsIn(form).some((name) => session.passwordFields.includes(name)),
  );
}

export async function signedOutBy(browser: Browser, session: Session, page: Page): Promise<SignedOut | undefined> {
  const { status, url, leadsTo } = page;
  if (isDenial(status)) return 'denied';
  if (!leadsTo) return status < 300 && (await showsLoginForm(session, page)) ? 'login-page' : undefined;
  if (!isLoginPage(session, leadsTo)) return undefined;
  // Some sites have one address for the login form and for the home page.
  if (session.landing && isSamePage(session.landing, leadsTo)) {
    const home = await browser.send({ method: 'GET', path: pathOf(leadsTo) }).catch(() => undefined);
    if (home && home.status < 300 && !(await showsLoginForm(session, home))) return undefined;
  }
  return returnsTo(leadsTo, url) ? 'deferred' : 'login-page';
}

/** For a call by someone who does not sign in, as when `as` was forgotten. */
export function deferredToLogin(browser: Browser, logins: Login[], { url, leadsTo }: Page): SignedOut | undefined {
  const pages = logins.map(({ path }) => browser.urlOf(browser.site.basePath + path));
  return leadsTo && pages.some((page) => isSamePage(page, leadsTo)) && returnsTo(leadsTo, url) ? 'deferred' : undefined;
}

export async function signIn(site: Connection, name: string, login: Login): Promise<Session> {
  const what = `signing in as ${pythonRepr(name)}`;
  const failure = (cause: string): Error => new CannotSend(`${what} failed: ${cause}`);
  const jar = await newJar();
  const browser = new Browser(site, jar);
  const path = site.basePath + renderTarget(login.path, undefined, {});
  const page = await browser.follow(what, await browser.prepare(what, { method: 'GET', path }));
  if (page.leadsTo) throw failure('its login page leads to another origin');

  const given = Object.fromEntries(Object.entries(login.form).map(([field, value]) => [field, [value]]));
  // A page may also have a form to sign up, which asks for the same and more.
  const [form] = bestFitting(await formsIn(page.text, page.url), given).sort(
    (a, b) => passwordsIn(a).length - passwordsIn(b).length,
  );
  if (!form) throw failure(`its login page answered HTTP ${page.status} with no form`);
  const missing = Object.keys(given).filter((field) => !hasField(form, field));
  if (missing.length === Object.keys(given).length)
    throw failure(`no form on its login page has the fields ${pythonRepr(missing)}`);
  if (form.action.origin !== site.origin) throw failure('its login form is sent to another origin');

  const { type, body } = encodeForm(fillIn(form, given, form.action), form.isMultipart);
  const request = { method: 'POST', path: pathOf(form.action), headers: { 'content-type': type }, body };
  const answer = await browser.prepare(what, { ...request, referer: page.url });
  const advice = missing.length > 0 ? `the form has no field ${pythonRepr(missing)}` : 'the user or password is wrong';
  if (answer.status === 307 || answer.status === 308) throw failure(`its login form has moved (HTTP ${answer.status})`);
  if (answer.status >= 400) throw failure(`the site answered HTTP ${answer.status}; it may be that ${advice}`);

  const loginPages = [browser.urlOf(path), page.url, form.action];
  const session: Session = { jar, loginPages, passwordFields: passwordsIn(form) };
  const landing = await browser.follow(what, answer);
  if (landing.leadsTo ? isLoginPage(session, landing.leadsTo) : await showsLoginForm(session, landing))
    throw failure(`the site showed its login form again, so ${advice}`);
  if ((await browser.cookieValues()).length === 0) throw failure(`the site set no cookie; it may be that ${advice}`);
  return landing !== answer && landing.status < 300 ? { ...session, landing: landing.url } : session;
}
