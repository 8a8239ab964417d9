// Ordinary sites, as a browser uses them.
import assert from 'node:assert/strict';
import { shop } from '../gateway/shop.ts';
import { newPage } from '../support/browser.ts';
import { sendRaw } from '../support/raw.ts';
import { send, sharedStack, troubles } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';

const serving = (type, text) => (_, res) => res.writeHead(200, { 'content-type': type }).end(text);

const ROUTES = {
  'GET /': serving(
    'text/html',
    '<link rel=stylesheet href=/static/app.css><form method=post action=/save><button>Save</button></form>',
  ),
  'GET /static/app.css': serving('text/css', 'button { color: rgb(1, 2, 3) }'),
  // Frameworks differ in which of the two they take for their own host.
  'POST /save': ({ headers: { origin, host, 'x-forwarded-host': forwarded } }, res) => {
    const isOwn = [host, forwarded].every((own) => origin === `http://${own}`);
    return res
      .writeHead(isOwn ? 200 : 403, { 'content-type': 'text/html', refresh: `0; url=http://${host}/receipt` })
      .end();
  },
  'GET /receipt': serving('text/html', '<h1>Saved</h1>'),
};

describe('an ordinary site', () => {
  it('works under the prefix and under its host name, and still refuses a foreign origin', async () => {
    const { env } = await shop(ROUTES);
    const rollout = await env.rollout();
    const page = await newPage();
    for (const root of [rollout.created.sites.shop, rollout.created.hosts.shop]) {
      await page.goto(root);
      assert.equal(await page.evaluate("getComputedStyle(document.querySelector('button')).color"), 'rgb(1, 2, 3)');
      const saved = page.waitForResponse(`${root}save`);
      await page.click('button');
      assert.equal((await saved).status(), 200);
      await page.waitForURL(`${root}receipt`);
    }
    await page.close();
    assert.equal(
      (await rollout.visit('/shop/save', { method: 'POST', headers: { origin: 'http://other.test' } })).status,
      403,
    );
    assert.deepEqual(await troubles(rollout), []);
  });

  it('works under the prefix even if it asks browsers not to name its pages, and still hides them from others', async () => {
    const elsewhere = await startSite();
    const { site, env } = await shop({
      ...ROUTES,
      'GET /': ({ query }, res) =>
        res
          .writeHead(200, { 'content-type': 'text/html', 'referrer-policy': query.policy })
          .end(`<img src=${elsewhere.url}/a.png><form method=post action=/save><button>Save</button></form>`),
    });
    const page = await newPage();
    const root = `${env.url}/website/shop/`;
    for (const policy of ['no-referrer', 'origin', 'no-referrer, strict-origin']) {
      await page.goto(`${root}?policy=${policy}`);
      await page.click('button');
      await page.waitForURL(`${root}receipt`);
    }
    await page.close();
    assert.equal(site.at('/save').length, 3);
    const origin = new URL('/', root).href;
    assert.deepEqual(
      elsewhere.requests.map(({ headers }) => headers.referer),
      [undefined, origin, origin],
    );
  });

  it('has its own address rewritten in every header', async () => {
    const { site, env } = await shop({
      'GET /': (_, res) =>
        res
          .writeHead(200, {
            link: `</a.css>; rel=preload, <${site.url}/2?x=1>; rel=next, <https://other.test/>`,
            'content-location': '/here',
            refresh: "5;URL='/later'",
            'x-next': `see http://localhost:${site.port}/more or ${site.url}1/`,
            'access-control-allow-origin': site.url,
          })
          .end(),
    });
    const { headers } = await sendRaw(env, '/website/shop/');
    const { origin, pathname: prefix, href } = new URL(`${env.url}/website/shop`);
    assert.deepEqual(
      [
        headers.link,
        headers['content-location'],
        headers.refresh,
        headers['x-next'],
        headers['access-control-allow-origin'],
      ],
      [
        `<${prefix}/a.css>; rel=preload, <${href}/2?x=1>; rel=next, <https://other.test/>`,
        `${prefix}/here`,
        `5;URL='${prefix}/later'`,
        `see ${href}/more or ${site.url}1/`,
        origin,
      ],
    );
  });

  it('is told of its host name when a path from the root cannot be traced to it', async () => {
    const { status, body } = await send(`${(await sharedStack()).gateway.url}/static/app.css`);
    assert.deepEqual([status, body.error.endsWith('<app>--<env>.localhost')], [401, true]);
  });
});

it('a rollout is marked when its browser has been in another under the prefix, and not under host names', async () => {
  const { env } = await shop(ROUTES);
  const rollouts = await Promise.all([1, 2, 3, 4].map(() => env.rollout()));
  const page = await newPage();
  const found = [];
  for (const [at, { created }] of rollouts.entries()) {
    await page.goto(created[at < 2 ? 'hosts' : 'sites'].shop);
    found.push(await page.evaluate("[localStorage.note ?? null, localStorage.note = 'seen'][0]"));
  }
  await page.close();
  assert.deepEqual(found, [null, null, null, 'seen']);
  assert.deepEqual(await Promise.all(rollouts.map(troubles)), [[], [], [], ['browser_shared scenario']]);
});
