import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROLE_KEY, spawnExample } from '../site/support.ts';
import { atExit } from '../support/hooks.ts';
import { startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { button, consoleStack, leavePage, lookAgain, MARKUP, open, shows, tidy } from './support.ts';

const onHome = { type: 'website', app: 'shop', method: 'GET', path: { equals: '/' } };
const post = (path, more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...more });

describe("the console's env pages", () => {
  let stack, shop;
  before(async () => {
    stack = await consoleStack();
    const site = await startSite({
      'POST /cancel': () => sleep(40, {}),
      'POST /refuse': (_, response) => response.writeHead(409).end(),
    });
    shop = { websites: { shop: { url: site.url } } };
  });
  afterEach(leavePage);

  it('draws a firing as it happens, with the action inside its barrier', async () => {
    const verify = { http: { app: 'shop', path: '/order' }, extract: 'ok', predicate: { equals: true } };
    const env = await stack.newEnv({ ...shop, record: true });
    const page = await open(`/envs/${env.id}`);
    await shows(page.locator('.timeline'), /Nothing has happened yet/);
    const barrier = { at: 'provoking_call' };
    await env.register({ id: 'cancel', when: onHome, barrier, actions: [post('/cancel', { verify })] });
    await env.visit('/shop/?password=hunter2');

    await eventually(async () => {
      const rows = await page.locator('.row summary').allInnerTexts();
      assert.deepEqual(
        rows.map((row) => tidy(row).replace(/^\S+ | [\d.]+ m?s$/g, '')),
        [
          'world trigger cancel registered',
          'agent request GET shop / → 200 (default)',
          'world detection cancel GET shop / → 200 (default)',
          'world barrier cancel held GET shop /',
          'world action cancel POST shop /cancel',
          'world verify cancel POST shop /cancel verified',
          'world fire cancel fired In Temporal',
        ],
      );
    });
    const [held, action] = await Promise.all(
      ['barrier', 'action'].map((kind) => page.locator(`[data-kind=${kind}] .span`).boundingBox()),
    );
    assert.ok(action.x >= held.x && action.width <= held.width);
    const { timing } = (await env.get('/timeline')).events.find(({ kind }) => kind === 'action_ok');
    await shows(
      page.locator('[data-kind=action] .took'),
      timing.duration_ms < 1000 ? RegExp(`^${timing.duration_ms} ms$`) : / s$/,
    );
    assert.equal(
      await page.getByRole('link', { name: 'Workflow in Temporal' }).getAttribute('href'),
      `${stack.temporalUi}/namespaces/default/workflows/${encodeURIComponent(env.declared.workflow_id)}`,
    );

    await button(page, 'Agent').click();
    await shows(page.locator('.row .label'), /^GET shop \/ → 200 \(default\)$/);
  });

  it("opens a tool call by keyboard, and shows the agent's text as text", async () => {
    const server = await startMcpServer({ note: ({ text }) => `saved ${text}` });
    const env = await stack.newEnv({ servers: { notes: { url: server.url } } });
    await env.call('note', { text: MARKUP });
    const page = await open(`/envs/${env.id}`);
    await shows(page.locator('.row'), /^\S+ agent tool call note \(default\): the tool answered [\d.]+ m?s$/);
    await button(page, 'World').focus();
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shows(page.locator('.row pre'), /"text": "<img src=x .*"text": "saved <img src=x /);
    assert.equal(await page.locator('main img, #injected').count(), 0);
  });

  it('explains near misses, moves the clock, and reports a failed run as invalid until it is reset', async () => {
    const env = await stack.newEnv(shop);
    await env.register(
      { id: 'second-page', when: { ...onHome, where: { 'args.page': { equals: 2 } } }, actions: [post('/cancel')] },
      { id: 'reminder', when: { type: 'time', at: 'P3D' }, actions: [post('/refuse')] },
    );
    await env.visit('/shop/?page=two');
    const page = await open(`/envs/${env.id}/triggers`);
    const card = (id) => page.locator('.card', { has: page.getByRole('heading', { name: id }) });
    await shows(card('second-page'), /armed 0 fires .*GET shop \/ → 200 \(default\) .*args\.page 2 a string/);

    await button(page, 'Set the clock').click();
    await page.getByLabel('Time (UTC)').fill('2030-05-06T09:00');
    await button(page, 'Set').click();
    const reads = (time) => page.locator(`time[datetime="${time}"]`).waitFor();
    await reads('2030-05-06T09:00:00Z');
    await page.getByLabel('Unit').selectOption('days');
    await button(page, 'Advance').dblclick();
    await reads('2030-05-07T09:00:00Z');
    await shows(page.locator('.clock'), /frozen · next event .*2030/);
    await button(page, 'Next event').click();
    await reads('2030-05-09T09:00:00Z');
    await shows(card('reminder'), /^reminder failed/);

    await button(page, 'Settle').click();
    await shows(page.getByRole('dialog'), /invalid .*reminder: action 0 \(POST shop \/refuse\) was refused/);
    await page.keyboard.press('Escape');
    await page.getByRole('dialog', { includeHidden: true }).waitFor({ state: 'detached' });
    assert.equal(await page.locator(':focus').innerText(), 'Settle');
    await button(page, 'Reset').click();
    await button(page.getByRole('dialog'), 'Reset').click();
    await shows(card('reminder'), /^reminder armed/);
  });

  it("makes a rollout, tells the agent's changes from the world's, and deletes it", async () => {
    const site = await spawnExample('booking');
    atExit(site.kill);
    const actions = [post('/api/stays/1/cancel', { as: 'host', body: { reason: MARKUP } })];
    const env = await stack.newEnv({
      websites: { shop: { url: site.url, roleKey: ROLE_KEY } },
      triggers: [{ id: 'host-cancels', when: onHome, barrier: { at: 'provoking_call' }, actions }],
    });
    const page = await open(`/envs/${env.id}`);
    await button(page, 'New rollout').click();
    await shows(page.locator('.facts'), RegExp(`Copy of ${env.id}`));
    await page.getByRole('link', { name: 'Site state' }).click();
    await shows(page.locator('main'), /Nothing has changed/);

    const home = await page.getByRole('link', { name: 'Open shop' }).getAttribute('href');
    await (await fetch(home)).text();
    const body = JSON.stringify({ listing_id: 2, check_in: '2040-05-14', check_out: '2040-05-17' });
    await fetch(`${home}api/stays`, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
    await lookAgain(page);
    await shows(page.locator('.change').first(), /^stays 1 changed by world status "confirmed" → "cancelled" .*<img/);
    await shows(page.locator('.change').last(), /^stays \d+ added by agent .*check_in "2040-05-14"/);

    await button(page, 'Delete').click();
    await button(page.getByRole('dialog'), 'Delete').click();
    await shows(page.locator('main'), /No rollouts/);
  });

  it('says when it is loading, when an env is unknown, and when what it shows is stale', async () => {
    const env = await stack.newEnv({ ...shop, triggers: [{ id: 'kept', when: onHome, actions: [] }] });
    const page = await open('/envs/nobody');
    await shows(page.getByRole('alert'), /unknown env 'nobody'/);

    const waiting = [];
    await page.route('**/triggers/explain', (route) => waiting.push(route));
    await open(`/envs/${env.id}/triggers`);
    await eventually(() => assert.equal(waiting.length, 1));
    await shows(page.getByRole('status'), /Loading/);
    await waiting[0].continue();
    await shows(page.locator('h2'), /kept/);

    await page.route('**/triggers/explain', (route) => route.abort());
    await lookAgain(page);
    await shows(page.locator('main'), /not answering.* out of date.* kept/);
    await page.unrouteAll();
    await lookAgain(page);
    await page.getByRole('alert').waitFor({ state: 'detached' });
  });

  it('reads nothing while its tab is hidden, so that a rollout can expire', async () => {
    const page = await open(`/envs/${(await stack.newEnv()).id}`);
    await shows(page.locator('.timeline'), /Nothing has happened yet/);
    const setHidden = (value) =>
      page.evaluate((value) => void Object.defineProperty(document, 'hidden', { value, configurable: true }), value);
    await setHidden(true);
    await page.evaluate(() => performance.clearResourceTimings());
    const hiddenAt = await page.evaluate(() => performance.now());
    await lookAgain(page);
    await sleep(1200);
    const requests = await page.evaluate(() => performance.getEntriesByType('resource').map((entry) => entry.toJSON()));
    // A reading that had begun may still fetch its page.
    const begun = requests.filter(({ name, startTime }) => startTime > hiddenAt && !name.endsWith('limit=100'));
    assert.deepEqual(begun, []);
    await setHidden(false);
    await Promise.all([page.waitForRequest(/timeline/), lookAgain(page)]);
  });

  it('follows the dark mode of the system', async () => {
    const page = await open('/envs');
    const isDark = async (colorScheme) => {
      await page.emulateMedia({ colorScheme });
      const { backgroundColor, color } = await page.evaluate(() => ({ ...getComputedStyle(document.body) }));
      return Number(/\d+/.exec(backgroundColor)) < Number(/\d+/.exec(color));
    };
    assert.deepEqual([await isDark('dark'), await isDark('light')], [true, false]);
  });
});
