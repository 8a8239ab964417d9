import assert from 'node:assert/strict';
import { newPage } from '../support/browser.ts';
import { cleanUp, EXT, folderWith, inRollout, isWallTime, startClock, startSite } from './support.ts';

const THEN = '2031-05-06T07:08:09.000Z';
const PAGE = '<!doctype html><!-- <head> --><html><head><script>window.first = Date.now()</script></head></html>';

const start = (options = {}) =>
  startSite({ static: folderWith({ 'index.html': PAGE, 'a.css': '' }), ...options }, (api) =>
    api.get('/api/now', ({ now }) => now()),
  );

describe('site time', () => {
  afterEach(cleanUp);

  it('follows the clock at once, in handlers and on every response', async () => {
    const [site, clock] = [await start(), await startClock('2040-01-01T00:00:00.123456Z')];
    assert.equal((await site.sync(clock.url)).json.gateway_virtual_time, clock.time);
    assert.equal((await site.get('/api/now')).json, '2040-01-01T00:00:00.123Z');
    clock.time = THEN;
    for (const path of [
      '/',
      '/a.css',
      '/api/now',
      '/api/now/',
      '/api/none',
      '/agentenv',
      '/.well-known/agent-env.json',
    ]) {
      assert.equal((await site.get(path)).headers['x-universe-now'], THEN, path);
    }
    await site.sync('');
    assert.ok(isWallTime((await site.get('/api/now')).json));
  });

  it('gives each rollout its own clock, which a restore keeps', async () => {
    const [site, rollout] = [await start(), inRollout('one')];
    await site.sync((await startClock(THEN)).url, rollout);
    await site.post(`${EXT}/restore`, {}, rollout);
    assert.equal((await site.get('/api/now', rollout)).json, THEN);
    assert.ok(isWallTime((await site.get('/api/now')).json));
  });

  it('never guesses the time while its clock is down', async () => {
    const [site, clock, broken] = [await start(), await startClock(THEN), await startClock('noon')];
    await site.sync(clock.url);
    assert.equal((await site.sync(broken.url)).json.error.code, 'extension_failed');
    assert.equal((await site.get('/api/now')).json, THEN);
    clock.status = 500;
    assert.equal((await site.get('/api/now')).json.code, 'clock_unavailable');
    assert.equal((await site.get('/.well-known/agent-env.json')).status, 200);
    assert.equal((await site.get('/api/health')).status, 200);
    clock.status = 404;
    assert.ok(isWallTime((await site.get('/api/now')).json));
  });

  it('leaves pages alone without clockPatch', async () => {
    assert.equal((await (await start()).get('/')).text.replace(/<base[^>]*>/, ''), PAGE);
  });

  describe('in Chromium', () => {
    let page;
    before(async () => {
      page = await newPage();
    });
    after(() => page.close());

    async function open(clock) {
      const site = await start({ clockPatch: true });
      await site.sync(clock.url);
      await page.goto(site.url);
    }

    /** The page's Date milliseconds per real one. */
    const rateInPage = () =>
      page.evaluate(`(async () => {
        const [real, date] = [performance.now(), Date.now()];
        await new Promise((resolve) => setTimeout(resolve, 50));
        return (Date.now() - date) / (performance.now() - real);
      })()`);

    it('freezes Date, whether or not the clock states its rate', async () => {
      for (const rate of [0, undefined]) {
        await open(await startClock(THEN, rate));
        assert.equal(await rateInPage(), 0);
        assert.deepEqual(await page.evaluate('[first, Date.now(), +new Date()]'), Array(3).fill(Date.parse(THEN)));
      }
    });

    it('keeps the rest of Date as it is', async () => {
      await open(await startClock(THEN, 0));
      const seen = await page.evaluate(`[
        Date().includes('2031'), +new Date(5), Date.UTC(1970, 0, 1), Date.parse('1970-01-01T00:00:01Z'),
        new Date() instanceof Date, new (class Later extends Date {})().constructor.name,
        new Intl.DateTimeFormat('en', { year: 'numeric' }).format(), document.compatMode]`);
      assert.deepEqual(seen, [true, 5, 0, 1000, true, 'Later', '2031', 'CSS1Compat']);
    });

    it('runs fast, and follows a jump at the next fetch or XHR', async () => {
      const clock = await startClock(THEN, 3600);
      await open(clock);
      const rate = await rateInPage();
      assert.ok(rate > 100 && rate < 3700, `${rate}`);
      Object.assign(clock, { time: '2020-01-01T00:00:00.000Z', rate: 0 });
      assert.equal(await page.evaluate("fetch('api/now').then(() => new Date().toISOString())"), clock.time);
      clock.time = THEN;
      const afterXhr = `new Promise((resolve) => {
        const request = new XMLHttpRequest();
        request.onload = () => resolve(new Date().toISOString());
        request.open('GET', 'api/now');
        request.send();
      })`;
      assert.equal(await page.evaluate(afterXhr), THEN);
    });
  });
});
