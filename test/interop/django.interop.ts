// Django's admin, as `startproject` makes it, in Chromium.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { playwrightOptions, proxyUrl } from '../../api/proxy.ts';
import { newPage } from '../support/browser.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, run } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { newEnv, send, troubles } from '../support/stack.ts';
import { serve, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { act, check, LANDED } from '../upstreams/tracker.ts';
import { pythonBin } from './python.ts';

const PASSWORD = 'correct horse';
const HEADER_BLUE = 'rgb(65, 118, 144)';

async function startDjango() {
  const options = { cwd: scratchDir(), env: { DJANGO_SUPERUSER_PASSWORD: PASSWORD } };
  const python = join(pythonBin(), 'python');
  async function succeed(...command) {
    const { code, stdout, stderr } = await run(command, options);
    assert.equal(code, 0, stderr);
    return stdout.trim();
  }
  const manage = (...args) => succeed(python, 'manage.py', ...args);
  await succeed(join(pythonBin(), 'django-admin'), 'startproject', 'office', '.');
  await manage('migrate');
  await manage('createsuperuser', '--noinput', '--username=ada', '--email=ada@example.com');
  const host = `127.0.0.1:${await unusedPort()}`;
  launch([python, 'manage.py', 'runserver', '--noreload', host], options);
  await eventually(() => fetch(`http://${host}/`), 60_000);
  return { url: `http://${host}`, shell: (code) => manage('shell', '--verbosity=0', '--command', code) };
}

/** Opening the list of groups has the world add one, behind a barrier. `happened` keeps the order of things. */
async function rolloutOf(django, at, group) {
  const happened = [];
  const backOffice = await startSite({
    // Starting Django's shell takes far longer than a page that is not held.
    'POST /groups': async ({ text }) => {
      await django.shell(`Group.objects.create(**${text})`);
      happened.push('action landed');
      return {};
    },
  });
  const trigger = {
    id: 'newcomers',
    when: { type: 'website', app: 'office', method: 'GET', path: { equals: '/admin/auth/group/' } },
    barrier: { at },
    actions: [{ type: 'http', app: 'back', method: 'POST', path: '/groups', body: { name: group } }],
  };
  const websites = { office: { url: django.url }, back: { url: backOffice.url } };
  const rollout = await (await newEnv({ websites, triggers: [trigger] })).rollout();
  return { rollout, happened };
}

/** Gives the status of the answer to the form that a button sends. */
async function submit(page, button) {
  const answered = page.waitForResponse(
    (response) => response.request().method() === 'POST' && response.status() !== 307,
  );
  await page.getByRole('button', { name: button, exact: true }).click();
  return (await answered).status();
}

async function logIn(root, options?) {
  const page = await newPage(options);
  await page.goto(`${root}admin/`);
  await page.getByLabel('Username').fill('ada');
  await page.getByLabel('Password').fill(PASSWORD);
  assert.equal(await submit(page, 'Log in'), 302);
  await page.waitForURL(`${root}admin/`);
  return page;
}

describe("Django's admin", () => {
  let django;
  before(async () => {
    django = await startDjango();
  });

  for (const [way, addresses] of [
    ['the prefix', 'sites'],
    ['its host name', 'hosts'],
  ]) {
    for (const at of ['before_call', 'provoking_call']) {
      it(`through ${way}, is logged in to, holds a page at ${at}, and saves a form`, async () => {
        const [worlds, agents] = ['World', 'Agent'].map((who) => `${who} ${addresses} ${at}`);
        const { rollout, happened } = await rolloutOf(django, at, worlds);
        const root = rollout.created[addresses].office;
        const page = await logIn(root);
        const list = `${root}admin/auth/group/`;

        page.on('response', (response) => response.url() === list && happened.push('page arrived'));
        await page.getByRole('link', { name: 'Groups', exact: true }).click();
        await page.waitForURL(list);
        assert.deepEqual(happened, ['action landed', 'page arrived']);
        assert.equal(await page.getByRole('link', { name: worlds }).count(), at === 'before_call' ? 1 : 0);
        assert.equal(
          await page.evaluate("getComputedStyle(document.querySelector('#header')).backgroundColor"),
          HEADER_BLUE,
        );

        await page.getByRole('link', { name: 'Add group' }).click();
        await page.waitForURL(`${list}add/`);
        await page.getByLabel('Name:').fill(agents);
        assert.equal(await submit(page, 'Save'), 302);
        await page.waitForURL(list);
        await page.close();
        assert.equal(
          await django.shell(`print(Group.objects.filter(name__in=['${worlds}', '${agents}']).count())`),
          '2',
        );
        const { valid, problems, triggers } = await rollout.settle();
        assert.deepEqual([valid, problems, triggers[0].fire_count], [true, [], 1]);
      });
    }

    it(`through ${way}, refuses a form from a foreign origin`, async () => {
      const rollout = await (await newEnv({ websites: { office: { url: django.url } } })).rollout();
      const root = rollout.created[addresses].office;
      const page = await logIn(root);
      const token = await page.locator('[name=csrfmiddlewaretoken]').inputValue();
      const foreign = await serve((_, res) =>
        res.writeHead(200, { 'content-type': 'text/html' }).end(
          `<form method=post action="${root}admin/auth/group/add/">
            <input name=csrfmiddlewaretoken value=${token}><input name=name value=Forged><button>Send</button>
          </form>`,
        ),
      );
      await page.goto(foreign.url);
      assert.equal(await submit(page, 'Send'), 403);
      await page.getByText(`Origin checking failed - ${foreign.url} does not match`).waitFor();
      await page.close();
      assert.deepEqual(await troubles(rollout), []);
    });
  }

  describe('at a real host name', () => {
    const ROOT = 'https://office.example.com/';
    async function rolloutWithNotice() {
      const when = { type: 'website', app: 'office', path: { equals: '/admin/' }, repeat: true };
      const rewrite = { html: [{ select: '#content', prepend: '<p role=alert>Café closed</p>' }] };
      const websites = { office: { url: django.url, domains: ['office.example.com'] } };
      const rollout = await (await newEnv({ websites, triggers: [{ id: 'notice', when, rewrite }] })).rollout();
      const check = async () => {
        assert.deepEqual(await troubles(rollout), []);
        assert.deepEqual(await rollout.kinds('notice'), ['added', 'detected', 'fired', 'rewritten']);
      };
      return { ...rollout.created, check };
    }

    it('is logged in to in Chromium, and shows a rewrite', async () => {
      const rollout = await rolloutWithNotice();
      const page = await logIn(ROOT, playwrightOptions(rollout));
      assert.equal(await page.getByRole('alert').innerText(), 'Café closed');
      await page.close();
      await rollout.check();
    });

    it("is logged in to with Python's requests, which checks the certificate", async () => {
      const rollout = await rolloutWithNotice();
      const trusted = join(scratchDir(), 'ca.pem');
      writeFileSync(trusted, (await send(`${rollout.proxy.server}/proxy-ca.pem`)).body);
      const script = `
import requests
session = requests.Session()
login = session.get('${ROOT}admin/')
form = {'username': 'ada', 'password': '${PASSWORD}', 'csrfmiddlewaretoken': session.cookies['csrftoken']}
page = session.post(login.url, form, headers={'Referer': login.url})
print(page.url, 'Caf\\xe9 closed' in page.text)`;
      const env = { https_proxy: proxyUrl(rollout), no_proxy: '', REQUESTS_CA_BUNDLE: trusted };
      const { stdout, stderr } = await run([join(pythonBin(), 'python'), '-c', script], { env });
      assert.equal(stdout, `${ROOT}admin/ True\n`, stderr);
      await rollout.check();
    });
  });

  describe('with an editor who signs in', () => {
    const rolloutWith = async (password, url = django.url) => {
      const editor = { login: { path: '/admin/login/', form: { username: 'ada', password } } };
      return (await newEnv({ websites: { app: { url, identities: { editor } } } })).rollout();
    };

    async function newGroup(name) {
      const id = await django.shell(`g = Group.objects.create(name='${name}'); g.permissions.set([1, 2]); print(g.pk)`);
      const path = `/admin/auth/group/${id}/change/`;
      const expect = { status: 302, location: { equals: '/admin/auth/group/' } };
      return {
        path,
        rename: (to) => ({ path, as: 'editor', form_from: path, form: { name: to }, expect }),
        isNamed: (equals) => ({
          http: { path, as: 'editor' },
          select: { css: '#id_name', attribute: 'value' },
          predicate: { equals },
        }),
        // Its name, its permissions, and how often it was saved.
        stored: () =>
          django.shell(
            `g = Group.objects.get(pk=${id}); print(g.name, g.permissions.count(), LogEntry.objects.filter(object_id=${id}, content_type__model='group').count())`,
          ),
      };
    }

    it('renames a record, keeps its other fields, and reads it by selector', async () => {
      const [rollout, group] = await Promise.all([rolloutWith(PASSWORD), newGroup('Drafts')]);
      assert.equal(await check(rollout, group.isNamed('Blå & <co>')), false);
      assert.deepEqual((await act(rollout, group.rename('Blå & <co>'))).kinds, LANDED);
      assert.equal(await check(rollout, group.isNamed('Blå & <co>')), true);
      const list = {
        http: { path: '/admin/auth/group/', as: 'editor' },
        select: { css: '#result_list th a', all: true },
      };
      assert.equal(await check(rollout, { ...list, predicate: { regex: '& <co>' } }), true);
      assert.deepEqual([await group.stored(), await troubles(rollout)], ['Blå & <co> 2 1', []]);
    });

    it("changes one field of a user, and posts without the form's page", async () => {
      const rollout = await rolloutWith(PASSWORD);
      const [path, as, expect] = ['/admin/auth/user/1/change/', 'editor', { status: 302 }];
      await act(
        rollout,
        { path, as, expect, form_from: path, form: { first_name: 'Ada' } },
        { path: '/admin/auth/group/add/', as, expect, form: { name: 'Direct' } },
      );
      const stored = await django.shell(
        "u = User.objects.get(); print(u.first_name, u.email, u.is_superuser, Group.objects.filter(name='Direct').count())",
      );
      assert.deepEqual([stored, await troubles(rollout)], ['Ada ada@example.com True 1', []]);
    });

    it('fails on a wrong password, on a form that Django turns down, and on a check by nobody', async () => {
      const [wrong, right, group] = await Promise.all([rolloutWith('guess'), rolloutWith(PASSWORD), newGroup('Kept')]);
      assert.match((await act(wrong, group.rename('Lost'))).cause, /the user or password is wrong/);
      assert.match((await act(right, { ...group.rename(''), expect: undefined })).cause, /showed the form again/);
      assert.match(
        await check(right, { ...group.isNamed('x'), http: { path: group.path } }),
        /leading to .admin.login/,
      );
      assert.deepEqual([await group.stored(), (await wrong.settle()).valid], ['Kept 2 0', false]);
    });

    it('signs in again when the session ends, between actions or between a form and its post', async () => {
      const endSessions = () => django.shell('Session.objects.all().delete()');
      const group = await newGroup('First');
      const posts = [];
      const relay = await serve(async (req, res) => {
        const isSave = req.method === 'POST' && req.url === group.path;
        if (isSave && posts.length === 0) await endSessions();
        const onward = request(django.url + req.url, { method: req.method, headers: req.headers }, (answer) => {
          if (isSave) posts.push(answer.headers.location.split('?')[0]);
          answer.pipe(res.writeHead(answer.statusCode, answer.headers));
        });
        req.pipe(onward);
      });
      const rollout = await rolloutWith(PASSWORD, relay.url);
      assert.deepEqual((await act(rollout, group.rename('Second'))).kinds, LANDED);
      await endSessions();
      assert.deepEqual((await act(rollout, group.rename('Third'))).kinds, LANDED);
      await endSessions();
      assert.equal(await check(rollout, group.isNamed('Third')), true);
      assert.deepEqual(posts, ['/admin/login/', '/admin/auth/group/', '/admin/auth/group/']);
      assert.deepEqual([await group.stored(), await troubles(rollout)], ['Third 2 2', []]);
    });
  });
});
