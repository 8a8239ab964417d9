import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith, ROOT } from '../cli/support.ts';
import { MARKUP, shows } from '../console/support.ts';
import { pictures } from '../operator/console-support.ts';
import { newPage } from '../support/browser.ts';
import { MAIN, start, variablesFor } from '../support/processes.ts';
import { freshAddresses } from '../support/services.ts';
import { asOperator, envAt, TOKEN } from '../support/stack.ts';

describe('the console', function () {
  this.timeout(120_000);
  let up;
  let page;

  before(async () => {
    const demo = readFileSync(join(ROOT, 'examples/booking/stagecue.yaml'), 'utf8');
    const cwd = folderWith({ 'stagecue.yaml': demo.replaceAll('../../dist', join(MAIN, '../..')) });
    up = await start(['up'], { cwd, env: { ...variablesFor(await freshAddresses()), STAGECUE_TOKEN: TOKEN } });
    page = await newPage({ viewport: { width: 1280, height: 800 } });
    await page.goto(up.printed.Console);
  });
  after(() => up.stop());

  it("shows an episode's checks beside its timeline, and the agent's words as text", async () => {
    const rollout = await envAt(up.url, 'default').rollout({ task: 'rebook/0' });
    await rollout.visit('/booking/');
    await rollout.visit('/booking/api/stays', {
      body: { listing_id: 3, check_in: '2030-05-14', check_out: '2030-05-18' },
    });
    await rollout.post('/finish', { answer: MARKUP });
    await page.getByRole('link', { name: 'Episodes' }).click();
    await page.getByRole('button', { name: 'Fail', exact: true }).click();
    await page.getByRole('link', { name: 'rebook/0' }).click();
    await shows(
      page.locator('.beside > :first-child'),
      /holds .*host-cancels.*fails .*Nearest: .*listing_id.*<img src=x/,
    );
    await shows(page.getByRole('region', { name: 'Timeline' }), /host-cancels.*POST booking \/api\/stays → 201/);
    assert.equal(await page.locator('#injected').count(), 0);
    await pictures(page, 'episode');
  });

  it('shows an evaluation as a grid whose cells lead to episodes', async () => {
    const body = { agent: 'scripted', tasks: ['rebook', 'family-trip'], attempts: 2 };
    assert.equal((await asOperator(`${up.url}/api/evaluations`, 'POST', body)).status, 201);
    await page.getByRole('link', { name: 'Evaluations' }).click();
    await page.getByRole('link', { name: 'scripted' }).click();
    await page.getByText('finished', { exact: true }).waitFor({ timeout: 90_000 });
    await shows(
      page.getByRole('table').first(),
      /Attempt 2 rebook\/0 (pass|fail) (pass|fail) rebook\/1 .* family-trip (pass|fail) (pass|fail)$/,
    );
    await page.getByText(/^Pass rate \d+\.\d% \(.*\)$/).waitFor();
    await pictures(page, 'evaluation');
    await page.getByRole('row', { name: 'family-trip' }).first().getByRole('link').last().click();
    await shows(page.getByRole('heading', { level: 1 }), /^family-trip$/);
  });
});
