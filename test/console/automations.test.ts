import assert from 'node:assert/strict';
import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { send } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { button, consoleStack, leavePage, lookAgain, MARKUP, open, shows } from './support.ts';

const PAYLOAD = 'card 4242 4242';
const call = (url, secret) => send(url, { body: PAYLOAD, headers: { authorization: `Bearer ${secret}` } });

describe("the console's automation pages", () => {
  let stack;
  before(async () => {
    stack = await consoleStack();
  });
  afterEach(leavePage);

  const create = (agent) =>
    stack.api('POST', '/api/automations', { name: MARKUP, prompt: MARKUP, agent, trigger: { type: 'webhook' } });
  const shown = (page, name) => page.getByRole('dialog').getByRole('figure', { name }).locator('pre').innerText();
  const runRow = (page, number) => page.getByRole('row', { name: `Run ${number}` });
  const runShows = (page, number, pattern) =>
    eventually(async () => {
      await lookAgain(page);
      assert.match(await runRow(page, number).innerText(), pattern);
    });

  it('creates one by keyboard, shows its secret once, and gives a curl line that starts a run', async () => {
    const page = await open('/automations');
    await shows(page.locator('main'), /No automations/);
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await page.getByRole('dialog').waitFor();
    for (const text of ['Triage', 'Fix it.', 'talker', 'nowhere']) {
      await page.keyboard.type(text);
      if (text !== 'nowhere') await page.keyboard.press('Tab');
    }
    await page.keyboard.press('Enter');
    await shows(page.getByRole('alert'), /'nowhere', which is not an env/);
    await page.getByLabel(/^Env/).clear();
    await page.keyboard.press('Enter');

    const secret = await shown(page, 'Secret');
    assert.equal(JSON.parse((await promisify(exec)(await shown(page, 'Example'))).stdout).queued, 1);
    await page.keyboard.press('Escape');
    await runShows(page, 1, /succeeded\s+webhook/);
    assert.equal(await page.locator('h1').innerText(), 'Triage');
    const kept = (await page.content()) + (await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])));
    assert.ok(!kept.includes(secret));
  });

  it('rotates and pauses, and shows results as text and never a payload', async () => {
    const { automation, webhookSecret } = await create('talker');
    const page = await open(`/automations/${automation.id}`);
    await button(page, 'Rotate secret').click();
    await button(page, 'Rotate').click();
    const secret = await shown(page, 'Secret');
    await button(page, 'Done').click();
    assert.equal((await call(automation.webhookUrl, webhookSecret)).status, 401);
    assert.equal((await call(automation.webhookUrl, secret)).status, 202);
    await runShows(page, 1, /succeeded.*14 B/s);

    await button(page, 'Pause').click();
    await button(page, 'Resume').waitFor();
    assert.deepEqual((await call(automation.webhookUrl, secret)).body, { queued: 0 });
    await lookAgain(page);
    await shows(page.locator('main'), /Calls that made no run .* paused/);

    await button(page, 'Run 1').click();
    assert.equal(await page.getByRole('dialog').locator('.result').innerText(), `Looked into it. ${MARKUP}`);
    assert.equal(await page.locator('main img, #injected').count(), 0);
    assert.ok(!(await page.content()).includes(PAYLOAD));
  });

  it('cancels a run, replays it once on a double click, and deletes the automation', async () => {
    const { automation, webhookSecret } = await create('stuck');
    await call(automation.webhookUrl, webhookSecret);
    const page = await open(`/automations/${automation.id}`);
    await eventually(() => assert.equal(stack.agentSite.at('/stuck').length, 1));
    await button(page, 'Cancel run 1').click();
    await runShows(page, 1, /cancelled/);
    await button(page, 'Replay run 1').dblclick();
    await runShows(page, 2, /replay of run 1/);
    await eventually(() => assert.ok(stack.agentSite.at('/stuck')[1].text.includes(PAYLOAD)));
    assert.equal((await stack.api('GET', `/api/automations/${automation.id}/runs`)).runs.length, 2);

    await button(page, 'Delete').click();
    await shows(page.getByRole('dialog'), /stops its runs/);
    await button(page.getByRole('dialog'), 'Delete').click();
    await shows(page.locator('h1'), /^Automations$/);
    assert.equal((await stack.api('GET', `/api/automations/${automation.id}`)).error, 'not-found');
  });
});
