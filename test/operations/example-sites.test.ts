import assert from 'node:assert/strict';
import { cleanUp, spawnExample, startClock, underPrefix } from '../site/support.ts';
import { newPage } from '../support/browser.ts';
import { gate } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const PHONE = { viewport: { width: 320, height: 640 } };

describe('the example sites, in a browser', () => {
  let page;
  afterEach(() => Promise.all([page.close(), cleanUp()]));

  async function open(name, path = '', env?) {
    const site = await spawnExample(name, env);
    page = await newPage(PHONE);
    await page.goto(`${await underPrefix(site, `/website/${name}`)}/${path}`);
    return site;
  }
  const shows = (selector, pattern) => eventually(async () => assert.match(await page.innerText(selector), pattern));

  describe('booking', () => {
    const CHALET = 'search?city=Innsbruck&check_in=2030-06-01&check_out=2030-06-03';

    it('charges what the card says, after the dates were changed without Search', async () => {
      await open('booking', CHALET);
      await shows('.listing', /€420 for 2 nights/);
      await page.fill('[name=check_out]', '2030-06-15');
      assert.match(await page.innerText('.listing'), /€2,940 for 14 nights/);
      await page.click('button:text("Book")');
      await shows('[data-stay="5"]', /1\s*–\s*15 Jun 2030.*€2,940/s);
    });

    it('refuses what is in the past by its own clock', async () => {
      const clock = await startClock('2030-06-02T10:00:00Z', 0);
      const site = await open('booking');
      await site.sync(clock.url);
      await page.goto(page.url() + CHALET);
      await shows('#message', /Check-in cannot be in the past/);
      const trip = { listing_id: 8, check_in: '2030-06-01', check_out: '2030-06-03' };
      assert.equal((await site.post('/api/stays', trip)).status, 400);
      assert.equal((await site.post('/api/stays', { ...trip, check_in: '2030-06-02' })).status, 201);
      assert.equal((await site.send('DELETE', '/api/stays/1')).status, 409);
    });

    it('shows a refusal on screen, and keeps the nav clear of the logo on a phone', async () => {
      const site = await open('booking', 'search?check_in=2030-06-01&check_out=2030-06-03');
      const [logo, nav] = await Promise.all(['.brand', 'nav'].map((part) => page.locator(part).boundingBox()));
      assert.ok(nav.x >= logo.x + logo.width + 8 || nav.y >= logo.y + logo.height);
      assert.equal(await page.evaluate('document.documentElement.scrollWidth'), PHONE.viewport.width);

      await shows('.listing:last-child', /Chalet/);
      await site.post('/api/stays', { listing_id: 8, check_in: '2030-06-01', check_out: '2030-06-03' });
      await page.click('.listing:last-child button');
      await shows('#message', /not free/);
      const { y, height } = await page.locator('#message').boundingBox();
      assert.ok(y >= 0 && y + height <= PHONE.viewport.height);
    });

    it("lets a guest cancel their own stay, which frees its nights, and no one else's", async () => {
      const site = await open('booking');
      await page.click('[data-stay="2"] summary');
      await page.click('[data-stay="2"] button');
      await shows('[data-stay="2"]', /Cancelled.*Refunded/s);
      assert.doesNotMatch(await page.innerText('[data-stay="2"]'), /Your host|Cancel this stay/);
      const again = { listing_id: 5, check_in: '2030-07-02', check_out: '2030-07-07' };
      assert.equal((await site.post('/api/stays', again)).status, 201);
      assert.equal((await site.send('DELETE', '/api/stays/4')).status, 404);
    });
  });

  describe('notes', () => {
    const [FLOUR, OVEN] = ['Order flour before Friday.', 'The left oven runs 15 degrees hot.'];
    const lists = (...texts) =>
      eventually(async () => assert.deepEqual(await page.locator('li p').allInnerTexts(), texts));

    it('takes a double click as one, whether the site is quick or slow', async () => {
      const site = await open('notes');
      await page.click('li:first-child .delete');
      await lists(OVEN);
      await page.locator('.delete').hover();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });

      const { open: answer, opened } = gate();
      await page.route('**/api/notes', (route) => opened.then(() => route.continue()));
      await page.fill('[name=text]', 'Once');
      await page.dblclick('button:text("Add")');
      await page.press('[name=text]', 'Enter');
      answer();
      await lists(OVEN, 'Once');
      assert.equal((await site.get('/api/notes')).json.notes.length, 2);
    });

    it("edits a note of the user's own, and refuses a blank one", async () => {
      const site = await open('notes');
      await page.click('li:first-child .edit');
      assert.equal(await page.inputValue('li input'), FLOUR);
      await page.fill('li input', '   ');
      await page.click('button:text("Save")');
      await shows('#problem', /A note cannot be blank/);
      await page.fill('li input', 'Order <rye>');
      await page.click('button:text("Save")');
      await lists('Order <rye>', OVEN);
      assert.equal((await site.post('/api/notes', { text: ' \n' })).status, 400);
      assert.equal((await site.send('PATCH', '/api/notes/3', { text: 'Mine now' })).status, 404);
    });

    it("does not show one user's draft to the next", async () => {
      await open('notes');
      await page.fill('[name=text]', 'My secret recipe');
      await page.click('text=Sign out');
      await page.fill('[name=user]', 'gardener');
      await page.click('button:text("Sign in")');
      await lists('Sow the beans after the last frost.');
      assert.equal(await page.inputValue('[name=text]'), '');
    });
  });
});
