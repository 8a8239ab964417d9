import assert from 'node:assert/strict';
import { appendBatch, serialise } from '../../store/envs/journal.ts';
import { button, consoleStack, leavePage, lookAgain, open, shows } from '../console/support.ts';
import { gate, startMcpServer, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { assertReadable, BARRIER, link, on, pictures, post } from './console-support.ts';

describe('the console on the second day', () => {
  let stack, shop, slow;
  before(async () => {
    stack = await consoleStack();
    const site = await startSite({
      'POST /slow': () => slow.opened.then(() => ({})),
      'POST /orders/13': (_, response) => response.writeHead(404).end(`no such order ${'at all '.repeat(20)}`),
      'GET /stay': () => ({ status: 'confirmed' }),
    });
    shop = { websites: { shop: { url: site.url, allowShared: true } } };
  });
  beforeEach(() => {
    slow = gate();
  });
  afterEach(() => {
    slow.open();
    return leavePage();
  });

  const labels = (page) => page.locator('.row .label');
  const notifying = (id, path) => ({ id, when: on(path, { repeat: true }), actions: [] });
  const visitMany = (env, count, path) => Promise.all(Array.from({ length: count }, () => env.visit(path)));

  it('finds the one fire that failed among many, by link, filter, trigger and search', async () => {
    const order = { id: 'order', when: on('/order', { repeat: true }), actions: [post('/orders/${args.n}')] };
    const env = await stack.newEnv({ ...shop, triggers: [order, notifying('noise', '/')] });
    for (const n of [1, 13, 2]) await env.visit(`/shop/order?n=${n}`).then(env.settle);
    await visitMany(env, 120, '/shop/');
    await env.settle();

    const page = await open(`/envs/${env.id}/triggers`);
    await shows(page.locator('.page-head'), /1 problem/);
    const card = page.locator('.card', { has: page.getByRole('heading', { name: 'order' }) });
    await shows(card, /armed, with problems .*was refused \(HTTP 404\)/);
    await pictures(page, 'triggers');
    await page.getByLabel('Find a trigger').fill('NOI');
    await shows(page.locator('h2'), /^noise$/);

    await button(page, 'Settle').click();
    await page.getByRole('dialog').waitFor();
    await pictures(page, 'settle');
    await page.getByRole('dialog').getByRole('link').click();
    const failed = /order POST shop \/orders\/\S+ failed: shop answered HTTP 404 order failed at action 0$/;
    await shows(page.locator('.row[aria-current] .label'), failed);
    assert.equal(await page.getByRole('dialog').count(), 0);
    await pictures(page, 'problem-row');

    await button(page, await page.locator('.chip').getAttribute('aria-label')).click();
    await shows(labels(page), /^(noise [^:]+)+$/);
    await button(page, 'Failures').click();
    await shows(labels(page), RegExp(`^${failed.source}`));
    await button(page, 'All').click();
    await page.getByLabel('Search the timeline').fill('http 404');
    await shows(labels(page), /^order POST \S+ \S+ failed: shop answered HTTP 404$/);

    await link(page, 'Triggers').click();
    await link(card, 'Its rows').click();
    await shows(labels(page), /^order registered (?!.*noise).* fired \(2 times\)$/);
  });

  it('shows the action that landed, and what its verify wanted and got', async () => {
    const verify = { http: { app: 'shop', path: '/stay' }, extract: 'status', predicate: { equals: 'cancelled' } };
    const triggers = [{ id: 'cancel', when: on('/'), barrier: BARRIER, actions: [post('/cancel', { verify })] }];
    const env = await stack.newEnv({ ...shop, triggers });
    await env.visit('/shop/');
    const page = await open(`/envs/${env.id}`);
    await shows(page.locator('[data-kind=action] .what'), /^cancel POST shop \/cancel → 200$/);
    const row = page.locator('[data-kind=verify]');
    await shows(row, /failed its verify: it wanted "status" in GET shop \/stay to be "cancelled", and got "confirmed"/);
    await assertReadable(row);
    await pictures(page, 'verify');

    await page.evaluate(() => document.documentElement.style.setProperty('font-size', '200%'));
    await assertReadable(row);
    await pictures(page, 'large-text');
    await page.evaluate(() => document.documentElement.style.removeProperty('font-size'));
  });

  it('shows a barrier and an action while they run, and what a reset waits for', async () => {
    const triggers = [{ id: 'lag', when: on('/'), barrier: BARRIER, actions: [post('/slow')] }];
    const env = await stack.newEnv({ ...shop, triggers });
    const visit = env.visit('/shop/').catch(() => {});
    const page = await open(`/envs/${env.id}`);
    await shows(page.locator('.what'), /running lag holding GET shop \/ running lag POST shop \/slow$/);
    await pictures(page, 'running');

    await button(page, 'Reset').click();
    const dialog = page.getByRole('dialog');
    await shows(dialog, /It will wait for POST shop \/slow \(lag\) to end/);
    await button(dialog, 'Reset').click();
    await shows(page.locator('.caution'), /A reset is under way/);
    await shows(dialog, /\? The reset has begun, and waits for POST shop \/slow \(lag\) to end\..* Close$/);
    await pictures(page, 'resetting');
    slow.open();
    await shows(page.locator('.notice'), /^(Reset|Back at the start)/);
    await shows(labels(page), /^lag registered$/);
    await visit;
  });

  it('keeps its page in the address, and goes to the newest row after Newest or a reset', async () => {
    const env = await stack.newEnv({ ...shop, triggers: [notifying('each', '/')] });
    await visitMany(env, 120, '/shop/');
    await env.settle();
    const page = await open(`/envs/${env.id}`);
    await shows(labels(page), /120 times\)$/);
    await button(page, 'Older').click();
    await shows(labels(page), /^(?!.*120 times)each/);
    const older = await labels(page).allInnerTexts();
    await page.reload();
    await eventually(async () => assert.deepEqual(await labels(page).allInnerTexts(), older));

    await page.locator('.row').first().scrollIntoViewIfNeeded();
    await button(page, 'Newest').click();
    await shows(labels(page), /120 times\)$/);
    assert.equal(await page.locator('.rows').evaluate((rows) => rows.scrollTop), 0);

    await button(page, 'Older').click();
    await env.post('/reset');
    await env.visit('/shop/');
    await shows(page.locator('.timeline'), /^Live .* each fired/);
  });

  it("gives a tool call's outcome from another page, and draws lines of kinds that it does not know", async () => {
    const server = await startMcpServer({
      wait: () => slow.opened.then(() => Promise.reject(new Error('no'))),
    });
    const env = await stack.newEnv({ servers: { tools: { url: server.url } } });
    const waiting = env.call('wait');
    const page = await open(`/envs/${env.id}`);
    await shows(labels(page), /^wait \(default\): no answer so far$/);
    const [{ ref }] = (await stack.gateway.db.query('select ref from envs where id = $1', [env.id])).rows;
    for (let count = 0; count < 110; count++) {
      const line = { event_type: 'knock_refused', timestamp_utc: new Date(), method: 'GET', host: 'far.test' };
      await appendBatch(stack.gateway.db, ref, [serialise({ line })]);
    }
    await shows(page.locator('.row').last(), /agent call failed knock refused: GET far.test$/);
    slow.open();
    await waiting;

    const outcome = /failed wait \(default\): the tool returned an error/;
    await shows(page.locator('.timeline'), outcome);
    await button(page, 'Older').click();
    await shows(page.locator('.timeline'), RegExp(`^Earlier .* 112 trajectory lines .*${outcome.source}`));
    await eventually(async () => assert.ok((await labels(page).count()) < 50));
    await shows(page.locator('.row').first(), outcome);
  });

  it('finds a rollout by its address, keeps the search for Back, and says when its triggers are old', async () => {
    const env = await stack.newEnv({ ...shop, triggers: [notifying('kept', '/'), notifying('edited', '/a')] });
    const [rollout] = await Promise.all([env.rollout(), env.rollout()]);
    const page = await open('/envs');
    const search = page.getByLabel('Find by id');
    await search.fill(`${env.url}/website/shop/`);
    await shows(page.locator('tbody a'), RegExp(`^${env.id}$`));
    await search.fill(rollout.created.hosts.shop);
    await shows(page.locator('tbody a'), RegExp(`^${rollout.id}$`));
    await link(page, rollout.id).click();
    await shows(labels(page), /registered/);
    assert.equal(await page.locator('.caution').count(), 0);

    await env.declare({
      ...shop,
      triggers: [notifying('kept', '/'), notifying('edited', '/b'), notifying('new', '/')],
    });
    await shows(page.locator('.caution'), /It differs in edited, new\./);
    await pictures(page, 'outdated');
    await page.goBack();
    await shows(page.locator('tbody a'), RegExp(`^${rollout.id}$`));
    assert.equal(await search.inputValue(), rollout.created.hosts.shop);

    await rollout.post('/finish');
    await lookAgain(page);
    await link(page, 'an episode').click();
    await shows(page.locator('.facts'), RegExp(`${rollout.id} .* by finish`));
  });

  it('freezes the clock, advances it by Enter, sets it again, and deletes the env', async () => {
    const clock = {
      virtual_time: '2030-05-06T09:00:00Z',
      virtual_seconds_per_real_second: 60,
      time_zone: 'Asia/Tokyo',
    };
    const env = await stack.newEnv({ clock });
    const page = await open(`/envs/${env.id}`);
    await button(page, 'Freeze').click();
    await shows(page.locator('.clock'), /frozen/);
    await button(page, 'Set the clock').click();
    await page.getByLabel('Time (UTC)').fill('2029-01-01T00:00');
    await pictures(page, 'set-clock');
    await button(page, 'Set').click();
    await page.locator('time[datetime="2029-01-01T00:00:00Z"]').waitFor();
    await page.getByLabel('Amount to advance by').press('Enter');
    await page.locator('time[datetime="2029-01-01T01:00:00Z"]').waitFor();
    await button(page, 'Unfreeze').click();
    await shows(page.locator('.clock'), /60× speed/);
    assert.equal((await env.get('/clock/state')).time_zone, 'Asia/Tokyo');

    await button(page, 'Delete').click();
    await button(page.getByRole('dialog'), 'Delete').click();
    await shows(page.locator('h1'), /^Envs$/);
    assert.match((await stack.api('GET', `/api/envs/${env.id}`)).error, /unknown env/);
  });

  it('stops saying that Stagecue does not answer once it does', async () => {
    const env = await stack.newEnv();
    const page = await open(`/envs/${env.id}`);
    await shows(page.locator('.timeline'), /^Live/);
    await page.route('**', (route) => route.abort());
    await button(page, 'Settle').click();
    await shows(page.locator('body'), /Offline .*is not answering.*did not answer/);
    await page.unrouteAll();
    await shows(page.locator('body'), /^(?!.*not answer).* Live /);
  });
});
