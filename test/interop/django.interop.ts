// Django's admin, as `startproject` makes it, in Chromium.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import getPort from 'get-port';
import { newPage } from '../support/browser.ts';
import { launch, run } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { newEnv, troubles } from '../support/stack.ts';
import { serve, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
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
  const host = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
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

async function logIn(root) {
  const page = await newPage();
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
});
