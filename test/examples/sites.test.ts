import assert from 'node:assert/strict';
import { checkSite } from '../../site/index.ts';
import { as, cleanUp, ROLE_KEY, spawnExample, underPrefix } from '../site/support.ts';
import { newPage } from '../support/browser.ts';

async function assertConforms(site) {
  const { checks } = await checkSite(site.url, { strict: true, roleKey: ROLE_KEY });
  assert.deepEqual(
    checks.filter(({ status }) => status !== 'pass'),
    [],
  );
}

describe('the example sites', () => {
  afterEach(cleanUp);

  it('booking conforms, and lets a guest rebook a stay that its host cancelled', async () => {
    const site = await spawnExample('booking');
    await assertConforms(site);
    assert.equal((await site.post('/api/stays/1/cancel')).status, 403);
    assert.equal((await site.get('/api/stays/4')).status, 404, "another guest's stay");
    await site.post('/api/stays/1/cancel', { reason: '<b>Flood</b>' }, as('host'));

    const page = await newPage();
    await page.goto(`${await underPrefix(site, '/envs/e1/website/booking')}/`);
    assert.match(await page.innerText('[data-stay="1"]'), /Cancelled.*<b>Flood<\/b>/s);
    await page.click('text=Find another place');
    await page.click('button:text("Book")');
    assert.match(await page.innerText('[data-stay="5"]'), /Confirmed.*Garden studio.*€384/s);
    await page.close();

    const trip = { listing_id: 2, check_in: '2030-05-17', check_out: '2030-05-19' };
    assert.equal((await site.post('/api/stays', trip)).status, 409);
    assert.equal((await site.post('/api/stays', { ...trip, check_in: '2030-05-19' })).status, 400);
    assert.equal((await site.post('/api/stays', { ...trip, check_in: '2030-05-18' })).status, 201);
  });

  it("notes conforms, and keeps each user's notes apart", async () => {
    const site = await spawnExample('notes');
    await assertConforms(site);
    const page = await newPage();
    await page.goto(`${await underPrefix(site, '/website/notes')}/`);
    await page.click('text=Sign out');
    await page.fill('[name=user]', 'gardener');
    await page.click('button:text("Sign in")');
    await page.fill('[name=text]', 'Buy <twine>');
    await page.click('button:text("Add")');
    await page.waitForSelector('li:nth-child(2)');
    assert.deepEqual(await page.locator('li p').allInnerTexts(), [
      'Sow the beans after the last frost.',
      'Buy <twine>',
    ]);
    await page.close();

    assert.equal((await site.send('DELETE', '/api/notes/4')).status, 404);
    assert.equal((await site.send('DELETE', '/api/notes/1')).status, 204);
    assert.equal((await site.get('/api/admin/notes')).status, 403);
    assert.deepEqual(
      (await site.get('/api/admin/notes', as('admin'))).json.notes.map(({ id }) => id),
      [2, 3, 4],
    );
  });
});
