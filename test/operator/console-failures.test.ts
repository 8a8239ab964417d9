import assert from 'node:assert/strict';
import { appendEntry } from '../../store/envs/journal.ts';
import { PROBLEM_KINDS, problemCause } from '../../triggers/problems.ts';
import { button, consoleStack, leavePage, open, shows } from '../console/support.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { assertReadable, DESKTOP, link, on, PHONE, pictures } from './console-support.ts';

const detailOf = (kind) => `the cause of ${kind}, at a length that has to wrap on a phone ${'and more '.repeat(12)}end`;

describe('a failure, from the first page of the console', function () {
  this.timeout(180_000);
  let stack, evaluationId, lostId;
  const rolloutIds = new Map();

  /** Enters the journal as the gateway's reports do. Other tests provoke each kind for real. */
  async function rolloutWith(env, kind) {
    const rollout = await env.rollout();
    const { db } = stack.gateway;
    const [{ ref }] = (await db.query('select ref from envs where id = $1', [rollout.id])).rows;
    await appendEntry(db, ref, { type: 'incident', kind, detail: detailOf(kind), triggers: ['watch'], at: Date.now() });
    await rollout.state();
    return rollout.id;
  }

  before(async () => {
    stack = await consoleStack();
    await stack.gateway.envs.declare('default', {});
    const site = await startSite();
    const env = await stack.newEnv({
      websites: { shop: { url: site.url, allowShared: true } },
      triggers: [{ id: 'watch', when: on('/'), actions: [] }],
    });
    for (const kind of PROBLEM_KINDS) rolloutIds.set(kind, await rolloutWith(env, kind));

    const dying = await startSite({
      'GET /.well-known/agent-env.json': (_, response) => response.writeHead(500).end(),
    });
    const lost = await stack.newEnv({ websites: { shop: { url: dying.url } } });
    await dying.stop();
    lostId = lost.id;
    assert.equal((await lost.settle()).valid, false);

    const unset = [{ id: 'noon', when: { type: 'time', at: 'PT1H' }, actions: [] }];
    const { id } = await stack.newEnv({
      tasks: {
        easy: { prompt: 'Look.', expect: [{ answer: { regex: 'Looked' } }] },
        hard: { prompt: 'Say 384.', expect: [{ answer: { regex: '384' } }] },
        broken: { prompt: 'Wait.', triggers: unset, expect: [{ answer: { regex: 'Looked' } }] },
      },
    });
    const { evaluation } = await stack.api('POST', '/api/evaluations', { agent: 'talker', env: id, retries: 0 });
    evaluationId = evaluation.id;
    await eventually(async () => {
      assert.equal((await stack.api('GET', `/api/evaluations/${evaluationId}`)).evaluation.status, 'finished');
    }, 60_000);
  });
  after(async () => (await open('/nowhere')).setViewportSize(DESKTOP));
  afterEach(leavePage);

  for (const [device, viewport] of Object.entries({ 'a desktop': DESKTOP, 'a phone': PHONE })) {
    async function firstPage() {
      const page = await open('/');
      await page.setViewportSize(viewport);
      await shows(page.locator('h1'), /^default$/);
      return page;
    }

    it(`is three clicks away on ${device}, for every kind of problem`, async () => {
      for (const [kind, id] of rolloutIds) {
        const cause = `watch: ${detailOf(kind)}. Caused by the ${problemCause({ kind })}.`;
        const page = await firstPage();
        await link(page, /rollouts with problems/).click();
        await assertReadable(page.getByText(cause));
        if (kind === 'outage') await pictures(page, 'rollouts');
        await link(page, id).click();
        const problem = page.getByRole('alert').filter({ hasText: cause });
        await assertReadable(problem);
        // Nothing is known to have happened to a trigger, so it has no row.
        if (kind === 'gateway_lost') continue;
        await problem.getByRole('link').click();
        const row = page.locator('.row[aria-current]', { hasText: detailOf(kind) });
        await assertReadable(row);
        await shows(row, /failed watch/);
      }
    });

    it(`is two clicks away on ${device}, when only a settle found it`, async () => {
      const page = await firstPage();
      await link(page, /envs? with problems/).click();
      await link(page.locator('main'), lostId).click();
      await shows(page.getByRole('alert'), /the state of shop could not be read: .+ Caused by the infrastructure/);
    });

    const CAUSES = {
      Fail: ['hard', /fails .*384.* Found: .*Looked into it/],
      Invalid: ['broken', /noon: the clock was never set.* Caused by the scenario/],
    };
    for (const [outcome, [task, cause]] of Object.entries<any>(CAUSES))
      it(`is three clicks away on ${device}, for an episode or an attempt whose outcome is ${outcome}`, async () => {
        let page = await firstPage();
        await link(page, 'Episodes').click();
        await button(page, outcome).click();
        await link(page, task).click();
        await shows(page.locator('main'), cause);
        await assertReadable(page.locator('main'));
        await pictures(page, `episode-${task}`);

        page = await firstPage();
        await link(page, 'Evaluations').click();
        await page.locator(`a[href$="${evaluationId}?show=${outcome.toLowerCase()}"]`).click();
        await shows(page.locator('tbody').first(), RegExp(`^${task} ${outcome.toLowerCase()}$`));
        await link(page, outcome.toLowerCase()).click();
        await shows(page.locator('main'), cause);
      });
  }
});
