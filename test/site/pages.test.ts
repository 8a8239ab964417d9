import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { newPage } from '../support/browser.ts';
import { cleanUp, folderWith, startSite, underPrefix } from './support.ts';

const FILES = {
  'outside.txt': 'private',
  'pages/index.html': '<!doctype html><script src="assets/a.js"></script><script src="/assets/b.js"></script>',
  'pages/assets/a.js': 'window.relative = true',
  'pages/assets/b.js': 'window.rooted = true',
  'pages/help/index.html': 'help',
  'pages/about.html': 'about',
  'pages/.hidden': 'private',
};

function start(options = {}) {
  const folder = folderWith(FILES);
  symlinkSync(join(folder, 'outside.txt'), join(folder, 'pages/link.txt'));
  return startSite({ static: join(folder, 'pages'), ...options });
}

describe('site pages', () => {
  afterEach(cleanUp);

  it('serves files, folders and the index fallback', async () => {
    const site = await start();
    assert.match((await site.get('/assets/a.js')).headers['content-type'], /javascript/);
    assert.equal((await site.get('/help/')).text, 'help');
    assert.equal((await site.get('/help')).headers.location, `${site.url}/help/`);
    assert.match((await site.get('/orders/7')).text, /assets\/a\.js/);
  });

  it('has no page for the API, missing assets, or files that are not its own', async () => {
    const site = await start();
    for (const path of [
      '/api',
      '/api/x',
      '/none.js',
      '/agentenv/x',
      '/.hidden',
      '/link.txt',
      '/..%2Foutside.txt',
      '/%00.txt',
    ]) {
      assert.equal((await site.get(path)).json?.code, 'not_found', path);
    }
  });

  it('serves a file at one address, and redirects or refuses the others', async () => {
    const site = await start();
    const redirects = {
      '/index.html': '/',
      '/index%2Ehtml?a=1': '/?a=1',
      '/index.html/': '/',
      '/help/index.html': '/help/',
      '/about.html/': '/about.html',
      '/assets/a.js/': '/assets/a.js',
    };
    for (const [path, address] of Object.entries(redirects)) {
      const { status, headers } = await site.raw('GET', path);
      assert.deepEqual([status, headers.location], [307, site.url + address], path);
    }
    for (const path of [
      '//',
      '//about.html',
      '/%2Findex.html',
      '/%2F',
      '/help//',
      '/help%2F',
      '/assets%2Fa.js',
      '/%61pi/x',
    ]) {
      assert.equal((await site.raw('GET', path)).status, 404, path);
    }
    for (const path of ['/./', '/x/../about.html', '/help/%2e%2e/', '/help\\', '/#', '/%', `${site.url}/`]) {
      assert.equal((await site.raw('GET', path)).json.code, 'invalid_path', path);
    }
    assert.equal((await site.raw('GET', '/%61bout.html')).text, 'about');
    assert.match((await site.raw('GET', '/search/a%2Fb/')).text, /doctype/);
  });

  it('asks a mounted app before it falls back', async () => {
    const site = await start({ mount: (ctx) => ctx.path === '/extra' && Object.assign(ctx, { body: 'mounted' }) });
    assert.equal((await site.get('/extra')).text, 'mounted');
    assert.match((await site.get('/other')).text, /doctype/);
  });

  it('loads assets on a nested path, at the root and under a prefix', async () => {
    const [site, page] = [await start(), await newPage()];
    for (const root of [site.url, await underPrefix(site, '/envs/e1/website/shop')]) {
      await page.goto(`${root}/orders/7/items`);
      assert.deepEqual(await page.evaluate('[window.relative, window.rooted]'), [true, true], root);
    }
    await page.goto(`${await underPrefix(site, '/unannounced', {})}/orders/7/items`);
    assert.equal(await page.evaluate('window.relative'), true);
    await page.close();
  });
});
