import assert from 'node:assert/strict';
import { consoleApp } from '../../console/server.ts';
import { newPage } from '../support/browser.ts';
import { send, TOKEN } from '../support/stack.ts';
import { serve, startSite } from '../support/upstreams.ts';
import { button, consoleStack, shows } from './support.ts';

describe('signing in to the console', () => {
  let stack, page;
  before(async () => {
    [stack, page] = await Promise.all([consoleStack(), newPage()]);
  });
  after(() => page.close());

  it('serves the page under a strict policy, and the API only with the token', async () => {
    const { status, headers, body } = await send(stack.url);
    assert.equal(status, 200);
    assert.match(headers.get('content-security-policy'), /^default-src 'none'; .*frame-ancestors 'none'/);
    assert.doesNotMatch(headers.get('content-security-policy'), /unsafe|\*/);
    const settings = await send(`${stack.url}/settings.json`);
    assert.ok(!JSON.stringify([body, settings.body]).includes(TOKEN));
    for (const path of ['/api/envs', '/api/automations', '/timeline'])
      assert.equal((await send(stack.url + path)).status, 401, path);
  });

  it('offers a form, refuses a wrong token, and takes one pasted with spaces', async () => {
    await page.goto(`${stack.url}/#/rollouts`);
    await page.getByLabel('Control token').fill('wrong');
    await page.keyboard.press('Enter');
    await shows(page.getByRole('alert'), /That is not the control token/);
    await page.getByLabel('Control token').fill(` ${TOKEN} `);
    await page.keyboard.press('Enter');
    await shows(page.locator('h1'), /^Rollouts$/);
    await button(page, 'Sign out').click();
    await shows(page.locator('h1'), /Sign in/);
    assert.equal(await page.evaluate(() => localStorage.length), 0);
  });

  it("signs in by the link, and leaves the token in no address, cookie or site's storage", async () => {
    const requests = [];
    page.on('request', (request) => requests.push(request));
    await page.goto(stack.url + stack.signInPath);
    await button(page, 'Sign out').waitFor();
    await page.goto(`${stack.url}/#token=stale`);
    await page.waitForURL(`${stack.url}/#/`);
    assert.ok(requests.every((request) => request.url().startsWith(stack.url) && !request.url().includes(TOKEN)));
    assert.deepEqual(await page.context().cookies(), []);

    const env = await stack.newEnv({ websites: { shop: { url: (await startSite()).url } } });
    await page.goto(`${env.url}/website/shop/`);
    assert.equal(await page.evaluate(() => localStorage.length), 0);
    await page.goBack();
    await button(page, 'Sign out').waitFor();
  });

  it('takes a token with any characters, and asks again once it is refused', async () => {
    const token = 'a+b/c=&d#e%f';
    let accepted = token;
    const api = async (ctx) => {
      ctx.status = ctx.get('authorization') === `Bearer ${accepted}` ? 404 : 401;
    };
    const { callback, signInPath } = consoleApp({ api, token, namespace: 'default' });
    await page.goto((await serve(callback)).url + signInPath);
    await button(page, 'Sign out').waitFor();
    accepted = 'another';
    await shows(page.getByRole('alert'), /\S/);
    await page.evaluate(() => location.assign('#/rollouts'));
    await shows(page.getByRole('alert'), /no longer accepted/);
  });
});
