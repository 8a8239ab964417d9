import assert from 'node:assert/strict';
import { button, consoleStack, leavePage, open, shows } from '../console/support.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { assertReadable, BARRIER, link, on, pictures, post } from './console-support.ts';

describe('a site that fails, as the API and the console tell it', () => {
  let stack, site;
  before(async () => {
    stack = await consoleStack();
    site = await startSite({
      'POST /500': (_, response) => response.writeHead(500).end('out of order'),
      'POST /hang': (_, response) => response,
      'POST /cut': (_, response) => response.destroy(),
    });
  });
  afterEach(leavePage);

  const envWith = (...triggers) => stack.newEnv({ websites: { shop: { url: site.url } }, record: true, triggers });
  const statusOf = (env) => stack.api('GET', `/api/envs/${env.id}/status`);
  const kindsIn = ({ problems }) => problems.map(({ kind, cause }) => `${kind} ${cause}`);

  async function showsFailure(env, problem, row) {
    const page = await open(`/envs/${env.id}?show=failed`);
    await shows(page.locator('.problems'), problem);
    await shows(page.locator('.row.failed .label'), row);
    await assertReadable(page.locator('main'));
    return page;
  }

  const OF_AN_ACTION = {
    'answers 500': ['/500', /POST shop \/500 failed: shop answered HTTP 500: out of order/],
    hangs: ['/hang', /POST shop \/hang failed: outcome unknown: no answer within 1 s/, 1],
    'cuts the connection': ['/cut', /POST shop \/cut failed: outcome unknown: \w+/],
  };
  for (const [fault, [path, row, timeout_seconds]] of Object.entries<any>(OF_AN_ACTION))
    it(`when it ${fault}, for an action`, async () => {
      const env = await envWith({ id: 'act', when: on('/'), actions: [post(path, { timeout_seconds })] });
      const sent = site.at(path).length;
      assert.equal((await env.visit('/shop/')).status, 200);
      const report = await env.settle();
      assert.deepEqual([report.valid, kindsIn(report)], [false, ['outcome_unknown infrastructure']]);
      assert.deepEqual((await statusOf(env)).problems, report.problems);
      assert.equal(site.at(path).length, sent + 1);
      await showsFailure(env, /^act: action 0 .* may or may not have landed.* Caused by the infrastructure/, row);
    });

  const OF_THE_AGENT = {
    'answers 500': ['/500', 500, /POST shop \/500 → 500 \(default\)/],
    'cuts the connection': ['/cut', 502, /POST shop \/cut → 502 \(default\), as the site gave no answer/],
  };
  for (const [fault, [path, status, row]] of Object.entries<any>(OF_THE_AGENT))
    it(`when it ${fault}, for a write of the agent's that a trigger watches`, async () => {
      const env = await envWith({ id: 'watch', when: on(path), actions: [] });
      assert.equal((await env.visit(`/shop${path}`, { body: {} })).status, status);
      assert.deepEqual([...new Set(kindsIn(await env.settle()))], ['answer_lost infrastructure']);
      await showsFailure(env, /may have landed.* Caused by the infrastructure/, row);
    });

  it("when it hangs on a write of the agent's", async () => {
    const env = await envWith({ id: 'watch', when: on('/hang'), actions: [] });
    const sent = site.at('/hang').length;
    const leaving = new AbortController();
    const visit = env.visit('/shop/hang', { body: {}, signal: leaving.signal }).catch(() => {});
    await eventually(() => assert.equal(site.at('/hang').length, sent + 1));
    assert.deepEqual(kindsIn(await env.post('/settle', { timeout_seconds: 0.2 })), ['not_settled infrastructure']);
    const page = await open(`/envs/${env.id}`);
    await shows(page.locator('.problems'), /a gateway still had a call in hand/);
    leaving.abort();
    await visit;
  });

  it('when it hangs for longer than a barrier holds', async () => {
    // Long enough to store the detection, or an outage is reported instead.
    const barrier = { ...BARRIER, timeout_seconds: 2 };
    const env = await envWith({ id: 'held', when: on('/'), barrier, actions: [post('/hang', { timeout_seconds: 5 })] });
    assert.equal((await env.visit('/shop/')).status, 200);
    assert.ok(kindsIn(await env.settle()).includes('barrier_timeout infrastructure'));
    const page = await showsFailure(env, /held: the barrier timed out after 2 s/, /held barrier timeout: /);
    await button(page, 'All').click();
    await shows(page.locator('[data-kind=barrier].failed'), /held GET shop \/, and gave up/);
    await pictures(page, 'barrier-timeout');
    await link(page, 'Triggers').click();
    await shows(page.locator('.card .badge.bad'), /^failed$/);
  });
});
