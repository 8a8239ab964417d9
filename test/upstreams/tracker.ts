// A site with a login form, sessions and a CSRF token, and a way to have the world act on any site.
import { randomUUID } from 'node:crypto';
import { parse as parseCookies } from 'cookie';
import { startSite } from '../support/upstreams.ts';

export const PASSWORD = 'p&ss "wörd"/<1>+';
export const signsIn = (password = PASSWORD) => ({ login: { path: '/login', form: { username: 'ed', password } } });

export const html = (res, text, status = 200) => res.writeHead(status, { 'content-type': 'text/html' }).end(text);
export const redirect = (res, location) => res.writeHead(302, { location }).end();
export const fieldsOf = ({ text }) => [...new URLSearchParams(text)];

/** `turnAway` answers whoever is not signed in. Routes in `more` are for those who are, and those in `open` for all. */
export async function startTracker({ turnAway, more = {}, open = {} }: any = {}) {
  const sessions = new Set();
  const titles = [];
  const cookiesOf = ({ headers }) => parseCookies(headers.cookie ?? '');
  const knows = (request) => sessions.has(cookiesOf(request).session);
  const loginPage = (res) => {
    const token = randomUUID();
    res.setHeader('set-cookie', `csrftoken=${token}; Path=/`);
    return html(
      res,
      `<form action=/search><input name=q></form>
       <form method=post action=/join><input name=username><input type=password name=password><input type=password name=again></form>
       <form method=post action=/session><input type=hidden name=token value=${token}>
         <input name=username><input type=password name=password></form>`,
    );
  };
  const isForged = (request) =>
    request.headers.origin !== site.url ||
    (request.headers['x-csrftoken'] ?? new URLSearchParams(request.text).get('token')) !== cookiesOf(request).csrftoken;
  const guarded = (handle) => (request, res) => {
    if (!knows(request))
      return turnAway ? turnAway(res, loginPage) : redirect(res, `/login?next=${encodeURIComponent(request.url)}`);
    return request.method !== 'GET' && isForged(request) ? html(res, 'forged', 403) : handle(request, res);
  };
  const inside = {
    'GET /home': (_, res) => html(res, '<h1>Home</h1>'),
    'GET /issue': (_, res) => html(res, `<h1>${titles.at(-1) ?? 'Untitled'}</h1>`),
    'POST /issue': ({ text }) => ({ saved: titles.push(JSON.parse(text).title) }),
    ...more,
  };
  const site = await startSite({
    'GET /login': (_, res) => loginPage(res),
    'POST /session': (request, res) => {
      const { token, password } = Object.fromEntries(fieldsOf(request));
      if (isForged(request) || token !== cookiesOf(request).csrftoken) return html(res, 'forged', 403);
      if (password !== PASSWORD) return loginPage(res);
      const session = randomUUID();
      sessions.add(session);
      res.setHeader('set-cookie', `session=${session}; Path=/; Secure; HttpOnly; Domain=tracker.example.com`);
      return redirect(res, '/home');
    },
    ...Object.fromEntries(Object.entries(inside).map(([route, handle]) => [route, guarded(handle)])),
    ...open,
  });
  return { ...site, titles, knows, endSessions: () => sessions.clear(), signIns: () => site.at('/session').length };
}

/** Fires the actions once, on a request to the site `app`. Gives the kinds of event after that, and the first cause. */
export async function act(env, ...actions) {
  const id = randomUUID();
  const { warnings } = await env.register({
    id,
    when: { type: 'website', app: 'app', path: { equals: `/${id}` }, status: { gte: 200 } },
    barrier: { at: 'provoking_call' },
    actions: actions.map(({ args: _, ...action }) =>
      action.type ? action : { type: 'http', app: 'app', method: 'POST', ...action },
    ),
  });
  await env.visit(`/app/${id}`, { body: actions[0].args ?? {} });
  const events = (await env.events(id)).slice(2);
  const cause = events.find(({ detail }) => typeof detail === 'string')?.detail;
  return { kinds: events.map(({ kind }) => kind), cause, warnings };
}

/** Whether a check holds, or why it could not be run. */
export async function check(env, step) {
  const { kinds, cause } = await act(env, {
    type: 'notify',
    channel: 'checks',
    text: 'It holds.',
    if: { ...step, http: { app: 'app', ...step.http } },
  });
  return cause ?? { action_ok: true, action_skipped: false }[kinds[0]];
}

export const LANDED = ['action_ok', 'fired'];
